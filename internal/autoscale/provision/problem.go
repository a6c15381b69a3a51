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
	// newNodes has the resources with which a new or booting node of each instance type is offered.
	newNodes map[*view.InstanceType]scheduling.Resources
}

func newProblem(c *view.Cluster, in PackInput) *problem {
	p := &problem{Problem: binpack.Problem{
		Demands: pendingDemands(c, in.Removals), PlacementGroups: c.Ray.PlacementGroups, InUse: c.Usage(c.Workers),
		Limits: binpack.Limits{MaxWorkers: c.Spec.MaxWorkers, MaxResources: c.Spec.MaxResources.Resources(), MaxHourlyCost: c.Spec.MaxHourlyCost},
	}}
	p.addCapacityConstraints(c, in.Removals)
	p.addGroups(c, in)
	p.addJoinedNodes(c, in)
	p.addBootingNodes(c, in)
	p.addImplicitResources()
	return p
}

// group returns the entry of a group that can launch.
func (p *problem) group(name string) *binpack.Group {
	return &p.Groups[slices.IndexFunc(p.Groups, func(g binpack.Group) bool { return g.Name == name })]
}

// addGroups adds each group that can launch. It follows the demand, on which the memory that a new node is offered with depends.
func (p *problem) addGroups(c *view.Cluster, in PackInput) {
	p.newNodes = map[*view.InstanceType]scheduling.Resources{}
	for _, g := range c.Groups {
		if g.CanLaunch() {
			p.sizeNewNodes(g)
			offered := offerGroup(c, in, g)
			offered.InstanceTypes = p.offerTypes(c, in, g)
			p.Groups = append(p.Groups, offered)
		}
	}
}

func offerGroup(c *view.Cluster, in PackInput, g *view.Group) binpack.Group {
	size := g.Size(in.Removals, in.Launches.Unlisted)
	departing := len(g.Workers) + in.Launches.Unlisted[g.Name] + in.Launches.abandoned[g.Name] - size
	offered := binpack.Group{
		Name: g.Name, Priority: g.Priority, Spread: g.IsFlexible(),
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
			packed.Spare, packed.HourlyPrice = in.Spare[w.ID], c.Costs.Price(w)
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
	add := func(g *view.Group, launchHash string, placement fleet.Placement, count int) {
		if g == nil || !g.CanLaunch() || count == 0 {
			return
		}
		// An outdated VM will be replaced. It stands for its replacement, so that the demand does not launch another meanwhile.
		t := g.TypeByHash(launchHash)
		if p.newNodes[t] == nil {
			t = g.InstanceTypes[0]
		}
		resources := p.newNodes[t]
		p.addNode(binpack.Node{
			Group: g.Name, Count: count, Total: resources, Available: resources, Labels: t.LabelsAt(placement), HourlyPrice: t.Price(placement),
		}, nil, nil)
	}
	for _, w := range c.Workers {
		if w.Node == nil && !in.Removals.Has(w) {
			add(c.Group(w.Group), w.LaunchHash, placementOf(w.VM), 1)
		}
	}
	for _, launch := range in.Launches.Open {
		count := countUnlisted(c, launch)
		if !launch.Abandoned {
			add(c.Group(launch.Group), launch.Template.Hash(), launch.Placement, count)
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
		for j := range p.Groups[i].InstanceTypes {
			t := &p.Groups[i].InstanceTypes[j]
			t.Resources = t.Resources.WithImplicit(names)
		}
	}
	for i := range p.Nodes {
		if node := &p.Nodes[i]; p.rayNodes[i] == nil {
			node.Total, node.Available = node.Total.WithImplicit(names), node.Available.WithImplicit(names)
		}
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
