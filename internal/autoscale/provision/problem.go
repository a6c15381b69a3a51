package provision

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// problem is the cluster in the packer's terms.
type problem struct {
	binpack.Problem
	// These run parallel to Nodes. An entry is nil where a node is not a listed worker, or has not joined Ray.
	workers  []*view.Worker
	rayNodes []*raystate.Node
	// dataRequest is the index of Ray Data's request among the capacity constraints, or -1.
	dataRequest int
	// free is the history from which the nodes' available resources were taken, by Ray node.
	free map[string]freeHistory
}

func newProblem(c *view.Cluster, in PackInput, placements map[string]fleet.Placement) *problem {
	p := &problem{Problem: binpack.Problem{
		Groups: offerGroups(c, in, placements), Demands: pendingDemands(c, in.Removals), PlacementGroups: c.Ray.PlacementGroups, InUse: c.Usage(c.Workers),
		Limits: binpack.Limits{MaxWorkers: c.Spec.MaxWorkers, MaxResources: c.Spec.MaxResources.Resources(), MaxHourlyCost: c.Spec.MaxHourlyCost},
	}}
	p.addCapacityConstraints(c, in.Removals)
	p.addJoinedNodes(c, in)
	p.addBootingNodes(c, in)
	p.addImplicitResources()
	return p
}

// offerGroups describes each group that can launch, in the placement that has been chosen for it.
func offerGroups(c *view.Cluster, in PackInput, placements map[string]fleet.Placement) (groups []binpack.Group) {
	for _, g := range c.Groups {
		if g.CanLaunch() {
			groups = append(groups, offerGroup(c, in, g, placements[g.Name]))
		}
	}
	return groups
}

func offerGroup(c *view.Cluster, in PackInput, g *view.Group, placement fleet.Placement) binpack.Group {
	size := g.Size(in.Removals, in.Launches.Unlisted)
	departing := len(g.Workers) + in.Launches.Unlisted[g.Name] + in.Launches.abandoned[g.Name] - size
	offered := binpack.Group{
		Name: g.Name, Resources: g.Expected, Labels: g.LabelsAt(placement), HourlyPrice: g.Price(placement), Priority: g.Priority,
		Min: g.Minimum(), Max: g.Maximum(c.Spec), Fixed: !g.Autoscaling, Staying: size, Departing: departing,
	}
	offered.Min = max(offered.Min, min(in.Targets[g.Name].Size, offered.Max))
	// A group whose VMs keep failing to boot launches one at a time, until one joins Ray.
	switch oneAtATime := in.Backoffs.bootsKeepFailing(g); {
	case g.Suspended != nil:
		offered.Min, offered.Blocked = 0, scheduling.ReasonSuspended
	case in.Backoffs.blocks(c.Now, g), oneAtATime && size > g.Joined(in.Removals):
		offered.Blocked = scheduling.ReasonBackedOff
	case oneAtATime:
		offered.Max = min(offered.Max, size+departing+1)
		offered.Min = min(offered.Min, offered.Max)
	}
	return offered
}

func (p *problem) addCapacityConstraints(c *view.Cluster, removals view.Removals) {
	for _, demands := range c.Ray.CapacityConstraints {
		p.CapacityConstraints = append(p.CapacityConstraints, binpack.CapacityConstraint{Name: "request_resources()", Demands: demands})
	}
	p.dataRequest = -1
	if demands := dataDemands(c, removals); len(demands) > 0 {
		p.dataRequest = len(p.CapacityConstraints)
		p.CapacityConstraints = append(p.CapacityConstraints, binpack.CapacityConstraint{Name: "Ray Data's request", Demands: demands})
	}
	for _, name := range slices.Sorted(maps.Keys(c.Specs.Requests)) {
		// A request whose selectors do not parse is refused when it is read.
		if demand, err := c.Specs.Requests[name].Demand(); err == nil && demand.Count > 0 {
			p.CapacityConstraints = append(p.CapacityConstraints, binpack.CapacityConstraint{Name: "capacity request " + name, Demands: []scheduling.Demand{demand}})
		}
	}
}

func (p *problem) addNode(node binpack.Node, w *view.Worker, rayNode *raystate.Node) {
	p.Nodes, p.workers, p.rayNodes = append(p.Nodes, node), append(p.workers, w), append(p.rayNodes, rayNode)
}

// addJoinedNodes adds the nodes that take work now: the workers, the head, and nodes that joined by themselves.
func (p *problem) addJoinedNodes(c *view.Cluster, in PackInput) {
	p.free = make(map[string]freeHistory, len(c.Ray.Nodes))
	add := func(node *raystate.Node, w *view.Worker) {
		history := nextFreeHistory(c.Now, node, in.State.free)
		p.free[node.ID] = history
		packed := binpack.Node{ID: node.ID, Count: 1, Total: node.Total, Available: history.mostFree(node), Labels: node.Labels, PlacementGroups: node.PlacementGroups}
		if w != nil {
			packed.Spare = in.Spare[w.ID]
			if g := c.Group(w.Group); g != nil && g.CanLaunch() {
				packed.Group = g.Name
			}
		}
		p.addNode(packed, w, node)
	}
	for _, w := range c.Workers {
		if w.InRay() && !in.Removals.Has(w) {
			add(w.Node, w)
		}
	}
	for i := range c.Ray.Nodes {
		node := &c.Ray.Nodes[i]
		if (node.VM == "" || node.VM == c.Head.VM) && (node.Status == raystate.Busy || node.Status == raystate.Idle) {
			add(node, nil)
		}
	}
}

// addBootingNodes adds the VMs that have been launched and have not joined Ray, whether or not they are listed.
func (p *problem) addBootingNodes(c *view.Cluster, in PackInput) {
	add := func(g *view.Group, placement fleet.Placement, count int) {
		if g != nil && g.CanLaunch() && count > 0 {
			p.addNode(binpack.Node{Group: g.Name, Count: count, Total: g.Expected, Available: g.Expected, Labels: g.LabelsAt(placement)}, nil, nil)
		}
	}
	for _, w := range c.Workers {
		if w.Node == nil && !in.Removals.Has(w) {
			add(c.Group(w.Group), fleet.Placement{Zone: fleet.Zone{Name: w.Zone}, Market: w.Market}, 1)
		}
	}
	for _, launch := range in.Launches.Open {
		count := countUnlisted(c, launch)
		if !launch.Abandoned {
			add(c.Group(launch.Group), launch.Placement, count)
		}
		size, price := c.Costs.OfLaunch(launch)
		p.InUse.Add(count, size, price)
	}
}

// addImplicitResources gives new and booting nodes the implicit resources that are asked for, so that the packer
// can treat them like any other. Nodes that have joined have them already, less what their replicas hold.
func (p *problem) addImplicitResources() {
	names := scheduling.ImplicitNamesOf(p.Demands)
	for i := range p.Groups {
		p.Groups[i].Resources = p.Groups[i].Resources.WithImplicit(names)
	}
	for i := range p.Nodes {
		if node := &p.Nodes[i]; p.rayNodes[i] == nil {
			node.Total, node.Available = node.Total.WithImplicit(names), node.Available.WithImplicit(names)
		}
	}
}

// demandsOf returns what an unmet entry asks for.
func (p *problem) demandsOf(entry binpack.Unmet) []scheduling.Demand {
	switch entry.Kind {
	case binpack.KindDemand:
		return p.Demands[entry.Index : entry.Index+1]
	case binpack.KindPlacementGroup:
		return p.PlacementGroups[entry.Index].Bundles
	case binpack.KindCapacityConstraint:
		return p.CapacityConstraints[entry.Index].Demands
	default:
		return nil
	}
}

// describe says in words what an entry of the problem asks for.
func (p *problem) describe(kind binpack.Kind, index int) string {
	switch kind {
	case binpack.KindPlacementGroup:
		pg := p.PlacementGroups[index]
		return fmt.Sprintf("%s placement group %s of %s", pg.Strategy, pg.ID, describeShapes(pg.Bundles))
	case binpack.KindCapacityConstraint:
		constraint := p.CapacityConstraints[index]
		return constraint.Name + " for " + describeShapes(constraint.Demands)
	default:
		return p.Demands[index].Shape()
	}
}

func describeShapes(demands []scheduling.Demand) string {
	const most = 3
	var shapes []string
	for _, demand := range demands[:min(len(demands), most)] {
		shapes = append(shapes, fmt.Sprintf("%d × %s", demand.Count, demand.Shape()))
	}
	if len(demands) > most {
		shapes = append(shapes, fmt.Sprintf("%d more shapes", len(demands)-most))
	}
	return strings.Join(shapes, "; ")
}
