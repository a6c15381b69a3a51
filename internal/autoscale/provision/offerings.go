package provision

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// An offering is an instance type in a zone on a market. A zone with several subnets has several placements, which the packer sees as one offering.

// maxSpotQuotaRefusals is how many of a spot_first group's instance types a spot quota may refuse before the group stops trying the others.
// One quota covers many types, and to try hundreds of them would delay the fall-back to on-demand by minutes.
const maxSpotQuotaRefusals = 3

// offeringCounts has a number of nodes for each offering.
type offeringCounts = map[binpack.OfferingID]int

func sortedOfferings(counts offeringCounts) []binpack.OfferingID {
	return slices.SortedFunc(maps.Keys(counts), binpack.OfferingID.Compare)
}

func offeringID(group string, template fleet.Template, placement fleet.Placement) binpack.OfferingID {
	return binpack.OfferingID{Group: group, InstanceType: template.InstanceType, Zone: placement.Zone.Name, Market: placement.Market.Label()}
}

func placementOf(vm cloud.VM) fleet.Placement {
	return fleet.Placement{Zone: fleet.Zone{Name: vm.Zone}, Market: vm.Market}
}

// typeNamed returns one of the instance types that the group may launch.
func typeNamed(g *view.Group, name string) *view.InstanceType {
	return g.InstanceTypes[slices.IndexFunc(g.InstanceTypes, func(t *view.InstanceType) bool { return t.Template.InstanceType == name })]
}

// offeringKeys returns the ledger's two keys for an offering: that of its market in every zone, which a quota applies to, and that of its own zone.
func offeringKeys(template fleet.Template, placement fleet.Placement) (market, zone string) {
	market = template.InstanceType + " " + string(placement.Market)
	if template.GPUs != nil {
		market += " " + template.GPUs.Type
	}
	return market, strings.TrimSpace(market + " " + placement.Zone.Name + " " + placement.Zone.Subnet)
}

func failedTypeKey(group string, template fleet.Template) string {
	return template.InstanceType + " failed in group " + group
}

func (b Backoffs) inForce(now time.Time, key string) bool {
	return now.Before(b.Offerings[key].RetryAt)
}

// unavailable returns a copy of the refusal that applies to a placement now, or nil.
func (b Backoffs) unavailable(now time.Time, t *view.InstanceType, placement fleet.Placement) *fleet.Backoff {
	if len(b.Offerings) == 0 {
		return nil
	}
	market, zone := offeringKeys(t.Template, placement)
	for _, key := range []string{market, zone} {
		if b.inForce(now, key) {
			return new(b.Offerings[key])
		}
	}
	return nil
}

// spotIsOverQuota reports whether a spot_first group should no longer try spot.
func (b Backoffs) spotIsOverQuota(now time.Time, g *view.Group) bool {
	refused := 0
	for _, t := range g.InstanceTypes {
		if market, _ := offeringKeys(t.Template, fleet.Placement{Market: fleet.Spot}); t.Template.Market == fleet.SpotFirst && b.inForce(now, market) {
			refused++
		}
	}
	return refused >= maxSpotQuotaRefusals
}

// offerTypes describes a group's instance types and their offerings to the packer.
func (p *problem) offerTypes(c *view.Cluster, in PackInput, g *view.Group) []binpack.InstanceType {
	b, nodes := in.Backoffs, countNodes(c, in, g)
	// A failed type is avoided until its failure is forgotten. Its back-off alone would end while the next type is still booting.
	hasFailed := func(t *view.InstanceType) bool {
		_, failed := b.Offerings[failedTypeKey(g.Name, t.Template)]
		return failed
	}
	// If every type has failed, the cause is not the type, and the group's own back-off is enough.
	avoidFailed := slices.ContainsFunc(g.InstanceTypes, func(t *view.InstanceType) bool { return !hasFailed(t) })
	avoidSpot := b.spotIsOverQuota(c.Now, g)

	types := make([]binpack.InstanceType, len(g.InstanceTypes))
	for i, t := range g.InstanceTypes {
		offerings, failed := make([]binpack.Offering, 0, len(t.Placements)), avoidFailed && hasFailed(t)
		for _, placement := range t.Placements {
			id, isSpot := offeringID(g.Name, t.Template, placement), placement.Market == fleet.Spot
			unavailable := failed || isSpot && avoidSpot || b.unavailable(c.Now, t, placement) != nil
			if j := slices.IndexFunc(offerings, func(o binpack.Offering) bool { return o.Zone == id.Zone && o.Market == id.Market }); j >= 0 {
				offerings[j].Unavailable = offerings[j].Unavailable && unavailable
				continue
			}
			offerings = append(offerings, binpack.Offering{
				Zone: id.Zone, Market: id.Market, HourlyPrice: t.Price(placement), Unavailable: unavailable, Nodes: nodes[id],
				Fallback: !isSpot && t.Template.Market == fleet.SpotFirst, Reclaimed: isSpot && b.wasReclaimed(t.Template, id.Zone),
			})
		}
		types[i] = binpack.InstanceType{Name: t.Template.InstanceType, Resources: p.newNodes[t], Labels: t.Template.Shape.Labels, Offerings: offerings}
	}
	return types
}

// countNodes counts a group's staying VMs, whether or not they are listed.
func countNodes(c *view.Cluster, in PackInput, g *view.Group) offeringCounts {
	nodes := offeringCounts{}
	for _, w := range g.Workers {
		if t := g.TypeByHash(w.LaunchHash); t != nil && !in.Removals.Has(w) {
			nodes[offeringID(g.Name, t.Template, placementOf(w.VM))]++
		}
	}
	for _, launch := range in.Launches.Open {
		if launch.Group == g.Name && !launch.Abandoned {
			nodes[offeringID(g.Name, launch.Template, launch.Placement)] += countUnlisted(c, launch)
		}
	}
	return nodes
}

// ScaleUpsFor turns the launches of a plan for the cluster into scale-ups. Each uses the first subnet of its zone that the cloud has not refused.
func ScaleUpsFor(c *view.Cluster, backoffs Backoffs, launches map[binpack.OfferingID]int, reason func(binpack.OfferingID) string) (scaleUps []ScaleUp) {
	for _, id := range sortedOfferings(launches) {
		g := c.Group(id.Group)
		t := typeNamed(g, id.InstanceType)
		i := slices.IndexFunc(t.Placements, func(placement fleet.Placement) bool {
			return offeringID(g.Name, t.Template, placement) == id && backoffs.unavailable(c.Now, t, placement) == nil
		})
		if i >= 0 && launches[id] > 0 {
			scaleUps = append(scaleUps, ScaleUp{Group: g, Type: t, Placement: t.Placements[i], Count: launches[id], Reason: reason(id)})
		}
	}
	return scaleUps
}
