package autoscale

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

const (
	// A VM whose group has no spec, and so no boot_timeout, gets this long.
	orphanBootTimeout = time.Hour
	// After a refused drain, Ray's report that the node is idle is out of date for about a second.
	refusalPause = 5 * time.Second
	// An idle node that has accepted its drain has no work to wait for.
	idleExitTimeout = time.Minute
	keptLogs        = 20
)

func (d *decider) remove(w *worker, removal fleet.Removal) {
	removal.At = d.Now
	d.out.Ledger.Removals[w.ID] = removal
	what := "terminating"
	if d.mayDrain(w, removal) {
		what = "draining"
	}
	d.note(fleet.Event{What: what, Group: w.Group, Node: w.ID, Reason: removal.Reason})
}

// mayDrain reports whether a departing worker can have work, and time to finish it.
func (d *decider) mayDrain(w *worker, removal fleet.Removal) bool {
	return w.inRay() && !w.Stopped && (removal.Deadline.IsZero() || d.Now.Before(removal.Deadline))
}

// settleRemovals forgets the removals that are done or were refused.
func (d *decider) settleRemovals() {
	d.out.Memory.refusedAt = map[string]time.Time{}
	open := map[string]fleet.Removal{}
	for _, w := range d.workers {
		if at := d.Memory.refusedAt[w.ID]; d.Now.Sub(at) < refusalPause {
			d.out.Memory.refusedAt[w.ID] = at
		}
		removal, found := d.out.Ledger.Removals[w.ID]
		switch {
		case !found:
			continue
		case removal.IfIdle && w.is(raystate.Draining):
			removal.IfIdle, removal.Deadline = false, d.Now.Add(idleExitTimeout)
		case removal.IfIdle && slices.Contains(d.Answers.RefusedDrains, w.ID):
			d.out.Memory.refusedAt[w.ID] = d.Now
			d.note(fleet.Event{What: "keeping", Group: w.Group, Node: w.ID, Reason: "Ray has work on it after all"})
			continue
		}
		open[w.ID] = removal
	}
	// A VM writes its log once more as it shuts down, so the log is deleted only when the VM is gone.
	for _, id := range slices.Sorted(maps.Keys(d.out.Ledger.Removals)) {
		if _, pending := open[id]; !pending && d.out.Memory.refusedAt[id].IsZero() && !slices.Contains(d.out.Ledger.KeptLogs, id) {
			d.out.Actions.StaleLogs = append(d.out.Actions.StaleLogs, id)
		}
	}
	d.out.Ledger.Removals = open
}

// removeBroken removes the VMs that will never take work again or belong to nothing, whatever their group's spec says.
func (d *decider) removeBroken() {
	d.out.Memory.unjoinedSince = map[string]time.Time{}
	for _, w := range d.staying(d.workers) {
		switch {
		case w.Epoch < d.Ledger.Lease.Epoch:
			d.remove(w, fleet.Removal{Reason: "it belongs to an earlier head", Deadline: d.Now})
		case w.Stopped && w.node == nil && w.StopReason.Kind != "":
			d.failStart(w)
		case w.Stopped && w.node == nil:
			d.failBoot(w, w.StopReason.Explain("it stopped before it joined Ray"))
		case w.Stopped:
			d.removeFailed(w, w.StopReason.Explain("it stopped"))
		case w.is(raystate.Dead):
			d.removeFailed(w, "its Ray node died")
		case w.is(raystate.Draining):
			d.remove(w, fleet.Removal{Reason: "Ray was told to drain it, as on a spot notice"})
			if g := d.groups[w.Group]; g != nil && utilization(*w.node) > 0 {
				g.replacing++
			}
		case d.outlivedItsGroup(w):
			d.remove(w, fleet.Removal{Reason: "it was launched late, for a group that has been deleted"})
		case w.node == nil:
			// The wait is timed by what this process has seen, not by the cloud's clock.
			since, seen := d.Memory.unjoinedSince[w.ID]
			if !seen {
				since = d.Now
			}
			timeout := orphanBootTimeout
			if g := d.groups[w.Group]; g != nil {
				timeout = g.BootTimeout.Length()
			}
			if d.out.Memory.unjoinedSince[w.ID] = since; d.Now.Sub(since) > timeout {
				d.failBoot(w, fmt.Sprintf("it did not join Ray within its boot_timeout of %s", timeout))
			}
		}
	}
}

// outlivedItsGroup tells what a paused autoscaler launched on waking. A group whose spec is merely missing stays in the ledger for as long as it has VMs.
func (d *decider) outlivedItsGroup(w *worker) bool {
	_, remembered := d.Ledger.Groups[w.Group]
	return d.groups[w.Group] == nil && !remembered && len(d.Specs.Unreadable) == 0
}

// failStart handles a VM that the cloud accepted and then would not run as it does a refused launch. The VM's log has nothing to add.
func (d *decider) failStart(w *worker) {
	cause := w.StopReason.Explain("the cloud stopped it before it joined Ray")
	d.remove(w, fleet.Removal{Reason: cause, Deadline: d.Now})
	g := d.groups[w.Group]
	if g == nil || g.hash != w.LaunchHash {
		return
	}
	for _, placement := range g.placementsOf(w) {
		launch := fleet.Launch{Group: g.Name, At: w.LaunchedAt, Order: fleet.Order{Template: g.template, Placement: placement}}
		d.refused(launch, w.StopReason.Kind, fleet.Backoff{Cause: w.ID + " failed: " + cause, AfterLaunch: true})
	}
}

func (d *decider) failBoot(w *worker, cause string) {
	d.removeFailed(w, cause)
	// A failure under a node type that has since been edited says nothing about the new one.
	if g := d.groups[w.Group]; g != nil && g.hash == w.LaunchHash {
		d.backOff(w.Group, w.LaunchedAt, fleet.Backoff{Cause: w.ID + " failed: " + cause, VM: w.ID})
	}
}

func (d *decider) removeFailed(w *worker, cause string) {
	d.remove(w, fleet.Removal{Reason: cause, Deadline: d.Now})
	if kept := d.out.Ledger.KeptLogs; len(kept) >= keptLogs {
		d.out.Actions.StaleLogs, d.out.Ledger.KeptLogs = append(d.out.Actions.StaleLogs, kept[0]), kept[1:]
	}
	d.out.Ledger.KeptLogs = append(d.out.Ledger.KeptLogs, w.ID)
}

// removalActions says what each removal needs next.
func (d *decider) removalActions() (drains []raystate.Drain, terminations []string) {
	d.out.Memory.overdueSince = map[string]time.Time{}
	for _, w := range d.workers {
		d.recordDeadline(w)
		removal, found := d.out.Ledger.Removals[w.ID]
		drain := func() {
			drains = append(drains, raystate.Drain{
				VM: w.ID, RayNode: w.node.ID, Reason: removal.Reason, IfIdle: removal.IfIdle, Deadline: removal.Deadline,
			})
		}
		// A replayed launch could make a terminated VM again.
		replayable := func(launch fleet.Launch) bool { return launch.Token == w.LaunchToken }
		switch {
		case !found || w.Ending || slices.ContainsFunc(d.out.Actions.Launches, replayable):
		case d.awaitsOverdueDrain(w, removal):
			drain()
		case d.isLeavingLog(w, removal):
		case !d.mayDrain(w, removal):
			terminations = append(terminations, w.ID)
		case needsDrain(w, removal):
			drain()
		}
	}
	return drains, terminations
}
