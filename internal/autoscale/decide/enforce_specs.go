package decide

import (
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/disrupt"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

type enforceResult struct {
	removals        view.Removals
	aboveLimitSince time.Time
	events          []fleet.Event
}

// enforceSpecs removes the workers that the specs no longer allow, and that get no replacement.
//
// Each method sees the removals of those before it. A suspension is first, because it takes whole groups and has its own deadline.
// The groups' maximums come before the cluster's limits, which those removals may already satisfy.
func enforceSpecs(c *view.Cluster, removals view.Removals, aboveLimitSince time.Time) enforceResult {
	removals = disrupt.UpdateDeadlines(c, removals)

	suspended := disrupt.Suspend(c, removals)
	removals = disrupt.Record(removals, suspended)

	aboveMaximum := disrupt.ShrinkGroups(c, removals)
	removals = disrupt.Record(removals, aboveMaximum)

	aboveLimit, aboveLimitSince := disrupt.ShrinkCluster(c, removals, aboveLimitSince)
	return enforceResult{
		removals: disrupt.Record(removals, aboveLimit), aboveLimitSince: aboveLimitSince, events: disrupt.Events(suspended, aboveMaximum, aboveLimit),
	}
}
