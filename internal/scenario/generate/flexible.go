package generate

import (
	"fmt"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// Flexible is an empty cluster of one group with invented instance types, each in three zones on both markets.
// Its tasks are like those of Skewed, and a tenth of their shapes ask for on-demand nodes.
func Flexible(seed uint64, types, tasks int) binpack.Problem {
	r, zones := newRandom(seed), []string{"a", "b", "c"}
	demands := r.skewedTasks(zones, tasks)
	for i, d := range demands {
		constraints := slices.Concat(d.Selectors...)
		for j, c := range constraints {
			if c.Key == zone {
				constraints[j].Key = scheduling.LabelZone
			}
		}
		if r.chance(0.1) {
			constraints = append(constraints, scheduling.NewConstraint(scheduling.LabelMarket, true, binpack.SpotMarket))
		}
		demands[i].Selectors = scheduling.Preferring(scheduling.NewSelector(constraints...), nil)
	}
	g := binpack.Group{Name: "flexible", Max: 1_000_000}
	for family := 0; len(g.InstanceTypes) < types; family++ {
		g.InstanceTypes = append(g.InstanceTypes, r.family(family, zones)...)
	}
	g.InstanceTypes = g.InstanceTypes[:types]
	return binpack.Problem{Groups: []binpack.Group{g}, Demands: demands}
}

// family draws ten sizes with the same proportions and the same on-demand price for each CPU. Every fifth family has GPUs.
// A spot price is 25% to 70% of the on-demand price, and differs by size and zone.
func (r random) family(number int, zones []string) (types []binpack.InstanceType) {
	gibsPerCPU, markup := oneOf(r, 1.875, 2, 3.75, 4, 4, 7.625, 8, 16), 0.85+0.6*r.Float64()
	model, cpusPerGPU, gpuPrice := "", int64(0), 0.0
	if number%5 == 0 {
		model, cpusPerGPU, gpuPrice = "T4", oneOf[int64](r, 4, 8, 12, 16), 0.35
		if number%10 == 0 {
			model, gpuPrice = "A10G", 0.8
		}
	}
	for _, cpus := range []int64{2, 4, 8, 16, 32, 48, 64, 96, 128, 192} {
		gibs := float64(cpus) * gibsPerCPU
		t := binpack.InstanceType{
			Name:      fmt.Sprintf("f%d-%d", number, cpus),
			Resources: scheduling.Resources{scheduling.CPU: scheduling.Units(cpus), scheduling.Memory: scheduling.Units(int64(gibs * gib))},
		}
		price := 0.035*float64(cpus) + 0.0035*gibs
		if model != "" {
			gpus := min(16, max(1, cpus/cpusPerGPU))
			t.Resources[scheduling.GPU], t.Labels = scheduling.Units(gpus), scheduling.Labels{accelerator: model}
			price += gpuPrice * float64(gpus)
		}
		price *= markup
		share := 0.3 + 0.3*r.Float64()
		for _, z := range zones {
			t.Offerings = append(t.Offerings,
				binpack.Offering{Zone: z, Market: binpack.SpotMarket, HourlyPrice: new(price * share * (0.85 + 0.3*r.Float64()))},
				binpack.Offering{Zone: z, Market: "on-demand", HourlyPrice: &price, Fallback: true})
		}
		types = append(types, t)
	}
	return types
}
