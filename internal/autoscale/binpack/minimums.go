package binpack

import (
	"cmp"
	"slices"
)

// belowMinimum returns the number of nodes that a group lacks, given the sizes of the offerings' pools. It is negative above the minimum.
func (m *model) belowMinimum(g *group, poolSizes offeringCounts) int {
	missing := g.Min - g.Staying
	for _, o := range g.offerings {
		missing -= poolSizes[o.number] - m.pools[o.number].size
	}
	return missing
}

// launchMinimums brings the selected groups up to their minimums, each from the cheapest offerings that the limits allow.
func (m *model) launchMinimums(sol *solution, selected func(*group) bool) {
	byPriority := slices.DeleteFunc(slices.Clone(m.groups), func(g *group) bool { return !selected(g) })
	slices.SortStableFunc(byPriority, func(a, b *group) int { return cmp.Compare(b.Priority, a.Priority) })
	for _, g := range byPriority {
		missing := max(0, m.belowMinimum(g, sol.poolSizes))
		for _, o := range g.offerings {
			count := min(missing, sol.headroom.allows(o.limitUses))
			sol.headroom.consume(o.limitUses, count)
			sol.poolSizes[o.number] += count
			missing -= count
		}
		if missing > 0 {
			sol.unmet = append(sol.unmet, unmetEntry{kind: KindMinimum, index: g.index, count: missing, group: g, headroom: slices.Clone(sol.headroom)})
			sol.couldUseMoreMachines = sol.couldUseMoreMachines || g.Blocked == "" && len(g.offerings) > 0
			sol.unserved += missing
			sol.belowMinimums += missing
		}
	}
}
