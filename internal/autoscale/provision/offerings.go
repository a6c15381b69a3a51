package provision

import (
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// An offering is an instance type in a zone and a market. A group has one instance type, so each of its placements is an offering.

// offeringKeys returns the ledger's two keys for an offering: that of its market in every zone, which a quota applies to, and that of its own zone.
func offeringKeys(template fleet.Template, placement fleet.Placement) (market, zone string) {
	market = template.InstanceType + " " + string(placement.Market)
	if template.GPUs != nil {
		market += " " + template.GPUs.Type
	}
	return market, strings.TrimSpace(market + " " + placement.Zone.Name + " " + placement.Zone.Subnet)
}

// unavailable returns a copy of the back-off that applies to a placement now, or nil.
func (b Backoffs) unavailable(now time.Time, g *view.Group, placement fleet.Placement) *fleet.Backoff {
	market, zone := offeringKeys(g.Template, placement)
	for _, key := range []string{market, zone} {
		if backoff := b.Offerings[key]; now.Before(backoff.RetryAt) {
			return &backoff
		}
	}
	return nil
}

func (b Backoffs) availablePlacements(now time.Time, g *view.Group) []fleet.Placement {
	return slices.DeleteFunc(slices.Clone(g.Placements), func(placement fleet.Placement) bool { return b.unavailable(now, g, placement) != nil })
}

// defaultOfferings gives each group its best available placement, or its best of all if none is available.
func defaultOfferings(c *view.Cluster, backoffs Backoffs) map[string]fleet.Placement {
	chosen := make(map[string]fleet.Placement, len(c.Groups))
	for _, g := range c.Groups {
		if choices := append(backoffs.availablePlacements(c.Now, g), g.Placements...); len(choices) > 0 {
			chosen[g.Name] = choices[0]
		}
	}
	return chosen
}

// selectOfferings returns, by group, another zone or market that unmet demand asks for.
// The packer sees one placement of each group at a time, so demand for several takes a tick for each.
func selectOfferings(c *view.Cluster, backoffs Backoffs, p *problem, plan binpack.Plan) map[string]fleet.Placement {
	wanted := unmetPlacementSelectors(p, plan)
	if len(wanted) == 0 {
		return nil
	}
	selected := map[string]fleet.Placement{}
	for _, offered := range p.Groups {
		g := c.Group(offered.Name)
		if plan.Launch[g.Name] > 0 {
			continue
		}
		available := backoffs.availablePlacements(c.Now, g)
		better := slices.IndexFunc(available, func(placement fleet.Placement) bool {
			labels := g.LabelsAt(placement)
			return slices.ContainsFunc(wanted, func(demand scheduling.Demand) bool {
				return offered.Resources.Covers(demand.Resources) && demand.Selectors[0].Matches(labels) && !demand.Selectors[0].Matches(offered.Labels)
			})
		})
		if better >= 0 {
			selected[g.Name] = available[better]
		}
	}
	return selected
}

// unmetPlacementSelectors returns the unmet demand that names a zone or a market, once for each such selector.
func unmetPlacementSelectors(p *problem, plan binpack.Plan) (wanted []scheduling.Demand) {
	for _, unmet := range plan.Unmet {
		for _, demand := range p.demandsOf(unmet) {
			for _, selector := range demand.Selectors {
				if slices.ContainsFunc(selector, namesPlacement) {
					wanted = append(wanted, scheduling.Demand{Resources: demand.Resources, Selectors: []scheduling.Selector{selector}})
				}
			}
		}
	}
	return wanted
}

func namesPlacement(c scheduling.Constraint) bool {
	return c.Key == scheduling.LabelZone || c.Key == scheduling.LabelMarket
}
