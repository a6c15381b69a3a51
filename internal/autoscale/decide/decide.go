// Package decide is the autoscaler's decision. It does no I/O and reads no clock: Decide takes a Snapshot, and returns
// the next ledger and the actions that the ledger calls for. Package autoscale writes the one and carries out the others.
//
// Decide runs eight phases. Each is a function that changes none of its arguments, so its signature shows
// what it reads, and its result shows what it changes. They come in this order for these reasons:
//
//  1. stepJobs is first, because a finished job's clean-up suspends every group, and a new job ends that.
//  2. view.Build joins the specs, the VMs and Ray's nodes into the cluster that all later phases read.
//  3. settle takes in what has happened since the last tick: answered launches, finished removals and broken VMs.
//     Until it has run, a group's size would count VMs that will never work, and miss VMs that are on their way.
//  4. enforceSpecs removes the workers that the specs no longer allow. These removals do not depend on demand,
//     and they come before the packing so that it does not count on a node that is about to be drained.
//  5. scaleUp packs the demand onto the nodes that stay, and launches nodes for the rest.
//  6. scaleDown removes idle workers. It follows the packing, because only the packing knows which of them the demand needs.
//  7. disrupt.NextSteps turns the removals into drains and terminations, once every method has proposed its own.
//     disrupt.StopHead runs at the same point, because the head may stop only if this tick has left no launch and no action on a job.
//  8. status.Report is last, because it describes what the other phases have decided.
package decide

import (
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/disrupt"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/provision"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/status"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// Decide is pure: the same snapshot gives the same decision, and the snapshot is not changed.
func Decide(s Snapshot) Decision {
	stepped, logs := stepJobs(s)
	c := view.Build(view.Input{
		Now: s.Now, HeadVM: s.HeadVM, Specs: s.Specs, VMs: s.Listing.VMs, Ray: s.Ray,
		Ledger: s.Ledger, CleanUp: stepped.CleanUp, Holders: s.Holders, Lookups: s.Prices, Templates: s.State.templates,
	})
	settled := settle(c, s)
	enforced := enforceSpecs(c, enforceInput{
		removals: settled.removals, unlisted: settled.launches.Unlisted, backoffs: settled.backoffs,
		replacing: settled.replacing, aboveLimitSince: s.State.aboveLimitSince,
	})

	idle := disrupt.FindIdle(c, enforced.removals, settled.drainRefusedAt, logs)
	up := scaleUp(c, s.Ledger.Lease, s.Ledger.Revision, enforced.rolls, provision.PackInput{
		Launches: settled.launches, Backoffs: settled.backoffs, Removals: enforced.removals, Targets: enforced.targets,
		Spare: idle.TimedOut, State: s.State.packing,
	})
	down := scaleDown(c, scaleDownInput{removals: enforced.removals, targets: up.targets, unlisted: up.launches.Unlisted, idle: idle, plan: up.plan})

	unanswered := up.launches.Unanswered()
	steps := disrupt.NextSteps(c, disrupt.StepsInput{Removals: down.removals, Unanswered: unanswered, Logs: logs, OverdueSince: s.State.overdueSince})
	head := disrupt.StopHead(c, disrupt.HeadInput{
		Stopping: s.Ledger.Stopping, AnnouncedAt: s.State.stopAnnouncedAt, SpecsReadAt: s.SpecsReadAt, Jobs: s.Jobs,
		HasLaunches: len(up.launches.Open) > 0, HasJobActions: len(stepped.Actions) > 0,
	})

	report := status.Report(c, status.Input{
		Plan: up.plan, Unlisted: up.launches.Unlisted, Backoffs: settled.backoffs, Removals: steps.Removals, Rolls: enforced.rolls,
		Head: head, Jobs: stepped.Records, PriceFailure: s.Prices.Failure,
	})

	ledger := s.Ledger
	ledger.Jobs, ledger.CleanUp = stepped.Records, stepped.CleanUp
	ledger.Measured, ledger.MeasuredAt, ledger.SuspendedSince = c.Measurements.Least, c.Measurements.Since, c.SuspendedSince
	ledger.Groups = groupRecords(c, s.Ledger.Groups, settled.backoffs, down.targets)
	ledger.UnavailableOfferings, ledger.Reclaimed, ledger.KeptLogs = settled.backoffs.Offerings, settled.backoffs.Reclaimed, settled.keptLogs
	ledger.Launches, ledger.Removals, ledger.Stopping = up.launches.Open, steps.Removals, head.Stopping
	return Decision{
		Ledger: c.RecordCosts(ledger),
		State: TickState{
			templates: c.Templates,
			workers:   settled.workers, packing: up.plan.State, bootingSince: settled.bootingSince, drainRefusedAt: settled.drainRefusedAt,
			overdueSince: steps.OverdueSince, aboveLimitSince: enforced.aboveLimitSince, stopAnnouncedAt: head.AnnouncedAt,
		},
		Actions: Actions{Launches: unanswered, Drains: steps.Drains, Terminations: steps.Terminations, Jobs: stepped.Actions, StaleLogs: settled.staleLogs},
		Events:  slices.Concat(stepped.Events, settled.events, enforced.events, up.events, down.events, steps.Events, head.Events),
		Report:  report, Problem: up.plan.Problem, Capacity: status.Capacity(c), PriceQueries: c.PriceQueries(),
	}
}

// groupRecords returns what the ledger keeps of each group.
// The record of a group without a spec stays while the group has VMs, or while any spec is unreadable.
func groupRecords(c *view.Cluster, earlier map[string]fleet.GroupRecord, backoffs provision.Backoffs, targets view.Targets) map[string]fleet.GroupRecord {
	records := fleet.Merge(earlier)
	if len(c.Specs.Unreadable) == 0 {
		sizes := view.CountByGroup(c.Workers)
		maps.DeleteFunc(records, func(name string, _ fleet.GroupRecord) bool { return sizes[name] == 0 })
	}
	for _, g := range c.Groups {
		record, target := g.Record, targets[g.Name]
		record.Target, record.TargetUntil, record.TargetKind, record.InitialSizeUsed = target.Size, target.Until, target.Kind, target.InitialSizeUsed
		record.Backoff = backoffs.Groups[g.Name]
		records[g.Name] = record
	}
	return records
}
