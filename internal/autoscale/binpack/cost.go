package binpack

import (
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// The stand-in for an unknown price. An accelerator is dear beyond any real
// price, so that work without one takes such a node only as the last resort.
const (
	standInPerNode        = 0.01
	standInPerCPU         = 0.04
	standInPerGiB         = 0.005
	standInPerAccelerator = 100
	standInPerOtherName   = 0.01

	// Among equal prices, even of zero, a trace of the stand-in picks the fewer and plainer nodes.
	tieBreak = 1e-7
)

func standInPrice(resources scheduling.Resources) float64 {
	price := standInPerNode
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		switch amount := resources[name].Float(); {
		case name == scheduling.CPU:
			price += standInPerCPU * amount
		case name == scheduling.Memory:
			price += standInPerGiB * amount / (1 << 30)
		case scheduling.IsAccelerator(name):
			price += standInPerAccelerator * amount
		case name == scheduling.ObjectStoreMemory, scheduling.IsImplicit(name):
		default:
			price += standInPerOtherName * min(1, amount)
		}
	}
	return price
}

// scale puts every aim on one axis. The dearest node costs 1, and each aim
// below outweighs all before it, so that one number can be minimised.
type scale struct {
	// running and spare multiply the cost of a machine that exists. Though it
	// is paid for, a trace of cost packs it tightly and lets dear ones go idle.
	running, spare float64
	// priority is the cost of a task for each step down in its group's priority.
	priority float64
	// fallback is the cost of a task for each step down its list of selectors.
	fallback float64
	// unmet is the cost of a task left waiting.
	unmet float64
}

// rankGroups gives each group its cost and its rank, and sets the scale to match.
func (m *model) rankGroups(mostChoices int) {
	var priorities []int
	dearest, cheapest := 0.0, 1.0
	for _, g := range m.groups {
		if g.cost = standInPrice(g.Resources); g.HourlyPrice != nil {
			g.cost = *g.HourlyPrice + tieBreak*g.cost
		}
		dearest = max(dearest, g.cost)
		priorities = append(priorities, g.Priority)
	}
	slices.Sort(priorities)
	priorities = slices.Compact(priorities)
	for _, g := range m.groups {
		g.cost /= dearest
		cheapest = min(cheapest, g.cost)
		below, _ := slices.BinarySearch(priorities, g.Priority)
		g.rank = len(priorities) - 1 - below
	}
	m.scale = scale{running: 1e-5 * cheapest, spare: 1e-2 * cheapest, priority: 2}
	m.scale.fallback = m.scale.priority * float64(len(priorities)+1)
	m.scale.unmet = 100 * m.scale.fallback * float64(mostChoices)
}

func (g *group) knownPrice() float64 {
	if g.HourlyPrice == nil {
		return 0
	}
	return *g.HourlyPrice
}
