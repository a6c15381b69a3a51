package binpack

import (
	"slices"
)

// A cloud takes back the spot nodes of one instance type in one zone together. So a group with Spread divides the launches
// of a spot offering among others that hold exactly the same work. The plan's placements then stay valid.
const (
	// An alternative may cost this multiple of the cheapest offering's price.
	maxSpreadMarkup = 1.05
	// Each offering needs a call to the cloud, so the number is small.
	maxSpreadOfferings = 4
)

// launch is a number of new nodes of one offering.
type launch struct {
	*offering
	count int
}

// addAlternative records a dropped offering with the useful one that it can stand in for, if there is one.
func (g *group) addAlternative(o *offering) {
	if !g.Spread || o.Market != SpotMarket || o.Unavailable || o.Reclaimed {
		return
	}
	for _, useful := range slices.Backward(g.offerings) {
		if o.price > useful.price*maxSpreadMarkup {
			return
		}
		if useful.Market == SpotMarket && useful.class == o.class && slices.Equal(useful.empty.free, o.empty.free) {
			if 1+len(useful.alternatives) < maxSpreadOfferings {
				useful.alternatives = append(useful.alternatives, o)
			}
			return
		}
	}
}

// spreadLaunches returns the launches that stand for each offering's new nodes in a solution.
func (m *model) spreadLaunches(sol *solution) [][]launch {
	launches, left := make([][]launch, len(m.offerings)), m.newSolution(sol.poolSizes).headroom
	for i := range m.offerings {
		// A solution can use fewer nodes than a pool has. The others still count against the limits.
		left.consume(m.offerings[i].limitUses, max(0, m.pools[i].size-sol.poolSizes[i]))
	}
	for i, o := range m.offerings {
		if count := sol.poolSizes[i] - m.pools[i].size; count > 0 {
			launches[i] = o.spread(count, left)
		}
	}
	return launches
}

// spread evens out the number of nodes, old and new, among the offering and its alternatives.
// The headroom already counts all new nodes as the offering's own, and spread updates it.
func (o *offering) spread(count int, left headroom) []launch {
	launches := []launch{{o, 0}}
	for _, alternative := range o.alternatives {
		launches = append(launches, launch{alternative, 0})
	}
	for todo := count; todo > 0; {
		emptiest := &launches[0]
		for i := range launches {
			if l := &launches[i]; l.Nodes+l.count < emptiest.Nodes+emptiest.count {
				emptiest = l
			}
		}
		// Large steps come first, so that the time does not depend on the count.
		step := max(1, todo/(2*len(launches)))
		emptiest.count += step
		todo -= step
	}
	for i := 1; i < len(launches); i++ {
		extra := extraUses(launches[i].limitUses, o.limitUses)
		allowed := min(launches[i].count, left.allows(extra))
		left.consume(extra, allowed)
		launches[0].count += launches[i].count - allowed
		launches[i].count = allowed
	}
	return slices.DeleteFunc(launches, func(l launch) bool { return l.count == 0 })
}

// extraUses returns how much more of each limit a uses than b.
func extraUses(a, b []rowAmount) (extra []rowAmount) {
	for _, u := range a {
		if i := slices.IndexFunc(b, func(other rowAmount) bool { return other.row == u.row }); i >= 0 {
			u.amount -= b[i].amount
		}
		if u.amount > 0 {
			extra = append(extra, u)
		}
	}
	return extra
}
