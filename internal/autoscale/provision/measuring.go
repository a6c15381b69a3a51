package provision

import (
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// sizeNewNodes sets the resources with which the group's instance types are offered to the packer.
//
// Until Ray has measured a type, its memory is known only within bounds. A group with one type is offered with the most.
// A group with several would then try one unmeasured type after another, and waste a node on each. So it is offered with the least,
// except for the types that may hold work that no type is sure to hold. Under a limit on memory, a node must count with the most.
func (p *problem) sizeNewNodes(g *view.Group) {
	_, limitsMemory := p.Limits.MaxResources[scheduling.Memory]
	_, limitsObjectStore := p.Limits.MaxResources[scheduling.ObjectStoreMemory]
	cautious := g.IsFlexible() && !limitsMemory && !limitsObjectStore
	var doubtful []scheduling.Demand
	if cautious {
		doubtful = slices.DeleteFunc(p.unitsWithMemory(), func(unit scheduling.Demand) bool {
			return slices.ContainsFunc(g.InstanceTypes, func(t *view.InstanceType) bool { return surelyHolds(t, unit) })
		})
	}
	for _, t := range g.InstanceTypes {
		p.newNodes[t] = t.Expected
		if cautious && !slices.ContainsFunc(doubtful, func(unit scheduling.Demand) bool { return mayNotFit(t, unit.Resources) }) {
			p.newNodes[t] = t.Assured
		}
	}
}

// unitsWithMemory returns the tasks, bundles and STRICT_PACK groups that ask for memory or object store.
func (p *problem) unitsWithMemory() []scheduling.Demand {
	units := slices.Clone(p.Demands)
	for _, constraint := range p.CapacityConstraints {
		units = append(units, constraint.Demands...)
	}
	for _, pg := range p.PlacementGroups {
		var whole scheduling.Demand
		for _, bundle := range pg.Bundles {
			for i := 0; i < bundle.Count && pg.Strategy == scheduling.StrictPack; i++ {
				whole.Resources, whole.Selectors = whole.Resources.Plus(bundle.Resources), bundle.Selectors
			}
		}
		units = append(append(units, pg.Bundles...), whole)
	}
	return slices.DeleteFunc(units, func(unit scheduling.Demand) bool {
		return unit.Resources[scheduling.Memory] == 0 && unit.Resources[scheduling.ObjectStoreMemory] == 0
	})
}

// surelyHolds reports whether a new node of a type can hold a unit whatever Ray measures, in a zone and market that suit the unit.
func surelyHolds(t *view.InstanceType, unit scheduling.Demand) bool {
	excludes := func(c scheduling.Constraint) bool {
		return c.Key != scheduling.LabelZone && c.Key != scheduling.LabelMarket && !c.Matches(t.Template.Shape.Labels)
	}
	return t.Assured.Covers(unit.Resources) && (len(unit.Selectors) == 0 || !slices.ContainsFunc(unit.Selectors[0], excludes))
}

// awaitMeasurements launches only one node of an instance type for work that may not fit it. When that node joins Ray, its memory is known.
func awaitMeasurements(c *view.Cluster, in PackInput, p *problem, plan binpack.Plan) (launch offeringCounts, measuring map[string]bool) {
	launch, measuring = maps.Clone(plan.Offerings), map[string]bool{}
	byType := map[binpack.OfferingID][]binpack.OfferingID{}
	// aboveMinimum counts, by group, the launches that may wait.
	aboveMinimum := map[string]int{}
	for _, id := range sortedOfferings(launch) {
		anyPlace := binpack.OfferingID{Group: id.Group, InstanceType: id.InstanceType}
		byType[anyPlace] = append(byType[anyPlace], id)
		aboveMinimum[id.Group] += launch[id]
	}
	for _, offered := range p.Groups {
		aboveMinimum[offered.Name] -= max(0, offered.Min-offered.Staying)
	}
	for _, key := range slices.SortedFunc(maps.Keys(byType), binpack.OfferingID.Compare) {
		g := c.Group(key.Group)
		t := typeNamed(g, key.InstanceType)
		if maps.Equal(t.Assured, p.newNodes[t]) {
			continue
		}
		count := 0
		for _, id := range byType[key] {
			count += launch[id]
		}
		if !isBooting(c, in, g, t) {
			count--
		}
		waiting := min(count, countUncertainNodes(p, plan, g, t), aboveMinimum[g.Name])
		for _, id := range slices.Backward(byType[key]) {
			if held := min(waiting, launch[id]); held > 0 {
				launch[id], waiting, aboveMinimum[g.Name], measuring[g.Name] = launch[id]-held, waiting-held, aboveMinimum[g.Name]-held, true
			}
		}
	}
	return launch, measuring
}

// isBooting reports whether a VM of the type has been launched for the group, and has yet to join Ray.
func isBooting(c *view.Cluster, in PackInput, g *view.Group, t *view.InstanceType) bool {
	isListed := func(w *view.Worker) bool { return w.Node == nil && w.LaunchHash == t.Hash && !in.Removals.Has(w) }
	isUnlisted := func(l fleet.Launch) bool {
		return l.Group == g.Name && !l.Abandoned && l.Template.InstanceType == t.Template.InstanceType && countUnlisted(c, l) > 0
	}
	return slices.ContainsFunc(g.Workers, isListed) || slices.ContainsFunc(in.Launches.Open, isUnlisted)
}

// mayNotFit reports whether a task or bundle needs more memory than a new node of the type is sure to have.
func mayNotFit(t *view.InstanceType, resources scheduling.Resources) bool {
	uncertain := func(name string) bool {
		return resources[name] > t.Assured[name] && resources[name] <= t.Expected[name]
	}
	return uncertain(scheduling.Memory) || uncertain(scheduling.ObjectStoreMemory)
}

// countUncertainNodes counts the new nodes of a type, and the booting nodes of its group, that are for work that may not fit the type.
// The booting ones count because the packer may give them that work, and give a launch the work that they were launched for.
func countUncertainNodes(p *problem, plan binpack.Plan, g *view.Group, t *view.InstanceType) (uncertain int) {
	isOfType := func(id binpack.OfferingID) bool {
		return id.Group == g.Name && id.InstanceType == t.Template.InstanceType
	}
	forConstraints := 0
	for id, count := range plan.Offerings {
		if isOfType(id) {
			forConstraints += count
		}
	}
	for _, placement := range plan.Placements {
		isNew := placement.Node == binpack.NewNodes
		if isNew && !isOfType(placement.Offering) || !isNew && (placement.Group != g.Name || p.rayNodes[placement.Node] != nil) {
			continue
		}
		if isNew {
			forConstraints -= placement.Count
		}
		if slices.ContainsFunc(p.unitsOf(placement), func(unit scheduling.Resources) bool { return mayNotFit(t, unit) }) {
			uncertain += placement.Count
		}
	}
	for _, constraint := range p.CapacityConstraints {
		if slices.ContainsFunc(constraint.Demands, func(demand scheduling.Demand) bool { return mayNotFit(t, demand.Resources) }) {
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
