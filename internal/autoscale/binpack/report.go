package binpack

import (
	"cmp"
	"slices"
)

// report turns pools and items back into the entries of the Problem.
func (m *model) report(o *outcome) Plan {
	plan := Plan{Launch: map[string]int{}, Needed: make([]int, len(m.problem.Nodes))}
	for i, g := range m.groups {
		if count := o.fleet[i] - m.pools[i].size; count > 0 {
			plan.Launch[g.Name] = count
			plan.HourlyCost += g.knownPrice() * float64(count)
		}
	}
	for i, p := range m.pools {
		needed := o.needed[i]
		for _, node := range p.nodes {
			plan.Needed[node] = min(needed, m.problem.Nodes[node].Count)
			needed -= plan.Needed[node]
		}
	}
	plan.Placements = m.placements(o)
	for _, s := range o.unmet {
		reason, detail := m.explain(s)
		plan.Unmet = append(plan.Unmet, Unmet{Kind: s.kind, Index: s.index, Count: s.count, Reason: reason, Detail: detail})
	}
	slices.SortStableFunc(plan.Unmet, func(a, b Unmet) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), a.Index-b.Index)
	})
	return plan
}

// claimQueues hands out each item's placed units to the entries that asked for them.
type claimQueues map[*item][]servedClaim

func (m *model) placements(o *outcome) []Placement {
	queues := claimQueues{}
	for _, c := range o.claims {
		if c.count > 0 {
			queues[c.item] = append(queues[c.item], c)
		}
	}
	slices.SortFunc(o.seats, func(a, b seat) int { return cmp.Or(a.pool-b.pool, a.first-b.first) })

	var placements []Placement
	// nodes are the entries of the current pool that have not been passed, and the first begins at machine number start.
	var nodes []int
	var start int
	for i, s := range o.seats {
		if i == 0 || s.pool != o.seats[i-1].pool {
			nodes, start = m.pools[s.pool].nodes, 0
		}
		takes := merged(s.takes)
		for next, end := s.first, s.first+s.count; next < end; {
			for len(nodes) > 0 && start+m.problem.Nodes[nodes[0]].Count <= next {
				nodes, start = nodes[1:], start+m.problem.Nodes[nodes[0]].Count
			}
			p := Placement{Node: NewNodes, Count: end - next}
			if len(nodes) > 0 {
				node := &m.problem.Nodes[nodes[0]]
				p.Node, p.Group, p.Count = nodes[0], node.Group, min(p.Count, start+node.Count-next)
			} else {
				p.Group = m.groups[s.pool].Name
			}
			m.handOut(&p, takes, queues)
			placements = append(placements, p)
			next += p.Count
		}
	}
	return joined(placements)
}

func merged(takes []take) []take {
	var sums []take
	for _, t := range slices.SortedFunc(slices.Values(takes), func(a, b take) int { return a.item.number - b.item.number }) {
		if last := len(sums) - 1; last >= 0 && sums[last].item == t.item {
			sums[last].count += t.count
		} else {
			sums = append(sums, t)
		}
	}
	return sums
}

// handOut fills in a placement, lowering its count to the machines that get units of the same entries.
func (m *model) handOut(p *Placement, takes []take, queues claimQueues) {
	for _, t := range takes {
		p.Count = min(p.Count, max(1, queues[t.item][0].count/t.count))
	}
	for _, t := range takes {
		for left := t.count; left > 0; {
			c := &queues[t.item][0]
			each := min(left, c.count)
			switch {
			case c.gang == nil:
				p.Demands = append(p.Demands, DemandShare{c.entry, each})
			case c.entry != wholeGang:
				p.Bundles = append(p.Bundles, BundleShare{c.gang.index, c.entry, each})
			default:
				for i, bundle := range m.problem.PlacementGroups[c.gang.index].Bundles {
					if bundle.Count > 0 {
						p.Bundles = append(p.Bundles, BundleShare{c.gang.index, i, bundle.Count})
					}
				}
			}
			left -= each
			if c.count -= each * p.Count; c.count == 0 {
				queues[t.item] = queues[t.item][1:]
			}
		}
	}
	slices.SortFunc(p.Demands, compareDemandShares)
	slices.SortFunc(p.Bundles, compareBundleShares)
}

// joined sorts placements, new nodes first, and counts equal ones together.
func joined(placements []Placement) []Placement {
	compare := func(a, b Placement) int {
		if a.Node != b.Node {
			return a.Node - b.Node
		}
		return cmp.Or(cmp.Compare(a.Group, b.Group),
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
