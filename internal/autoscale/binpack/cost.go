package binpack

import (
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// These estimate the price of an offering that has none. The estimate for an accelerator is far above any real price,
// so that CPU tasks launch an accelerator node only as a last resort.
const (
	estimatePerNode           = 0.01
	estimatePerCPU            = 0.04
	estimatePerGiB            = 0.005
	estimatePerAccelerator    = 100
	estimatePerCustomResource = 0.01

	// A tiny fraction of the estimate is added to known prices. Among equal prices, even zero, it prefers fewer and smaller nodes.
	tieBreak = 1e-7
)

func estimatedPrice(resources scheduling.Resources) float64 {
	price := estimatePerNode
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		switch amount := resources[name].Float(); {
		case name == scheduling.CPU:
			price += estimatePerCPU * amount
		case name == scheduling.Memory:
			price += estimatePerGiB * amount / (1 << 30)
		case scheduling.IsAccelerator(name):
			price += estimatePerAccelerator * amount
		case name == scheduling.ObjectStoreMemory, scheduling.IsImplicit(name):
		default:
			price += estimatePerCustomResource * min(1, amount)
		}
	}
	return price
}

// objectiveWeights combines the packer's goals into one number to minimise.
// The most expensive node costs 1, and each weight below outweighs all those before it.
type objectiveWeights struct {
	// running and spare multiply the cost of an existing machine. It is already paid for, but a tiny cost
	// makes the packer fill machines tightly and leave the expensive ones idle.
	running, spare float64
	// priority is the cost of a task for each step down in its group's priority.
	priority float64
	// fallback is the cost of a task for each step down its list of selectors.
	fallback float64
	// unmet is the cost of a task left waiting.
	unmet float64
}

// setCosts sets each offering's normalised cost, each group's priority rank, and the objective's weights.
func (m *model) setCosts(maxSelectors int) {
	var priorities []int
	for _, g := range m.groups {
		priorities = append(priorities, g.Priority)
	}
	slices.Sort(priorities)
	priorities = slices.Compact(priorities)
	for _, g := range m.groups {
		below, _ := slices.BinarySearch(priorities, g.Priority)
		g.rank = len(priorities) - 1 - below
	}
	all, cheapest := slices.Concat(m.offerings, m.unavailable), 1.0
	for _, o := range all {
		m.highestPrice = max(m.highestPrice, o.price)
	}
	for _, o := range all {
		o.cost = o.price / m.highestPrice
		cheapest = min(cheapest, o.cost)
	}
	m.weights = objectiveWeights{running: 1e-5 * cheapest, spare: 1e-2 * cheapest, priority: 2}
	m.weights.fallback = m.weights.priority * float64(len(priorities)+1)
	m.weights.unmet = 100 * m.weights.fallback * float64(maxSelectors)
}

// comparablePrice is the price by which the packer compares nodes, given the estimate for their size.
func comparablePrice(known *float64, estimate float64) float64 {
	if known == nil {
		return estimate
	}
	return *known + tieBreak*estimate
}

// costOfNode returns the normalised cost of an existing node. Its group may be nil.
func (m *model) costOfNode(g *group, n *Node) float64 {
	switch {
	case g == nil:
		return 0
	case len(g.InstanceTypes) == 0:
		return g.offerings[0].cost
	case n.HourlyPrice != nil:
		return min(1, *n.HourlyPrice/m.highestPrice)
	default:
		return min(1, estimatedPrice(n.Total)/m.highestPrice)
	}
}
