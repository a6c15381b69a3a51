package decide

import (
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/disrupt"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/provision"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

type enforceInput struct {
	removals        view.Removals
	unlisted        view.Unlisted
	backoffs        provision.Backoffs
	replacing       map[string]int
	aboveLimitSince time.Time
}

type enforceResult struct {
	removals        view.Removals
	targets         view.Targets
	rolls           view.Rolls
	aboveLimitSince time.Time
	events          []fleet.Event
}

// enforceSpecs removes the workers that the specs no longer allow, and sets the sizes that groups must return to.
//
// Each method sees the removals of those before it. A suspension is first, because it takes whole groups and has its own deadline.
// The groups' maximums come before the cluster's limits, which those removals may already satisfy.
// A roll is last, so that it replaces no node that is being removed anyway. It needs the targets, to count the replacements that are still missing.
func enforceSpecs(c *view.Cluster, in enforceInput) enforceResult {
	removals := disrupt.UpdateDeadlines(c, in.removals)

	suspended := disrupt.Suspend(c, removals)
	removals = disrupt.Record(removals, suspended)

	aboveMaximum := disrupt.ShrinkGroups(c, removals)
	removals = disrupt.Record(removals, aboveMaximum)

	aboveLimit, aboveLimitSince := disrupt.ShrinkCluster(c, removals, in.aboveLimitSince)
	removals = disrupt.Record(removals, aboveLimit)

	failing := map[string]bool{}
	for _, g := range c.Groups {
		if in.backoffs.Of(c.Now, g) != nil {
			failing[g.Name] = true
		}
	}
	targets := provision.UpdateTargets(c, removals, in.unlisted, in.replacing)
	rolled := disrupt.Roll(c, disrupt.RollInput{Removals: removals, Unlisted: in.unlisted, Targets: targets, Failing: failing})

	return enforceResult{
		removals: disrupt.Record(removals, rolled.Commands), targets: rolled.Targets, rolls: rolled.Rolls, aboveLimitSince: aboveLimitSince,
		events: disrupt.Events(suspended, aboveMaximum, aboveLimit, rolled.Commands),
	}
}
