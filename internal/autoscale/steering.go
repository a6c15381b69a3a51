package autoscale

import (
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// steer moves groups to the zone or market that unmet demand asks for, and packs again.
// The packer sees one placement of each group at a time, so demand for several takes a tick for each.
func (d *decider) steer(p *packing) {
	wanted := p.unmetPlacementSelectors()
	steered := false
	for i, offered := range p.problem.Groups {
		g := d.groups[offered.Name]
		if len(wanted) == 0 || p.plan.Launch[g.Name] > 0 {
			continue
		}
		open := d.openPlacements(g)
		better := slices.IndexFunc(open, func(placement fleet.Placement) bool {
			labels := g.labelsAt(placement)
			return slices.ContainsFunc(wanted, func(demand scheduling.Demand) bool {
				return offered.Resources.Covers(demand.Resources) && demand.Selectors[0].Matches(labels) && !demand.Selectors[0].Matches(offered.Labels)
			})
		})
		if better >= 0 {
			g.next, steered = open[better], true
			p.problem.Groups[i] = d.offer(g)
		}
	}
	if steered {
		p.offerImplicitResources()
		p.plan = binpack.Pack(p.problem)
	}
}

// unmetPlacementSelectors returns the unmet demand that names a zone or a market, once for each such selector.
func (p *packing) unmetPlacementSelectors() []scheduling.Demand {
	var unmet, wanted []scheduling.Demand
	for _, entry := range p.plan.Unmet {
		unmet = append(unmet, p.demandsOf(entry)...)
	}
	for _, demand := range unmet {
		for _, selector := range demand.Selectors {
			if slices.ContainsFunc(selector, namesPlacement) {
				wanted = append(wanted, scheduling.Demand{Resources: demand.Resources, Selectors: []scheduling.Selector{selector}})
			}
		}
	}
	return wanted
}

func namesPlacement(c scheduling.Constraint) bool {
	return c.Key == scheduling.LabelZone || c.Key == scheduling.LabelMarket
}

// demandsOf returns what an unmet entry asks for.
func (p *packing) demandsOf(entry binpack.Unmet) []scheduling.Demand {
	switch entry.Kind {
	case binpack.KindDemand:
		return p.problem.Demands[entry.Index : entry.Index+1]
	case binpack.KindPlacementGroup:
		return p.problem.PlacementGroups[entry.Index].Bundles
	case binpack.KindCapacityConstraint:
		return p.problem.CapacityConstraints[entry.Index].Demands
	default:
		return nil
	}
}
