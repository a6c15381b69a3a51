package provision

import (
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
)

// departureTimeout is how long a departing VM that has no work left is expected to take to leave the cloud's listing.
const departureTimeout = 90 * time.Second

// awaitDepartures keeps demand from launching a second-best node only because VMs that will soon be gone still count against a limit.
// It packs again without those VMs. What both plans launch is launched now, and the rest of the second plan is deferred.
func awaitDepartures(c *view.Cluster, removals view.Removals, current binpack.Problem, planned offeringCounts) (launch offeringCounts, deferred map[string]int) {
	if len(planned) == 0 {
		return planned, nil
	}
	soon := current
	soon.Groups, soon.InUse.Resources = slices.Clone(soon.Groups), maps.Clone(soon.InUse.Resources)
	for _, w := range c.Workers {
		removal, departing := removals[w.ID]
		if !departing || c.Now.Sub(removal.At) >= departureTimeout || w.InRay() && !w.Stopped && w.Utilization() > 0 {
			continue
		}
		if i := slices.IndexFunc(soon.Groups, func(g binpack.Group) bool { return g.Name == w.Group }); i >= 0 {
			soon.Groups[i].Departing--
		}
		soon.InUse.Add(-1, c.LimitedResources(w), c.Costs.Price(w))
	}
	if soon.InUse.Workers == current.InUse.Workers {
		return planned, nil
	}
	launch, deferred = offeringCounts{}, map[string]int{}
	for id, count := range binpack.PackForRay(soon).Offerings {
		if now := min(count, planned[id]); now > 0 {
			launch[id] = now
		}
		deferred[id.Group] += count - launch[id]
	}
	return launch, deferred
}
