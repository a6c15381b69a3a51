package provision

import (
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// extraRooms bounds the running nodes that one question gives the packer: this many more than there are pieces of work.
const extraRooms = 50

// Replanner asks the packer what the cluster would need if some workers were removed.
// Those workers still count against the limits, because their replacements are launched first.
type Replanner struct {
	c        *view.Cluster
	backoffs Backoffs
	base     *problem
	// offerings are nil until Estimate has needed them.
	offerings []pricedOffering
}

// Alternative is where the work of some workers could run instead.
type Alternative struct {
	ScaleUps []ScaleUp
	// HourlyCost is that of the ScaleUps.
	HourlyCost float64
	// Rooms are the running and the new nodes that could take some of the work.
	Rooms []Room
}

// Room is the free part of a node.
type Room struct {
	Free   scheduling.Resources
	Labels scheduling.Labels
}

// Fits reports whether Ray could place one unit of a demand there.
func (r Room) Fits(demand scheduling.Demand) bool {
	return r.Free.Covers(demand.Resources) && (len(demand.Selectors) == 0 || demand.Selectors[0].Matches(r.Labels))
}

// NewReplanner leaves out the pending demand and the groups' missing nodes, which are for Pack to serve.
func NewReplanner(c *view.Cluster, in PackInput) *Replanner {
	p := newProblem(c, in)
	p.Demands, p.PlacementGroups = nil, nil
	for i := range p.Groups {
		p.Groups[i].Min = min(p.Groups[i].Min, p.Groups[i].Staying)
	}
	for i, node := range p.rayNodes {
		// A booting node is meant for other demand.
		if p.Nodes[i].Available, p.Nodes[i].Spare = nil, false; node != nil {
			p.Nodes[i].Available = node.Available
		}
	}
	return &Replanner{c: c, backoffs: in.Backoffs, base: p}
}

// AvoidReclaimed rules out the spot pools that have lately lost a VM, since work that was moved there would soon be interrupted.
func (r *Replanner) AvoidReclaimed() {
	for _, g := range r.base.Groups {
		for _, t := range g.InstanceTypes {
			for i, o := range t.Offerings {
				t.Offerings[i].Unavailable = o.Unavailable || o.Reclaimed
			}
		}
	}
}

// Without plans some work, the minimums and the capacity requests without some workers.
// It reports false if any of them would be left unmet, or would need a node whose price is unknown.
func (r *Replanner) Without(removed []*view.Worker, work []scheduling.Demand) (alt Alternative, ok bool) {
	p, gone, counts := r.base.Problem, setOf(removed), view.CountByGroup(removed)
	p.Groups, p.Nodes, p.Demands = slices.Clone(p.Groups), nil, work
	for i := range p.Groups {
		g := &p.Groups[i]
		g.Staying, g.Departing = g.Staying-counts[g.Name], g.Departing+counts[g.Name]
	}
	mostRooms := extraRooms
	for _, demand := range work {
		mostRooms += demand.Count
	}
	for i, node := range r.base.Nodes {
		room := Room{Free: node.Available, Labels: node.Labels}
		switch {
		case gone[r.base.workers[i]]:
		case len(alt.Rooms) < mostRooms && r.base.rayNodes[i] != nil && slices.ContainsFunc(work, room.Fits):
			p.Nodes, alt.Rooms = append(p.Nodes, node), append(alt.Rooms, room)
		case len(p.CapacityConstraints) > 0:
			node.Available = nil
			p.Nodes = append(p.Nodes, node)
		}
	}
	plan := binpack.Pack(p)
	if len(plan.Unmet) > 0 {
		return Alternative{}, false
	}
	alt.ScaleUps = r.scaleUps(plan)
	for _, id := range sortedOfferings(plan.Offerings) {
		node, count := p.NewNode(id), plan.Offerings[id]
		if node.HourlyPrice == nil {
			return Alternative{}, false
		}
		alt.HourlyCost += float64(count) * *node.HourlyPrice
		alt.Rooms = append(alt.Rooms, slices.Repeat([]Room{{Free: node.Available, Labels: node.Labels}}, count)...)
	}
	return alt, true
}

// Replacement plans one more node in a worker's group. It returns nothing if the limits or a back-off allow none.
// Among the group's instance types it prefers one that is as large as the worker's resources in use.
func (r *Replanner) Replacement(w *view.Worker) []ScaleUp {
	i := slices.IndexFunc(r.base.Groups, func(g binpack.Group) bool { return g.Name == w.Group })
	if i < 0 {
		return nil
	}
	g := r.base.Groups[i]
	g.Min, g.Max = 0, min(g.Max, g.Staying+g.Departing+1)
	p := binpack.Problem{Groups: []binpack.Group{g}, Limits: r.base.Limits, InUse: r.base.InUse}
	if used := w.InUse(); len(used) > 0 {
		p.Demands = []scheduling.Demand{{Resources: used, Count: 1}}
		if ups := r.scaleUps(binpack.Pack(p)); len(ups) > 0 {
			return ups
		}
	}
	p.Demands, p.Groups[0].Min = nil, min(g.Staying+1, g.Max)
	return r.scaleUps(binpack.Pack(p))
}

func (r *Replanner) scaleUps(plan binpack.Plan) []ScaleUp {
	return ScaleUpsFor(r.c, r.backoffs, plan.Offerings, func(binpack.OfferingID) string { return "" })
}
