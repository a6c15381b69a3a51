package provision

import (
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// bootingLaunch is a launch with a VM that has not joined Ray.
type bootingLaunch struct {
	at        time.Time
	resources scheduling.Resources
	// fits has the indexes of the pending demands of which a VM can hold a task, in ascending order.
	fits []int
}

// JoinHolds returns the launches whose VMs should let others join Ray first, in the order of binpack.CompareJoinOrder.
// A VM is held only if it could take the wrong tasks: several shapes fit it, and one of them also fits a smaller VM that was not launched much later.
func JoinHolds(c *view.Cluster, launches Launches, removals view.Removals, plan Plan) (holds fleet.JoinHolds) {
	demands := servedDemands(plan)
	if len(demands) < 2 {
		return holds
	}
	booting := bootingLaunches(c, launches, removals, demands)
	for _, token := range slices.Sorted(maps.Keys(booting)) {
		for _, other := range booting {
			if booting[token].waitsFor(other) {
				holds.LaunchTokens = append(holds.LaunchTokens, token)
				break
			}
		}
	}
	return holds
}

func (b bootingLaunch) waitsFor(other bootingLaunch) bool {
	fitsOther := func(demand int) bool {
		_, found := slices.BinarySearch(other.fits, demand)
		return found
	}
	return len(b.fits) > 1 && other.at.Sub(b.at) < fleet.MaxJoinHold &&
		binpack.CompareJoinOrder(other.resources, b.resources) < 0 && slices.ContainsFunc(b.fits, fitsOther)
}

// servedDemands leaves out the shapes of which some tasks are unmet. Those fill every node that they fit, in any order.
func servedDemands(plan Plan) []scheduling.Demand {
	unmet := map[string]bool{}
	for _, entry := range plan.Unmet {
		unmet[entry.Demand] = true
	}
	return slices.DeleteFunc(slices.Clone(plan.Problem.Demands), func(d scheduling.Demand) bool { return len(unmet) > 0 && unmet[d.Shape()] })
}

// bootingLaunches is keyed by launch token.
func bootingLaunches(c *view.Cluster, launches Launches, removals view.Removals, demands []scheduling.Demand) map[string]bootingLaunch {
	booting, implicit := map[string]bootingLaunch{}, scheduling.ImplicitNamesOf(demands)
	add := func(token, group, hash string, placement fleet.Placement, at time.Time) {
		g := c.Group(group)
		if _, known := booting[token]; known || g == nil {
			return
		}
		t := g.TypeByHash(hash)
		if t == nil {
			return
		}
		launch, room, labels := bootingLaunch{at: at, resources: t.Expected}, t.Expected.WithImplicit(implicit), t.LabelsAt(placement)
		matches := func(selector scheduling.Selector) bool { return selector.Matches(labels) }
		for i, d := range demands {
			if room.Covers(d.Resources) && (len(d.Selectors) == 0 || slices.ContainsFunc(d.Selectors, matches)) {
				launch.fits = append(launch.fits, i)
			}
		}
		booting[token] = launch
	}
	for _, launch := range launches.Open {
		if !launch.Abandoned && countUnlisted(c, launch) > 0 {
			add(launch.Token, launch.Group, launch.Template.Hash(), launch.Placement, launch.At)
		}
	}
	for _, w := range c.Workers {
		if w.Node == nil && !removals.Has(w) {
			add(w.LaunchToken, w.Group, w.LaunchHash, fleet.Placement{Zone: fleet.Zone{Name: w.Zone}, Market: w.Market}, w.LaunchedAt)
		}
	}
	return booting
}
