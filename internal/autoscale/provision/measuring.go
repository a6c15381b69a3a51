package provision

import (
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// awaitMeasurements launches only one node of a group for work that may not fit it. When that node joins Ray, its memory is known.
func awaitMeasurements(c *view.Cluster, in PackInput, p *problem, plan binpack.Plan) (launch map[string]int, measuring map[string]bool) {
	launch, measuring = maps.Clone(plan.Launch), map[string]bool{}
	for _, offered := range p.Groups {
		g, count := c.Group(offered.Name), plan.Launch[offered.Name]
		if count == 0 || maps.Equal(g.Assured, g.Expected) {
			continue
		}
		allowed := max(0, count-countUncertainNodes(p, plan, g), offered.Min-offered.Staying)
		isBooting := func(w *view.Worker) bool { return w.Node == nil && !g.Outdated(w) }
		if in.Launches.Unlisted[g.Name] == 0 && !slices.ContainsFunc(in.Removals.Staying(g.Workers), isBooting) {
			allowed = max(allowed, 1)
		}
		if allowed < count {
			launch[g.Name], measuring[g.Name] = allowed, true
		}
	}
	return launch, measuring
}

// mayNotFit reports whether a task or bundle needs more memory than a new node of the group is sure to have.
func mayNotFit(g *view.Group, resources scheduling.Resources) bool {
	uncertain := func(name string) bool {
		return resources[name] > g.Assured[name] && resources[name] <= g.Expected[name]
	}
	return uncertain(scheduling.Memory) || uncertain(scheduling.ObjectStoreMemory)
}

// countUncertainNodes counts the new and booting nodes of a group that are for work that may not fit.
// The booting ones count because the packer may give them that work, and give a launch the work that they were launched for.
func countUncertainNodes(p *problem, plan binpack.Plan, g *view.Group) (uncertain int) {
	forConstraints := plan.Launch[g.Name]
	for _, placement := range plan.Placements {
		isNew := placement.Node == binpack.NewNodes
		if placement.Group != g.Name || !isNew && p.rayNodes[placement.Node] != nil {
			continue
		}
		if isNew {
			forConstraints -= placement.Count
		}
		if slices.ContainsFunc(p.unitsOf(placement), func(unit scheduling.Resources) bool { return mayNotFit(g, unit) }) {
			uncertain += placement.Count
		}
	}
	for _, constraint := range p.CapacityConstraints {
		if slices.ContainsFunc(constraint.Demands, func(demand scheduling.Demand) bool { return mayNotFit(g, demand.Resources) }) {
			return uncertain + max(0, forConstraints)
		}
	}
	return uncertain
}

// unitsOf returns the resources of each thing in a placement that cannot be divided among nodes.
func (p *problem) unitsOf(placement binpack.Placement) (units []scheduling.Resources) {
	for _, share := range placement.Demands {
		units = append(units, p.Demands[share.Demand].Resources)
	}
	packed := map[int]scheduling.Resources{}
	for _, share := range placement.Bundles {
		pg := p.PlacementGroups[share.PlacementGroup]
		bundle := pg.Bundles[share.Bundle].Resources
		if units = append(units, bundle); pg.Strategy == scheduling.StrictPack {
			for range share.Count {
				packed[share.PlacementGroup] = packed[share.PlacementGroup].Plus(bundle)
			}
		}
	}
	return slices.AppendSeq(units, maps.Values(packed))
}
