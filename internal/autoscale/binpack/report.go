package binpack

import (
	"cmp"
	"slices"
)

// report turns pools and items back into the entries of the Problem.
func (m *model) report(sol *solution) Plan {
	plan := Plan{Launch: map[string]int{}, Offerings: map[OfferingID]int{}, Needed: make([]int, len(m.problem.Nodes))}
	launches := m.spreadLaunches(sol)
	for _, l := range slices.Concat(launches...) {
		plan.Launch[l.group.Name] += l.count
		plan.Offerings[l.id()] += l.count
		plan.HourlyCost += l.knownPrice() * float64(l.count)
	}
	for i, p := range m.pools {
		needed := sol.needed[i]
		for _, node := range p.nodes {
			plan.Needed[node] = min(needed, m.problem.Nodes[node].Count)
			needed -= plan.Needed[node]
		}
	}
	plan.Placements = m.placements(sol, launches)
	for _, u := range sol.unmet {
		reason, detail := m.explain(u)
		plan.Unmet = append(plan.Unmet, Unmet{Kind: u.kind, Index: u.index, Count: u.count, Reason: reason, Detail: detail})
	}
	slices.SortStableFunc(plan.Unmet, func(a, b Unmet) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), a.Index-b.Index)
	})
	return plan
}

// shareQueues holds, for each item, the entries of the Problem that its placed units are assigned to, in order.
type shareQueues map[*item][]placedShare

// placements uses up the counts in launches.
func (m *model) placements(sol *solution, launches [][]launch) []Placement {
	queues := shareQueues{}
	for _, share := range sol.shares {
		if share.count > 0 {
			queues[share.item] = append(queues[share.item], share)
		}
	}
	slices.SortFunc(sol.assignments, func(a, b assignment) int { return cmp.Or(a.pool-b.pool, a.first-b.first) })

	var placements []Placement
	// nodes are the current pool's remaining entries of the Problem. The first of them starts at machine number start.
	var nodes []int
	var start int
	for i, a := range sol.assignments {
		if i == 0 || a.pool != sol.assignments[i-1].pool {
			nodes, start = m.pools[a.pool].nodes, 0
		}
		allocations := mergeAllocations(a.allocations)
		for next, end := a.first, a.first+a.count; next < end; {
			for len(nodes) > 0 && start+m.problem.Nodes[nodes[0]].Count <= next {
				nodes, start = nodes[1:], start+m.problem.Nodes[nodes[0]].Count
			}
			p := Placement{Node: NewNodes, Count: end - next}
			if len(nodes) > 0 {
				node := &m.problem.Nodes[nodes[0]]
				p.Node, p.Group, p.Count = nodes[0], node.Group, min(p.Count, start+node.Count-next)
			} else {
				l := launches[a.pool][0]
				p.Group, p.Offering, p.Count = l.group.Name, l.id(), min(p.Count, l.count)
			}
			m.assignShares(&p, allocations, queues)
			if p.Node == NewNodes {
				if launches[a.pool][0].count -= p.Count; launches[a.pool][0].count == 0 {
					launches[a.pool] = launches[a.pool][1:]
				}
			}
			placements = append(placements, p)
			next += p.Count
		}
	}
	return mergePlacements(placements)
}

func mergeAllocations(allocations []allocation) []allocation {
	var sums []allocation
	for _, alloc := range slices.SortedFunc(slices.Values(allocations), func(a, b allocation) int { return a.item.number - b.item.number }) {
		if last := len(sums) - 1; last >= 0 && sums[last].item == alloc.item {
			sums[last].count += alloc.count
		} else {
			sums = append(sums, alloc)
		}
	}
	return sums
}

// assignShares fills in a placement's demands and bundles.
// It lowers the placement's count to the number of machines that get units of the same entries.
func (m *model) assignShares(p *Placement, allocations []allocation, queues shareQueues) {
	for _, alloc := range allocations {
		p.Count = min(p.Count, max(1, queues[alloc.item][0].count/alloc.count))
	}
	for _, alloc := range allocations {
		for left := alloc.count; left > 0; {
			share := &queues[alloc.item][0]
			each := min(left, share.count)
			switch {
			case share.placementGroup == nil:
				p.Demands = append(p.Demands, DemandShare{share.entry, each})
			case share.entry != allBundles:
				p.Bundles = append(p.Bundles, BundleShare{share.placementGroup.index, share.entry, each})
			default:
				for i, bundle := range m.problem.PlacementGroups[share.placementGroup.index].Bundles {
					if bundle.Count > 0 {
						p.Bundles = append(p.Bundles, BundleShare{share.placementGroup.index, i, bundle.Count})
					}
				}
			}
			left -= each
			if share.count -= each * p.Count; share.count == 0 {
				queues[alloc.item] = queues[alloc.item][1:]
			}
		}
	}
	slices.SortFunc(p.Demands, compareDemandShares)
	slices.SortFunc(p.Bundles, compareBundleShares)
}

// mergePlacements sorts placements with new nodes first, and merges equal ones.
func mergePlacements(placements []Placement) []Placement {
	compare := func(a, b Placement) int {
		if a.Node != b.Node {
			return a.Node - b.Node
		}
		return cmp.Or(a.Offering.Compare(b.Offering),
			slices.CompareFunc(a.Demands, b.Demands, compareDemandShares), slices.CompareFunc(a.Bundles, b.Bundles, compareBundleShares))
	}
	slices.SortFunc(placements, compare)
	distinct := placements[:0]
	for _, p := range placements {
		if last := len(distinct) - 1; last >= 0 && compare(distinct[last], p) == 0 {
			distinct[last].Count += p.Count
		} else {
			distinct = append(distinct, p)
		}
	}
	return distinct
}

func compareDemandShares(a, b DemandShare) int { return cmp.Or(a.Demand-b.Demand, a.Count-b.Count) }

func compareBundleShares(a, b BundleShare) int {
	return cmp.Or(a.PlacementGroup-b.PlacementGroup, a.Bundle-b.Bundle, a.Count-b.Count)
}
