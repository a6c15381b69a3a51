package autoscale

import (
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// measurementLife ends the effect of one node that happened to measure little, which would otherwise refuse for good a task that fits.
// A task that does not fit launches one node in this time.
const measurementLife = 24 * time.Hour

const awaitsMeasurement = "more nodes wait until the first has joined, because its memory may be too small for the work"

// learnMeasured keeps the least memory that a launch hash's nodes have had, and sets what each group's next node will offer.
// The least of only the running nodes would rise when a small one leaves, and a task too large for that one would launch it again.
func (d *decider) learnMeasured() {
	measured, measuredAt := map[string]scheduling.Resources{}, map[string]time.Time{}
	for hash, resources := range d.Ledger.Measured {
		at, dated := d.Ledger.MeasuredAt[hash]
		if !dated {
			at = d.Now
		}
		if d.Now.Sub(at) < measurementLife {
			measured[hash], measuredAt[hash] = resources, at
		}
	}
	for _, w := range d.workers {
		if !w.inRay() {
			continue
		}
		for _, name := range []string{scheduling.Memory, scheduling.ObjectStoreMemory} {
			if amount, least := w.node.Total[name], measured[w.LaunchHash][name]; amount > 0 && (least == 0 || amount < least) {
				if measured[w.LaunchHash] == nil {
					measuredAt[w.LaunchHash] = d.Now
				}
				measured[w.LaunchHash] = fleet.Merge(measured[w.LaunchHash], scheduling.Resources{name: amount})
			}
		}
	}
	d.out.Ledger.Measured, d.out.Ledger.MeasuredAt = measured, measuredAt
	for _, g := range d.groups {
		least, most := d.estimateMemory(g)
		g.expected = fleet.Merge(most, measured[g.hash], g.template.Shape.Resources)
		g.assured = fleet.Merge(least, measured[g.hash], g.template.Shape.Resources)
	}
}

// mayNotFit reports whether a task or bundle needs more memory than a new node of the group is sure to have.
func (g *group) mayNotFit(resources scheduling.Resources) bool {
	inDoubt := func(name string) bool {
		return resources[name] > g.assured[name] && resources[name] <= g.expected[name]
	}
	return inDoubt(scheduling.Memory) || inDoubt(scheduling.ObjectStoreMemory)
}

// awaitMeasurements launches only one node of a group for work that may not fit it. When that node joins, its memory is known.
func (d *decider) awaitMeasurements(p *packing) {
	for _, offered := range p.problem.Groups {
		g, count := d.groups[offered.Name], p.plan.Launch[offered.Name]
		if count == 0 || maps.Equal(g.assured, g.expected) {
			continue
		}
		allowed := max(0, count-p.nodesInDoubt(g), offered.Min-offered.Staying)
		isBooting := func(w *worker) bool { return w.node == nil && !g.outdated(w) }
		if g.unlisted == 0 && !slices.ContainsFunc(d.staying(g.workers), isBooting) {
			allowed = max(allowed, 1)
		}
		if allowed < count {
			p.plan.Launch[g.Name], g.measuring = allowed, awaitsMeasurement
		}
	}
}

// nodesInDoubt counts the new and booting nodes of a group that are for work that may not fit.
// The booting ones count because the packer may give them that work, and give a launch the work that they were launched for.
func (p *packing) nodesInDoubt(g *group) (inDoubt int) {
	forFloors := p.plan.Launch[g.Name]
	for _, placement := range p.plan.Placements {
		isNew := placement.Node == binpack.NewNodes
		if placement.Group != g.Name || !isNew && p.rayNodes[placement.Node] != nil {
			continue
		}
		if isNew {
			forFloors -= placement.Count
		}
		if slices.ContainsFunc(p.unitsOf(placement), g.mayNotFit) {
			inDoubt += placement.Count
		}
	}
	for _, floor := range p.problem.CapacityConstraints {
		if slices.ContainsFunc(floor.Demands, func(demand scheduling.Demand) bool { return g.mayNotFit(demand.Resources) }) {
			return inDoubt + max(0, forFloors)
		}
	}
	return inDoubt
}

// unitsOf returns the resources of each thing in a placement that cannot be divided among nodes.
func (p *packing) unitsOf(placement binpack.Placement) (units []scheduling.Resources) {
	for _, share := range placement.Demands {
		units = append(units, p.problem.Demands[share.Demand].Resources)
	}
	packed := map[int]scheduling.Resources{}
	for _, share := range placement.Bundles {
		gang := p.problem.PlacementGroups[share.PlacementGroup]
		bundle := gang.Bundles[share.Bundle].Resources
		if units = append(units, bundle); gang.Strategy == scheduling.StrictPack {
			for range share.Count {
				packed[share.PlacementGroup] = packed[share.PlacementGroup].Plus(bundle)
			}
		}
	}
	return slices.AppendSeq(units, maps.Values(packed))
}
