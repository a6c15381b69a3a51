package binpack

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// model is a Problem in the form that the searches use. Names are replaced by numbers, equal things are counted
// together, and everything is sorted so that the input's order does not matter.
type model struct {
	problem    *Problem
	dimensions dimensions
	classes    *classIndex
	weights    objectiveWeights
	groups     []*group
	// offerings are those worth launching, by group and then by cost. unavailable are those that would be worth it if the cloud had them.
	offerings, unavailable []*offering
	// pools starts with one pool for each offering, in the same order. That pool holds the offering's unused nodes and its launches.
	pools []*pool
	// highestPrice is the price that a cost of 1 stands for.
	highestPrice float64
	// workloads has one workload for the pending demand, and one for each capacity constraint.
	workloads []*workload
	headroom  headroom
	limits    []limit
}

type group struct {
	*Group
	// index is the group's position in the Problem, and number its position in the model.
	index, number int
	// rank is 0 for the highest priority.
	rank int
	// offerings and unavailable are the group's part of the model's.
	offerings, unavailable []*offering
}

// pool is a set of machines that are interchangeable for this problem's demand.
type pool struct {
	// group is nil for the head and for nodes that Rayfleet did not launch.
	group            *group
	class            nodeClass
	cost             float64
	total, available []int64
	busy, spare      bool
	// nodes are indexes into the Problem's nodes, in the order in which their machines are used.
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
	}
	m.buildHeadroom()

	demands := allDemands(p)
	if len(demands) == 0 && !slices.ContainsFunc(m.groups, func(g *group) bool { return g.Staying < g.Min }) {
		return m
	}
	maxSelectors := 1
	for _, d := range demands {
		maxSelectors = max(maxSelectors, len(d.Selectors))
	}
	m.dimensions = newDimensions(demands)
	m.classes = newClassIndex(demands, p.PlacementGroups, m.dimensions)
	offerings := make([][]*offering, len(m.groups))
	for i, g := range m.groups {
		offerings[i] = m.newOfferings(g)
	}
	var nodes []*pool
	if len(demands) > 0 {
		nodes = m.poolForEachNode()
	}
	m.buildWorkloads()
	m.keepUsefulOfferings(offerings)
	m.setCosts(maxSelectors)
	for _, o := range m.offerings {
		m.pools = append(m.pools, &pool{group: o.group, class: o.class, cost: o.cost, total: o.empty.free, available: o.empty.free})
	}
	m.mergePools(nodes)
	return m
}

func allDemands(p *Problem) []scheduling.Demand {
	demands := slices.Clone(p.Demands)
	for _, pg := range p.PlacementGroups {
		demands = append(demands, pg.Bundles...)
	}
	for _, constraint := range p.CapacityConstraints {
		demands = append(demands, constraint.Demands...)
	}
	return slices.DeleteFunc(demands, func(d scheduling.Demand) bool { return d.Count <= 0 })
}

func (m *model) poolForEachNode() []*pool {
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
		label := func(key string) (string, bool) {
			value, known := n.Labels[key]
			return value, known
		}
		single := &pool{
			group: groups[n.Group], class: m.classes.intern(label, n.Total, n.PlacementGroups),
			total: m.dimensions.vector(n.Total), available: m.dimensions.vector(n.Available),
			spare: n.Spare, nodes: []int{i}, size: n.Count,
		}
		single.busy = !slices.Equal(single.total, single.available) || !n.Available.Covers(n.Total)
		singles = append(singles, single)
	}
	return singles
}

// mergePools adds the nodes to the model's pools, with equal nodes in one pool.
func (m *model) mergePools(singles []*pool) {
	nodes := m.problem.Nodes
	for _, single := range singles {
		single.cost = m.costOfNode(single.group, &nodes[single.nodes[0]])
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
		if o := single.equalLaunch(); o != nil {
			into = m.pools[o.number:]
		} else if len(m.pools) == len(m.offerings) || m.comparePools(into[0], single) != 0 {
			m.pools = append(m.pools, single)
			continue
		}
		into[0].nodes, into[0].size = append(into[0].nodes, single.nodes[0]), into[0].size+single.size
	}
}

// equalLaunch returns the offering whose new nodes are identical to the pool's machines, if those are unused. Otherwise it returns nil.
func (p *pool) equalLaunch() *offering {
	if p.group == nil || p.group.Blocked != "" || p.busy || p.spare {
		return nil
	}
	for _, o := range p.group.offerings {
		if p.class == o.class && slices.Equal(p.total, o.empty.free) {
			return o
		}
	}
	return nil
}

func (m *model) comparePools(a, b *pool) int {
	if order := m.compareKinds(a, b); order != 0 {
		return order
	}
	return cmp.Or(compareBools(a.spare, b.spare), compareBools(b.busy, a.busy), cmp.Compare(a.cost, b.cost), slices.Compare(a.available, b.available))
}

// compareKinds returns 0 for pools that differ only in what runs on them.
func (m *model) compareKinds(a, b *pool) int {
	if a.group != b.group {
		return a.groupNumber() - b.groupNumber()
	}
	return cmp.Or(m.classes.compare(a.class, b.class), slices.Compare(a.total, b.total))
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
