package decide

import (
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/disrupt"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/provision"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

type scaleUpResult struct {
	plan     provision.Plan
	launches provision.Launches
	targets  view.Targets
	events   []fleet.Event
}

// scaleUp launches nodes for the minimums, the targets and the demand. The lease and the ledger's revision go into the launches' tokens.
func scaleUp(c *view.Cluster, lease fleet.Lease, revision int64, rolls view.Rolls, in provision.PackInput) scaleUpResult {
	plan := provision.Pack(c, in)
	launches, events := provision.AddLaunches(c, in.Launches, plan.ScaleUps, lease.Holder, revision)
	return scaleUpResult{
		plan: plan, launches: launches, targets: provision.DropBlockedTargets(in.Targets, plan.Shortfalls, rolls),
		events: slices.Concat(plan.Events, events),
	}
}

type scaleDownInput struct {
	removals view.Removals
	targets  view.Targets
	unlisted view.Unlisted
	open     disrupt.Disruptions
	idle     disrupt.IdleWorkers
	plan     provision.Plan
}

type scaleDownResult struct {
	removals view.Removals
	targets  view.Targets
	events   []fleet.Event
}

// scaleDown removes idle workers. Those that have timed out are first, because they may free all the room that other groups' minimums need.
func scaleDown(c *view.Cluster, in scaleDownInput) scaleDownResult {
	timedOut, targets := disrupt.RemoveIdle(c, in.removals, in.open, in.targets, in.plan.Unneeded)
	removals := disrupt.Record(in.removals, timedOut)

	missing := 0
	for name, shortfall := range in.plan.Shortfalls {
		if g := c.Group(name); shortfall.Reason == scheduling.ReasonMaxWorkers {
			missing += max(g.Minimum()-g.Size(removals, in.unlisted), 0)
		}
	}
	early := disrupt.MakeRoom(c, removals, in.open, in.idle, missing)
	return scaleDownResult{removals: disrupt.Record(removals, early), targets: targets, events: disrupt.Events(timedOut, early)}
}
