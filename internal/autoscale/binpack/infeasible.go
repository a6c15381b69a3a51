package binpack

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// MarkInfeasible returns a plan's unmet entries, with Infeasible set on those that can never fit.
// The reason and detail of such an entry say what to change.
//
// An entry is infeasible if it does not fit even on an idle cluster, whether the current workers are kept or are
// replaced by new ones. Suspensions and back-offs are temporary, so they are ignored.
func MarkInfeasible(p Problem, unmet []Unmet) []Unmet {
	if len(unmet) == 0 {
		return nil
	}
	f := newFeasibilityChecker(p, unmet)
	marked := slices.Clone(unmet)
	for i, u := range marked {
		if v := f.check(entry{u.Kind, u.Index}); v.reason != "" {
			marked[i].Infeasible, marked[i].Reason, marked[i].Detail = true, v.reason, v.detail
		}
	}
	return marked
}

// entry identifies a demand, placement group, capacity constraint or group of the Problem.
type entry struct {
	kind  Kind
	index int
}

// infeasibility says why an entry can never fit. It is the zero value for a feasible entry.
type infeasibility struct {
	reason scheduling.Reason
	detail string
}

// feasibilityChecker places unmet entries on idle clusters, and caches the results.
type feasibilityChecker struct {
	// problem has only the unmet entries of the original problem.
	problem Problem
	// withWorkers keeps the current workers. It can be large, so it is built on first use.
	withoutWorkers, withWorkers *idleCluster
	// partlyPlaced has the IDs of the placement groups that already have bundles on some node.
	partlyPlaced map[string]bool
	results      map[string]infeasibility
	budgets      *searchBudgets
}

func newFeasibilityChecker(p Problem, unmet []Unmet) *feasibilityChecker {
	f := &feasibilityChecker{problem: p, partlyPlaced: map[string]bool{}, results: map[string]infeasibility{}, budgets: newSearchBudgets()}
	asked := &f.problem
	asked.Demands = make([]scheduling.Demand, len(p.Demands))
	asked.PlacementGroups = make([]scheduling.PlacementGroup, len(p.PlacementGroups))
	asked.CapacityConstraints = make([]CapacityConstraint, len(p.CapacityConstraints))
	for _, u := range unmet {
		switch u.Kind {
		case KindDemand:
			// Tasks can run one after the other, so it is enough that one fits.
			asked.Demands[u.Index] = p.Demands[u.Index]
			asked.Demands[u.Index].Count = 1
		case KindPlacementGroup:
			asked.PlacementGroups[u.Index] = p.PlacementGroups[u.Index]
		case KindCapacityConstraint:
			asked.CapacityConstraints[u.Index] = p.CapacityConstraints[u.Index]
		}
	}
	for _, n := range p.Nodes {
		for _, id := range n.PlacementGroups {
			f.partlyPlaced[id] = true
		}
	}
	f.withoutWorkers = newIdleCluster(f.problem, func(Node) bool { return false }, f.budgets)
	return f
}

func (f *feasibilityChecker) check(e entry) infeasibility {
	if e.kind == KindMinimum {
		return f.withoutWorkers.checkMinimum(e.index)
	}
	cluster, key := f.withoutWorkers, fmt.Sprint(e)
	if e.kind == KindPlacementGroup {
		pg := f.problem.PlacementGroups[e.index]
		if key = string(pg.Strategy) + describeAll(pg.Bundles); f.partlyPlaced[pg.ID] {
			// The nodes that hold its placed bundles cannot be replaced.
			cluster, key = nil, key+" of "+pg.ID
		}
	}
	if v, known := f.results[key]; known {
		return v
	}
	if cluster == nil {
		cluster = f.clusterKeepingBundles(e.index)
	}
	f.results[key] = f.checkOnIdleCluster(e, cluster)
	return f.results[key]
}

func (f *feasibilityChecker) checkOnIdleCluster(e entry, withoutWorkers *idleCluster) infeasibility {
	partial, left := withoutWorkers.try(e)
	if len(left) == 0 || withoutWorkers.fitsBeforeMinimums(e) {
		return infeasibility{}
	}
	if f.withWorkers == nil {
		f.withWorkers = newIdleCluster(f.problem, func(Node) bool { return true }, f.budgets)
	}
	_, leftWithWorkers := f.withWorkers.try(e)
	// Once the budget is exhausted the packing is greedy, and a greedy failure does not prove that mixed shapes cannot fit.
	if len(leftWithWorkers) == 0 || f.budgets.forWorkload.exhausted() && len(withoutWorkers.shares[e]) > 1 {
		return infeasibility{}
	}
	if len(withoutWorkers.withoutGroup(left)) == 0 {
		return explainLimits(e.kind, partial, left)
	}
	if unplaceable := f.withWorkers.withoutGroup(leftWithWorkers); len(unplaceable) > 0 {
		reason, detail := f.withWorkers.start.explain(unmetEntry{kind: e.kind, item: unplaceable[0]})
		return infeasibility{reason, detail}
	}
	// The entry needs some of the current workers, and may fit once the others are removed.
	return infeasibility{}
}

// idleCluster is a cluster on which nothing runs, with each group's minimum launched.
type idleCluster struct {
	start  *packing
	shares map[entry][]demandShare
	// belowMinimum has the groups that the limits keep below their minimum.
	belowMinimum []unmetEntry
}

func (f *feasibilityChecker) clusterKeepingBundles(index int) *idleCluster {
	p, pg := f.problem, f.problem.PlacementGroups[index]
	p.Demands, p.CapacityConstraints, p.PlacementGroups = nil, nil, append(make([]scheduling.PlacementGroup, index), pg)
	return newIdleCluster(p, func(n Node) bool { return slices.Contains(n.PlacementGroups, pg.ID) }, f.budgets)
}

// newIdleCluster keeps the workers that keep selects. It always keeps the head and the nodes that belong to no group.
func newIdleCluster(p Problem, keep func(Node) bool, budgets *searchBudgets) *idleCluster {
	all := p.Nodes
	p.Nodes, p.Groups, p.InUse = nil, slices.Clone(p.Groups), Usage{}
	groups := map[string]*Group{}
	for i := range p.Groups {
		g := &p.Groups[i]
		g.Staying, g.Departing, g.Blocked, g.InstanceTypes, groups[g.Name] = 0, 0, "", allAvailable(g.InstanceTypes), g
	}
	for _, n := range all {
		if n.Group != "" && !keep(n) {
			continue
		}
		n.Available, n.Spare = n.Total, false
		p.Nodes = append(p.Nodes, n)
		if g := groups[n.Group]; g != nil {
			g.Staying += n.Count
			p.InUse.AddNode(g, n)
		}
	}
	m := newModel(&p)
	sol := m.newSolution(m.unusedNodes())
	m.launchMinimums(sol, func(*group) bool { return true })
	c := &idleCluster{
		start: &packing{model: m, headroom: sol.headroom, budgets: budgets}, shares: map[entry][]demandShare{},
		belowMinimum: sol.unmet,
	}
	for _, w := range m.workloads {
		if c.start.sets == nil {
			c.start.sets = m.machineSetsFor(sol, w)
		}
		if w.constraintIndex != pendingDemand {
			c.shares[entry{KindCapacityConstraint, w.constraintIndex}] = w.shares
			continue
		}
		for _, share := range w.shares {
			c.shares[entry{KindDemand, share.entry}] = []demandShare{share}
		}
		for _, pg := range w.placementGroups {
			c.shares[entry{KindPlacementGroup, pg.index}] = pg.shares
		}
	}
	return c
}

// allAvailable returns the instance types as they are when the cloud refuses none of their offerings.
func allAvailable(types []InstanceType) []InstanceType {
	types = slices.Clone(types)
	for i := range types {
		if t := &types[i]; slices.ContainsFunc(t.Offerings, func(o Offering) bool { return o.Unavailable }) {
			t.Offerings = slices.Clone(t.Offerings)
			for j := range t.Offerings {
				t.Offerings[j].Unavailable = false
			}
		}
	}
	return types
}

// fitsBeforeMinimums reports whether an entry fits if the groups choose the nodes of their minimums to suit it.
func (c *idleCluster) fitsBeforeMinimums(e entry) bool {
	m := c.start.model
	if !slices.ContainsFunc(m.groups, func(g *group) bool { return g.hasChoice() && g.Staying < g.Min }) {
		return false
	}
	sol := m.newSolution(m.unusedNodes())
	m.launchMinimums(sol, func(g *group) bool { return !g.hasChoice() })
	trial := &packing{model: m, sets: m.machineSetsFor(sol, m.workloads[0]), headroom: sol.headroom, budgets: c.start.budgets}
	if len(trial.placeAll(countUnits(c.shares[e]))) > 0 {
		return false
	}
	m.assignMachines(sol, trial.sets)
	m.launchMinimums(sol, (*group).hasChoice)
	return len(sol.unmet) <= len(c.belowMinimum)
}

// try places an entry, and returns the units that did not fit.
func (c *idleCluster) try(e entry) (*packing, map[*item]int) {
	shares := c.shares[e]
	if len(shares) == 1 && shares[0].count == 1 {
		// One unit needs no search, which matters when thousands of shapes are queued.
		it, running := shares[0].item, &capacityByClass{packing: c.start}
		launches := func(o *offering) bool { return o.canHold(it) && c.start.headroom.allows(o.limitUses) > 0 }
		if slices.ContainsFunc(c.start.offerings, launches) || running.bestSelector(it, noMatch) != noMatch {
			return nil, nil
		}
		return c.start, countUnits(shares)
	}
	trial := c.start.clone()
	return trial, trial.placeAll(countUnits(shares))
}

func (p *packing) placeAll(counts map[*item]int) (left map[*item]int) {
	items, budget := itemsOf(counts), p.budgets.forWorkload
	if len(items) == 1 && counts[items[0]] == 1 {
		budget = new(stepBudget(0)) // greedy packing is exact for one unit
	}
	left = p.place(items, counts, budget)
	maps.DeleteFunc(left, func(_ *item, count int) bool { return count == 0 })
	return left
}

func itemsOf(counts map[*item]int) []*item {
	return slices.SortedFunc(maps.Keys(counts), func(a, b *item) int { return a.number - b.number })
}

// withoutGroup returns the items that no group's nodes can hold, whatever the limits.
func (c *idleCluster) withoutGroup(counts map[*item]int) []*item {
	return slices.DeleteFunc(itemsOf(counts), func(it *item) bool {
		return slices.ContainsFunc(c.start.offerings, func(o *offering) bool { return o.canHold(it) })
	})
}
