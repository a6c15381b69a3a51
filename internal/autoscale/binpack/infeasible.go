package binpack

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// MarkInfeasible returns a plan's unmet entries, with Infeasible set on those that waiting cannot help.
// Their reason and detail then name what to change.
//
// An entry is infeasible if it cannot be served on its own even when all work has ended: neither if the workers
// stay, nor if they make way for new ones. Suspensions and back-offs pass, so they are ignored.
func MarkInfeasible(p Problem, unmet []Unmet) []Unmet {
	if len(unmet) == 0 {
		return nil
	}
	j := newJudge(p, unmet)
	marked := slices.Clone(unmet)
	for i, u := range marked {
		if v := j.verdict(entry{u.Kind, u.Index}); v.reason != "" {
			marked[i].Infeasible, marked[i].Reason, marked[i].Detail = true, v.reason, v.detail
		}
	}
	return marked
}

// entry points into a Problem.
type entry struct {
	kind  Kind
	index int
}

// verdict says why an entry is infeasible. It is zero for one that is not.
type verdict struct {
	reason scheduling.Reason
	detail string
}

type judge struct {
	// problem asks only for the unmet entries.
	problem Problem
	// fresh has no workers, and current has those of today. It is made on first use, as it can be large.
	fresh, current *idleCluster
	// holders are the IDs of the placement groups that have bundles on some node.
	holders  map[string]bool
	verdicts map[string]verdict
	effort   *effort
}

func newJudge(p Problem, unmet []Unmet) *judge {
	j := &judge{problem: p, holders: map[string]bool{}, verdicts: map[string]verdict{}, effort: newEffort()}
	asked := &j.problem
	asked.Demands, asked.PlacementGroups, asked.CapacityConstraints = make([]scheduling.Demand, len(p.Demands)), make([]scheduling.PlacementGroup, len(p.PlacementGroups)), make([]CapacityConstraint, len(p.CapacityConstraints))
	for _, u := range unmet {
		switch u.Kind {
		case KindDemand:
			// Tasks can run one after the other.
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
			j.holders[id] = true
		}
	}
	j.fresh = newIdleCluster(j.problem, func(Node) bool { return false }, j.effort)
	return j
}

func (j *judge) verdict(e entry) verdict {
	if e.kind == KindMinimum {
		return j.fresh.minimumVerdict(e.index)
	}
	cluster, key := j.fresh, fmt.Sprint(e)
	if e.kind == KindPlacementGroup {
		gang := j.problem.PlacementGroups[e.index]
		if key = string(gang.Strategy) + describeAll(gang.Bundles); j.holders[gang.ID] {
			// The nodes with the placed bundles cannot make way.
			cluster, key = nil, key+" of "+gang.ID
		}
	}
	if v, known := j.verdicts[key]; known {
		return v
	}
	if cluster == nil {
		cluster = j.keepingHolders(e.index)
	}
	j.verdicts[key] = j.judge(e, cluster)
	return j.verdicts[key]
}

func (j *judge) judge(e entry, fresh *idleCluster) verdict {
	partial, left := fresh.try(e)
	if len(left) == 0 {
		return verdict{}
	}
	if j.current == nil {
		j.current = newIdleCluster(j.problem, func(Node) bool { return true }, j.effort)
	}
	_, leftToday := j.current.try(e)
	// Without a budget the packing is greedy, which proves nothing for a mix of shapes.
	if len(leftToday) == 0 || j.effort.forWorkload.spent() && len(fresh.claims[e]) > 1 {
		return verdict{}
	}
	if len(fresh.withoutGroup(left)) == 0 {
		return explainLimits(e.kind, partial, left)
	}
	if homeless := j.current.withoutGroup(leftToday); len(homeless) > 0 {
		reason, detail := j.current.start.explain(shortfall{kind: e.kind, item: homeless[0]})
		return verdict{reason, detail}
	}
	// It needs some of today's workers, and may fit once the others have made way.
	return verdict{}
}

// idleCluster is a cluster on which nothing runs, with each group's minimum launched.
type idleCluster struct {
	start  *packing
	claims map[entry][]claim
	// short are the groups that the limits keep below their minimum.
	short []shortfall
}

func (j *judge) keepingHolders(index int) *idleCluster {
	p, gang := j.problem, j.problem.PlacementGroups[index]
	p.Demands, p.CapacityConstraints, p.PlacementGroups = nil, nil, append(make([]scheduling.PlacementGroup, index), gang)
	return newIdleCluster(p, func(n Node) bool { return slices.Contains(n.PlacementGroups, gang.ID) }, j.effort)
}

// newIdleCluster keeps some of the workers, and always the head and the nodes that joined by themselves.
func newIdleCluster(p Problem, keep func(Node) bool, effort *effort) *idleCluster {
	var nodes []Node
	staying := map[string]int{}
	for _, n := range p.Nodes {
		if n.Group == "" || keep(n) {
			n.Available, n.Spare = n.Total, false
			nodes = append(nodes, n)
			staying[n.Group] += n.Count
		}
	}
	p.Nodes, p.Groups, p.InUse = nodes, slices.Clone(p.Groups), Usage{}
	for i := range p.Groups {
		g := &p.Groups[i]
		g.Staying, g.Departing, g.Blocked = staying[g.Name], 0, ""
		p.InUse.Add(g.Staying, g.Resources, g.HourlyPrice)
	}
	m := newModel(&p)
	o := &outcome{ledger: slices.Clone(m.ledger), needed: make([]int, len(m.pools))}
	for i := range m.groups {
		o.fleet = append(o.fleet, m.pools[i].size)
	}
	m.launchMinimums(o)
	c := &idleCluster{start: &packing{model: m, ledger: o.ledger, effort: effort}, claims: map[entry][]claim{}, short: o.unmet}
	for _, w := range m.workloads {
		if c.start.lots == nil {
			c.start.lots = m.lotsFor(o, w)
		}
		if w.floor != pendingDemand {
			c.claims[entry{KindCapacityConstraint, w.floor}] = w.claims
			continue
		}
		for _, task := range w.claims {
			c.claims[entry{KindDemand, task.entry}] = []claim{task}
		}
		for _, g := range w.gangs {
			c.claims[entry{KindPlacementGroup, g.index}] = g.claims
		}
	}
	return c
}

// try places an entry, and returns the units that found no room.
func (c *idleCluster) try(e entry) (*packing, map[*item]int) {
	claims := c.claims[e]
	if len(claims) == 1 && claims[0].count == 1 {
		// One unit needs no search, which matters when thousands of shapes are queued.
		it, running := claims[0].item, &roomByLook{packing: c.start}
		launches := func(g *group) bool { return g.suits(it) && c.start.ledger.affords(g.uses) > 0 }
		if slices.ContainsFunc(c.start.groups, launches) || running.bestChoice(it, noChoice) != noChoice {
			return nil, nil
		}
		return c.start, countUnits(claims)
	}
	trial := c.start.clone()
	return trial, trial.placeAll(countUnits(claims))
}

func (p *packing) placeAll(counts map[*item]int) (left map[*item]int) {
	items, budget := itemsOf(counts), p.effort.forWorkload
	if len(items) == 1 && counts[items[0]] == 1 {
		budget = new(work(0)) // greedy packing is exact for one unit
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
		return slices.ContainsFunc(c.start.groups, func(g *group) bool { return g.suits(it) })
	})
}
