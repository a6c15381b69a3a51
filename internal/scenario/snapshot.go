package scenario

import (
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// FromProblem converts a problem to a scenario that gives the same plan when it is parsed.
func FromProblem(p binpack.Problem) Scenario {
	s := Scenario{
		Groups:        convert(p.Groups, fromGroup),
		Demands:       convert(p.Demands, fromDemand),
		MaxResources:  p.Limits.MaxResources,
		MaxHourlyCost: p.Limits.MaxHourlyCost,
		InUse:         &Usage{Workers: Count(p.InUse.Workers), Resources: p.InUse.Resources, HourlyCost: p.InUse.HourlyCost},
	}
	if p.Limits.MaxWorkers != nil {
		s.MaxWorkers = new(Count(*p.Limits.MaxWorkers))
	}
	groups := groupsByName(p.Groups)
	s.Nodes = convert(p.Nodes, func(n binpack.Node) Node { return fromNode(n, groups[n.Group]) })
	s.PlacementGroups = convert(p.PlacementGroups, func(g scheduling.PlacementGroup) PlacementGroup {
		return PlacementGroup{ID: g.ID, Strategy: g.Strategy, Bundles: convert(g.Bundles, fromDemand)}
	})
	s.CapacityConstraints = convert(p.CapacityConstraints, func(c binpack.CapacityConstraint) CapacityConstraint {
		return CapacityConstraint{Name: c.Name, Demands: convert(c.Demands, fromDemand)}
	})
	return s
}

func fromGroup(g binpack.Group) Group {
	if len(g.InstanceTypes) == 1 {
		g = describeOnlyType(g)
	}
	return Group{
		Name:          g.Name,
		Resources:     g.Resources,
		Labels:        g.Labels,
		MinReplicas:   Count(min(g.Min, g.Max)),
		MaxReplicas:   new(Count(g.Max)),
		HourlyPrice:   g.HourlyPrice,
		Priority:      g.Priority,
		Suspended:     g.Blocked == scheduling.ReasonSuspended,
		BackedOff:     g.Blocked == scheduling.ReasonBackedOff,
		FixedSize:     g.Fixed,
		Staying:       new(Count(g.Staying)),
		Departing:     Count(g.Departing),
		InstanceTypes: convert(g.InstanceTypes, fromInstanceType),
		Spread:        g.Spread,
	}
}

// describeOnlyType moves the resources and labels of a group's only instance type to the group, and gives it the first offering's price.
// Scripts that were written for groups without instance types then find those keys where they expect them.
func describeOnlyType(g binpack.Group) binpack.Group {
	only := g.InstanceTypes[0]
	labels := scheduling.Labels{}
	maps.Copy(labels, g.Labels)
	maps.Copy(labels, only.Labels)
	g.Resources, g.Labels, g.InstanceTypes = only.Resources, labels, []binpack.InstanceType{{Name: only.Name, Offerings: only.Offerings}}
	if !slices.ContainsFunc(only.Offerings, func(o binpack.Offering) bool { return o.HourlyPrice == nil }) {
		g.HourlyPrice, g.InstanceTypes[0].Offerings = only.Offerings[0].HourlyPrice, convert(only.Offerings, func(o binpack.Offering) binpack.Offering {
			if *o.HourlyPrice == *only.Offerings[0].HourlyPrice {
				o.HourlyPrice = nil
			}
			return o
		})
	}
	return g
}

func fromInstanceType(t binpack.InstanceType) InstanceType {
	return InstanceType{Name: t.Name, Resources: t.Resources, Labels: t.Labels, Offerings: convert(t.Offerings, func(o binpack.Offering) Offering {
		return Offering{
			Zone: o.Zone, Market: o.Market, HourlyPrice: o.HourlyPrice,
			Unavailable: o.Unavailable, Fallback: o.Fallback, Reclaimed: o.Reclaimed, Nodes: Count(o.Nodes),
		}
	})}
}

// fromNode leaves out what the node has from its group, which may be nil.
func fromNode(n binpack.Node, group *binpack.Group) Node {
	node := Node{
		ID: n.ID, Group: n.Group, Count: new(Count(n.Count)), PlacementGroups: n.PlacementGroups, Spare: n.Spare,
		Available: scheduling.Resources{}, HourlyPrice: n.HourlyPrice,
	}
	for name, amount := range n.Available {
		// Ray can report a negative amount while a blocked task takes its CPU back.
		if amount > 0 {
			node.Available[name] = amount
		}
	}
	if group == nil || len(group.InstanceTypes) > 0 || !maps.Equal(n.Total, group.Resources) {
		node.Total = scheduling.Resources{}
		maps.Copy(node.Total, n.Total)
	}
	if group == nil || len(group.InstanceTypes) > 0 || !maps.Equal(n.Labels, group.Labels) {
		node.Labels = scheduling.Labels{}
		maps.Copy(node.Labels, n.Labels)
	}
	return node
}

func fromDemand(d scheduling.Demand) Demand {
	demand := Demand{Resources: d.Resources, Count: new(Count(d.Count))}
	if selectors := convert(d.Selectors, fromSelector); len(selectors) > 0 {
		demand.Selector, demand.Fallbacks = selectors[0], selectors[1:]
	}
	return demand
}

func fromSelector(selector scheduling.Selector) Selector {
	text := Selector{}
	for _, constraint := range selector {
		text[constraint.Key] = append(text[constraint.Key], constraint.Expression())
	}
	return text
}

func groupsByName(groups []binpack.Group) map[string]*binpack.Group {
	byName := make(map[string]*binpack.Group, len(groups))
	for i := range groups {
		byName[groups[i].Name] = &groups[i]
	}
	return byName
}

func convert[From, To any](from []From, one func(From) To) []To {
	to := make([]To, len(from))
	for i := range from {
		to[i] = one(from[i])
	}
	return to
}
