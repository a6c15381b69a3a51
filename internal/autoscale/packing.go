package autoscale

import (
	"fmt"
	"maps"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// packing is the cluster put to the packer, and its answer.
type packing struct {
	problem binpack.Problem
	plan    binpack.Plan
	// These run parallel to problem.Nodes. An entry is nil where a node is no listed worker, or has not joined.
	workers  []*worker
	rayNodes []*raystate.Node
	stuck    []fleet.Unmet
	// unmet is the plan's, with the entries marked that can never fit.
	unmet []binpack.Unmet
	// deferred counts, by group, the launches that wait for departing VMs to free their places.
	deferred map[string]int
}

func (p *packing) addNode(node binpack.Node, w *worker, rayNode *raystate.Node) {
	p.problem.Nodes = append(p.problem.Nodes, node)
	p.workers, p.rayNodes = append(p.workers, w), append(p.rayNodes, rayNode)
}

// describe says in words what an entry of the problem asks for.
func (p *packing) describe(kind binpack.Kind, index int) string {
	switch kind {
	case binpack.KindPlacementGroup:
		gang := p.problem.PlacementGroups[index]
		return fmt.Sprintf("%s placement group %s of %s", gang.Strategy, gang.ID, shapesOf(gang.Bundles))
	case binpack.KindCapacityConstraint:
		floor := p.problem.CapacityConstraints[index]
		return floor.Name + " for " + shapesOf(floor.Demands)
	default:
		return p.problem.Demands[index].Shape()
	}
}

func shapesOf(demands []scheduling.Demand) string {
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

func (d *decider) pack() packing {
	p := packing{problem: binpack.Problem{
		Demands: d.pendingDemands(), PlacementGroups: d.Ray.PlacementGroups, CapacityConstraints: d.floors(), InUse: d.usageOf(d.workers),
		Limits: binpack.Limits{
			MaxWorkers: d.cluster.MaxWorkers, MaxResources: d.cluster.MaxResources.Resources(), MaxHourlyCost: d.cluster.MaxHourlyCost,
		},
	}}
	for _, g := range sortedValues(d.groups) {
		if g.launches() {
			p.problem.Groups = append(p.problem.Groups, d.offer(g))
		}
	}
	d.addJoined(&p)
	d.addBooting(&p)
	p.offerImplicitResources()
	d.hideGPUFragments(&p)
	p.plan = binpack.Pack(p.problem)
	d.steer(&p)
	d.findStuck(&p)
	d.findInfeasible(&p)
	d.awaitDepartures(&p)
	d.awaitMeasurements(&p)
	return p
}

func (d *decider) offer(g *group) binpack.Group {
	size := d.size(g)
	offered := binpack.Group{
		Name: g.Name, Resources: g.expected, Labels: g.labelsAt(g.next), HourlyPrice: g.nodeType.Price(g.next.Market), Priority: g.Priority,
		Min: g.Minimum(), Max: g.Maximum(d.cluster), Fixed: !g.Autoscaling,
		Staying: size, Departing: len(g.workers) + g.unlisted + g.abandoned - size,
	}
	offered.Min = max(offered.Min, min(g.memory.Target, offered.Max))
	switch probing := g.probing(); {
	case g.suspended != "":
		offered.Min, offered.Blocked = 0, scheduling.ReasonSuspended
	case d.backedOff(g), probing && size > d.joinedByGroup()[g.Name]:
		offered.Blocked = scheduling.ReasonBackedOff
	case probing:
		offered.Max = min(offered.Max, size+offered.Departing+1)
		offered.Min = min(offered.Min, offered.Max)
	}
	return offered
}

// addJoined adds the nodes that take work now: the workers, the head, and nodes that joined by themselves.
func (d *decider) addJoined(p *packing) {
	d.out.Memory.offers = make(map[string]offers, len(d.Ray.Nodes))
	add := func(node *raystate.Node, w *worker) {
		packed := binpack.Node{
			ID: node.ID, Count: 1, Total: node.Total, Available: d.recentlyFree(node), Labels: node.Labels, PlacementGroups: node.PlacementGroups,
		}
		if w != nil {
			packed.Spare = d.idleTooLong(w)
			if g := d.groups[w.Group]; g != nil && g.launches() {
				packed.Group = g.Name
			}
		}
		p.addNode(packed, w, node)
	}
	for _, w := range d.workers {
		if w.inRay() && !d.departing(w) {
			add(w.node, w)
		}
	}
	for i := range d.Ray.Nodes {
		node := &d.Ray.Nodes[i]
		if (node.VM == "" || node.VM == d.HeadVM) && (node.Status == raystate.Busy || node.Status == raystate.Idle) {
			add(node, nil)
		}
	}
}

// addBooting adds the capacity that is on its way, listed or not.
func (d *decider) addBooting(p *packing) {
	add := func(g *group, placement fleet.Placement, count int) {
		if g != nil && g.launches() && count > 0 {
			p.addNode(binpack.Node{Group: g.Name, Count: count, Total: g.expected, Available: g.expected, Labels: g.labelsAt(placement)}, nil, nil)
		}
	}
	for _, w := range d.workers {
		if w.node == nil && !d.departing(w) {
			add(d.groups[w.Group], fleet.Placement{Zone: fleet.Zone{Name: w.Zone}, Market: w.Market}, 1)
		}
	}
	for _, launch := range d.out.Ledger.Launches {
		count := d.unlistedOf(launch)
		if !launch.Abandoned {
			add(d.groups[launch.Group], launch.Placement, count)
		}
		k := kindOf(launch)
		p.problem.InUse.Add(count, d.out.Ledger.Sizes[k.hash], d.priceOfKind(k))
	}
}

func (d *decider) floors() []binpack.CapacityConstraint {
	var floors []binpack.CapacityConstraint
	for _, demands := range d.Ray.CapacityConstraints {
		floors = append(floors, binpack.CapacityConstraint{Name: "request_resources()", Demands: demands})
	}
	if demands := d.dataDemands(); len(demands) > 0 {
		floors = append(floors, binpack.CapacityConstraint{Name: dataFloorName, Demands: demands})
	}
	for _, request := range sortedValues(d.Specs.Requests) {
		// A request whose selectors do not parse is refused when it is read.
		if demand, err := request.Demand(); err == nil && demand.Count > 0 {
			floors = append(floors, binpack.CapacityConstraint{Name: "capacity request " + request.Name, Demands: []scheduling.Demand{demand}})
		}
	}
	return floors
}

// usageOf sums what workers take of the cluster's limits.
func (d *decider) usageOf(workers []*worker) binpack.Usage {
	var usage binpack.Usage
	for _, w := range workers {
		usage.Add(1, d.resourcesOf(w), d.priceOf(w))
	}
	return usage
}

// resourcesOf returns a worker's amounts of the resources that have a limit.
func (d *decider) resourcesOf(w *worker) scheduling.Resources {
	if len(d.cluster.MaxResources) == 0 {
		return nil
	}
	resources := d.out.Ledger.Sizes[w.LaunchHash]
	if w.node != nil && len(w.node.Total) > 0 {
		resources = w.node.Total
	}
	resources = maps.Clone(resources)
	maps.DeleteFunc(resources, func(name string, _ scheduling.Quantity) bool {
		_, limited := d.cluster.MaxResources[name]
		return !limited
	})
	return resources
}
