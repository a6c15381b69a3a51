package decide

import (
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/disrupt"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/provision"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/status"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// settleResult is the launches and removals that are still open, and what has been learned from the others.
type settleResult struct {
	launches provision.Launches
	backoffs provision.Backoffs
	removals view.Removals
	// replacing counts, by group, the busy workers that need a replacement at once.
	replacing           map[string]int
	keptLogs, staleLogs []string
	events              []fleet.Event

	// These go to the next tick's state.
	workers                      status.SeenWorkers
	bootingSince, drainRefusedAt map[string]time.Time
}

// settle compares the last tick's ledger and state with the cluster and the answers of this one.
//
// A join ends a back-off before this tick's failures are counted, so that those start a new one.
// Finished removals are dropped before broken VMs are looked for, because a VM whose drain Ray has refused may have broken since.
func settle(c *view.Cluster, s Snapshot, failedHeads []string) settleResult {
	membership := status.TrackWorkers(c, s.State.workers, s.Ledger.Removals)
	launches := provision.SettleLaunches(c, provision.SettleInput{
		Launches: s.Ledger.Launches, Answers: s.Answers.Launches, ListedAt: s.Listing.At, ListingDelay: s.ListingDelay,
		Backoffs: provision.LoadBackoffs(c, s.Ledger.UnavailableOfferings, membership.NewlyJoined),
	})
	removals := disrupt.SettleRemovals(c, disrupt.SettleInput{
		Removals: s.Ledger.Removals, RefusedDrains: s.Answers.RefusedDrains, RefusedAt: s.State.drainRefusedAt, KeptLogs: s.Ledger.KeptLogs,
	})
	// No VM could join while Ray was down. The ledger may not show the restart, because a write that seemed to fail may have recorded the new session.
	if s.State.session != s.Ray.Session {
		s.State.bootingSince = nil
	}
	broken := disrupt.RemoveBroken(c, removals.Removals, s.Ledger.Disruptions, s.State.bootingSince)
	keptLogs, oldLogs := disrupt.KeepLogs(s.Ledger.KeptLogs, slices.Concat(failedHeads, broken.Failed))

	backoffs, events := launches.Backoffs, slices.Concat(launches.Events, membership.Events, removals.Events)
	lost := membership.Lost
	for _, command := range broken.Commands {
		events = append(events, command.Event())
		if command.FailedBoot {
			var failures []fleet.Event
			backoffs, failures = backoffs.AfterFailedBoot(c, command.Worker, command.Removal.Reason)
			events = append(events, failures...)
		} else if command.EndedByOthers() {
			lost = append(lost, command.Worker.VM)
		}
	}
	return settleResult{
		launches: launches.Launches, backoffs: backoffs.WithReclaimed(c, s.Ledger.Reclaimed, lost).WithoutExpired(c.Now),
		removals: disrupt.Record(removals.Removals, broken.Commands), replacing: broken.Replacing,
		keptLogs: keptLogs, staleLogs: slices.Concat(removals.StaleLogs, oldLogs), events: events,
		workers: membership.Seen, bootingSince: broken.BootingSince, drainRefusedAt: removals.RefusedAt,
	}
}
