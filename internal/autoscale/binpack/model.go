package binpack

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// model is a Problem with names turned into numbers, equal things counted
// together, and everything in an order that does not depend on the input's.
type model struct {
	problem *Problem
	axes    axes
	looks   *lookIndex
	scale   scale
	groups  []*group
	// pools begins with one for each group, in the same order: its unused nodes, and those launched.
	pools []*pool
	// workloads are the pending demand and each floor.
	workloads []*workload
	ledger    ledger
	limits    []limit
}

type group struct {
	*Group
	// index points into the Problem's groups, number into the model's.
	index, number int
	// rank is 0 for the highest priority.
	rank int
	cost float64
	// uses begins with the group's own limit.
	uses  []use
	look  look
	empty *load
}

// suits reports whether a new node of the group can hold an item.
func (g *group) suits(it *item) bool { return it.choice(g.look) != noChoice && g.empty.fitsOne(it) }

// pool is a set of machines that the demand at hand cannot tell apart.
type pool struct {
	// group is nil for the head and for nodes that joined by themselves.
	group            *group
	look             look
	total, available []int64
	busy, spare      bool
	// nodes are entries of the Problem, in the order in which their machines are used.
	nodes []int
	size  int
}

func newModel(p *Problem) *model {
	m := &model{problem: p}
	for i := range p.Groups {
		m.groups = append(m.groups, &group{Group: &p.Groups[i], index: i})
	}
	slices.SortFunc(m.groups, func(a, b *group) int { return strings.Compare(a.Name, b.Name) })
	for i, g := range m.groups {
		g.number = i
		m.pools = append(m.pools, &pool{group: g})
	}
	m.openLedger()

	demands := allDemands(p)
	if len(demands) == 0 {
		return m
	}
	mostChoices := 1
	for _, d := range demands {
		mostChoices = max(mostChoices, len(d.Selectors))
	}
	m.rankGroups(mostChoices)
	m.axes = newAxes(demands)
	m.looks = newLookIndex(demands, p.PlacementGroups, m.axes)
	for i, g := range m.groups {
		g.look, g.empty = m.looks.intern(g.Labels, nil, nil), emptyLoad(m.axes.vector(g.Resources))
		m.pools[i] = &pool{group: g, look: g.look, total: g.empty.free, available: g.empty.free}
	}
	m.poolNodes()
	m.gatherWorkloads()
	return m
}

func allDemands(p *Problem) []scheduling.Demand {
	demands := slices.Clone(p.Demands)
	for _, gang := range p.PlacementGroups {
		demands = append(demands, gang.Bundles...)
	}
	for _, floor := range p.CapacityConstraints {
		demands = append(demands, floor.Demands...)
	}
	return slices.DeleteFunc(demands, func(d scheduling.Demand) bool { return d.Count <= 0 })
}

func (m *model) poolNodes() {
	nodes := m.problem.Nodes
	groups := map[string]*group{}
	for _, g := range m.groups {
		groups[g.Name] = g
	}
	singles := make([]*pool, 0, len(nodes))
	for i, n := range nodes {
		if n.Count <= 0 {
			continue
		}
		single := &pool{
			group: groups[n.Group], look: m.looks.intern(n.Labels, n.Total, n.PlacementGroups),
			total: m.axes.vector(n.Total), available: m.axes.vector(n.Available),
			spare: n.Spare, nodes: []int{i}, size: n.Count,
		}
		single.busy = !slices.Equal(single.total, single.available) || !n.Available.Covers(n.Total)
		singles = append(singles, single)
	}
	slices.SortFunc(singles, func(a, b *pool) int {
		if order := m.comparePools(a, b); order != 0 {
			return order
		}
		first, second := &nodes[a.nodes[0]], &nodes[b.nodes[0]]
		return cmp.Or(strings.Compare(first.ID, second.ID), b.size-a.size, a.nodes[0]-b.nodes[0])
	})
	for _, single := range singles {
		into := m.pools[max(0, len(m.pools)-1):]
		if single.isAsLaunched() {
			into = m.pools[single.group.number:]
		} else if len(m.pools) == len(m.groups) || m.comparePools(into[0], single) != 0 {
			m.pools = append(m.pools, single)
			continue
		}
		into[0].nodes, into[0].size = append(into[0].nodes, single.nodes[0]), into[0].size+single.size
	}
}

// isAsLaunched reports whether the machines are just what their group would launch now.
func (p *pool) isAsLaunched() bool {
	g := p.group
	return g != nil && g.Blocked == "" && !p.busy && !p.spare && p.look == g.look && slices.Equal(p.total, g.empty.free)
}

func (m *model) comparePools(a, b *pool) int {
	if order := m.compareKinds(a, b); order != 0 {
		return order
	}
	return cmp.Or(compareBools(a.spare, b.spare), compareBools(b.busy, a.busy), slices.Compare(a.available, b.available))
}

// compareKinds returns 0 for pools that differ only in what runs on them.
func (m *model) compareKinds(a, b *pool) int {
	if a.group != b.group {
		return a.groupNumber() - b.groupNumber()
	}
	return cmp.Or(m.looks.compare(a.look, b.look), slices.Compare(a.total, b.total))
}

func (p *pool) groupNumber() int {
	if p.group == nil {
		return -1
	}
	return p.group.number
}

// compareBools puts false first.
func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	default:
		return -1
	}
}
