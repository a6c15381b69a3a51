// Package decide is the autoscaler's decision. It does no I/O and reads no clock: Decide takes a Snapshot, and returns
// the next ledger and the actions that the ledger calls for. Package autoscale writes the one and carries out the others.
//
// Decide runs ten phases. Each is a function that changes none of its arguments, so its signature shows
// what it reads, and its result shows what it changes. They come in this order for these reasons:
//
//  1. stepJobs is first, because a finished job's clean-up suspends every group, and a new job ends that.
//  2. view.Build joins the specs, the VMs and Ray's nodes into the cluster that all later phases read.
//  3. settle takes in what has happened since the last tick: answered launches, finished removals and broken VMs.
//     Until it has run, a group's size would count VMs that will never work, and miss VMs that are on their way.
//     stepHeads runs at the same point. It keeps the standby head, which no later phase counts as a worker.
//  4. enforceSpecs removes the workers that the specs no longer allow. These removals do not depend on demand,
//     and they come before the packing so that it does not count on a node that is about to be drained.
//  5. replace advances the disruptions, and starts those of the drain command, rebalances and rolls. Their drains and
//     launches also come before the packing.
//  6. scaleUp packs the demand onto the nodes that stay, and launches nodes for the rest.
//     stepServices runs right after it, because a service that is deploying needs to know whether its replicas will get nodes.
//  7. scaleDown removes idle workers. It follows the packing, because only the packing knows which of them the demand needs.
//  8. disrupt.Consolidate looks for cheaper places for the actors. It follows both, so that demand gets the room under the limits first.
//  9. disrupt.NextSteps turns the removals into drains and terminations, once every method has proposed its own.
//     stepBalancers runs just before it, because a VM is not terminated while a load balancer may send it requests.
//     disrupt.StopHead runs at the same point, because the head may stop only if this tick has left no launch and no action on a job.
//
// 10. status.Report is last, because it describes what the other phases have decided.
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
	s, headLaunches := splitLaunches(allowForRecovery(s))
	stepped, logs := stepJobs(s)
	c := view.Build(view.Input{
		Now: s.Now, HeadVM: s.HeadVM, Specs: s.Specs, VMs: s.Listing.VMs, Ray: s.Ray,
		Ledger: s.Ledger, CleanUp: stepped.CleanUp, Work: s.Work, Lookups: s.Prices, Templates: s.State.templates,
		ServeMovesReplicas: s.serveMovesReplicas(), ServeIsChanging: s.serveIsChanging(),
	})
	heads := stepHeads(c, s, headLaunches)
	settled := settle(c, s, heads.Failed)
	enforced := enforceSpecs(c, settled.removals, s.State.aboveLimitSince)
	replaced := replace(c, s, settled, enforced.removals)
	pending, packing := replaced.pending, replaced.pending.Pack

	idle := disrupt.FindIdle(c, packing.Removals, pending.Disruptions, settled.drainRefusedAt, logs)
	packing.Spare, packing.State = idle.TimedOut, s.State.packing
	up := scaleUp(c, s.Ledger.Lease, s.Ledger.Revision, replaced.rolls, packing)
	served := stepServices(c, s, up)
	down := scaleDown(c, scaleDownInput{
		removals: packing.Removals, open: pending.Disruptions, targets: up.targets, unlisted: up.launches.Unlisted, idle: idle, plan: up.plan,
	})

	pending.Pack.Launches, pending.Pack.Removals, pending.Pack.Targets, pending.Events = up.launches, down.removals, down.targets, nil
	saved := disrupt.Consolidate(c, pending, disrupt.ConsolidateInput{
		Survey: s.State.survey, Idle: idle, Last: s.Ledger.LastConsolidation, Ended: replaced.consolidated,
	})
	launches, disruptions := saved.Pending.Pack.Launches, saved.Pending.Disruptions

	unanswered := launches.Unanswered()
	balanced, served, heads := stepBalancers(c, s, down.removals, served, heads)
	steps := disrupt.NextSteps(c, disrupt.StepsInput{
		Removals: down.removals, Unanswered: unanswered, Logs: logs, OverdueSince: s.State.overdueSince, GetsRequests: balanced.Held,
	})
	head := disrupt.StopHead(c, disrupt.HeadInput{
		Stopping: s.Ledger.Stopping, AnnouncedAt: s.State.stopAnnouncedAt, SpecsReadAt: s.SpecsReadAt, Jobs: s.Jobs,
		HasLaunches: len(launches.Open) > 0, HasHeadLaunches: len(heads.Launches.Open) > 0, HasJobActions: stepped.NeedsHead(),
		GetsRequests: balanced.Held[s.HeadVM],
	})

	report := status.Report(c, status.Input{
		Plan: up.plan, Unlisted: launches.Unlisted, Backoffs: settled.backoffs, Removals: steps.Removals, Rolls: replaced.rolls,
		Disruptions: disruptions, Survey: saved.Survey, Head: head, Jobs: stepped.Records, RunSeries: stepped.Series, PriceFailure: s.Prices.Failure,
	})

	report.Standby, report.Serve, report.FailedOverAt = heads.Report, served.Report, s.HeadRecord.LastFailover().At
	report.Problems = slices.Concat(report.Problems, stepped.Problems, served.Problems, balanced.Problems)
	report.Warnings = slices.Concat(report.Warnings, served.Warnings, balanced.Warnings)

	ledger := s.Ledger
	ledger.Session, ledger.Rejoining = s.Ray.Session, c.Rejoining()
	ledger.Jobs, ledger.RunSeries, ledger.CleanUp = stepped.Records, stepped.Series, stepped.CleanUp
	ledger.Services, ledger.Balancing = served.Records, balanced.Balancing
	ledger.Measured, ledger.MeasuredAt, ledger.SuspendedSince = c.Measurements.Least, c.Measurements.Since, c.SuspendedSince
	ledger.Groups = groupRecords(c, s.Ledger.Groups, settled.backoffs, down.targets)
	ledger.UnavailableOfferings, ledger.Reclaimed, ledger.KeptLogs = settled.backoffs.Offerings, settled.backoffs.Reclaimed, settled.keptLogs
	ledger.Launches, ledger.Removals, ledger.Stopping = launches.Open, steps.Removals, head.Stopping
	ledger.Disruptions, ledger.LastConsolidation, ledger.Rebalanced = disruptions, saved.Last, replaced.rebalanced
	ledger = c.RecordCosts(ledger)
	ledger.Launches, ledger.OtherHeads = slices.Concat(ledger.Launches, heads.Launches.Open), heads.Heads
	return Decision{
		Ledger: ledger,
		State: TickState{
			templates: c.Templates, survey: saved.Survey, session: s.Ray.Session,
			workers: settled.workers, packing: up.plan.State, bootingSince: settled.bootingSince, drainRefusedAt: settled.drainRefusedAt,
			overdueSince: steps.OverdueSince, aboveLimitSince: enforced.aboveLimitSince, stopAnnouncedAt: head.AnnouncedAt,
			standbyOutOfSyncSince: heads.OutOfSyncSince, serveAnsweredAt: served.AnsweredAt, submissionsExpiredSince: stepped.ExpiredSince,
		},
		Actions: Actions{
			Launches: slices.Concat(unanswered, heads.Launches.Unanswered()), Drains: steps.Drains, Restarts: steps.Restarts,
			Terminations: slices.Concat(steps.Terminations, heads.Terminations), Retirements: heads.Retirements, HandOverTo: heads.HandOverTo,
			Jobs: stepped.Actions, Services: served.Actions, StaleLogs: slices.Concat(settled.staleLogs, withoutKept(heads.Gone, settled.keptLogs)),
			Register: balanced.Register, Deregister: balanced.Deregister,
		},
		Events: slices.Concat(stepped.Events, heads.Events, settled.events, enforced.events, replaced.pending.Events, up.events, down.events,
			served.Events, saved.Pending.Events, balanced.Events, steps.Events, head.Events),
		Report: report, Problem: up.plan.Problem, Capacity: status.Capacity(c), PriceQueries: c.PriceQueries(),
		JoinHolds: provision.JoinHolds(c, up.launches, steps.Removals, up.plan),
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
