package disrupt

import (
	"cmp"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

const (
	// A VM whose group has no spec, and so no boot_timeout, gets this long.
	orphanBootTimeout fleet.Duration = "1h"
	// minRejoinTimeout allows for a group whose boot_timeout is short, when all its workers start Ray at once.
	minRejoinTimeout fleet.Duration = "5m"
	// maxKeptLogs is how many of the latest failed VMs keep their logs in the store.
	maxKeptLogs = 20
)

// Broken is the result of RemoveBroken.
type Broken struct {
	Commands []Command
	// Failed are the VMs whose logs may say why they failed.
	Failed []string
	// Replacing counts, by group, the busy workers without a replacement that someone else has told Ray to drain, as a VM does on a spot notice.
	Replacing map[string]int
	// BootingSince is when this process first saw each VM that has not joined Ray. The cloud's own clock may be off.
	BootingSince map[string]time.Time
}

// RemoveBroken removes the VMs that will never take work again or belong to nothing, whatever their group's spec says.
func RemoveBroken(c *view.Cluster, removals view.Removals, open Disruptions, bootingSince map[string]time.Time) Broken {
	out := Broken{Replacing: map[string]int{}, BootingSince: map[string]time.Time{}}
	add := func(command Command) { out.Commands = append(out.Commands, command) }
	fail := func(w *view.Worker, why reason) {
		command := terminate(c.Now, w, why)
		command.FailedBoot = w.Node == nil && !w.Rejoining
		add(command)
		// A VM that the cloud would not run has written no log.
		if why.kind != StoppedByCloud {
			out.Failed = append(out.Failed, w.ID)
		}
	}
	for _, w := range removals.Staying(c.Workers) {
		switch {
		case w.Epoch < c.Epoch:
			add(terminate(c.Now, w, reason{kind: EarlierHead}))
		case w.Stopped && w.Rejoining:
			fail(w, reason{kind: Stopped, stop: w.StopReason})
		case w.Stopped && w.Node == nil && w.StopReason.Kind != "":
			fail(w, reason{kind: StoppedByCloud, stop: w.StopReason})
		case w.Stopped && w.Node == nil:
			fail(w, reason{kind: StoppedBooting, stop: w.StopReason})
		case w.Stopped:
			fail(w, reason{kind: Stopped, stop: w.StopReason})
		case w.Is(raystate.Dead):
			fail(w, reason{kind: RayNodeDied})
		case w.Is(raystate.Draining):
			add(drainUntil(c.Now, w, reason{kind: DrainedByOthers}, time.Time{}))
			if d := open.Of(w); w.Utilization() > 0 && (d == nil || len(d.Replacements) == 0) {
				out.Replacing[w.Group]++
			}
		case c.GroupWasDeleted(w.Group):
			// An autoscaler that was paused can complete a launch after the group has been deleted.
			add(drainUntil(c.Now, w, reason{kind: GroupGone}, time.Time{}))
		case w.Node == nil:
			since, late := cmp.Or(bootingSince[w.ID], c.Now), joinTimeout(c, w)
			if out.BootingSince[w.ID] = since; c.Now.Sub(since) > late.timeout.Length() {
				fail(w, late)
			}
		}
	}
	return out
}

// joinTimeout returns how long a worker has to join Ray, as the reason for its removal after that time.
// A rejoining worker gets its boot_timeout too, because it may have been in its set-up when Ray restarted.
func joinTimeout(c *view.Cluster, w *view.Worker) reason {
	late := reason{kind: BootTimedOut, timeout: orphanBootTimeout}
	if g := c.Group(w.Group); g != nil {
		late.timeout = g.BootTimeout
	}
	if w.Rejoining {
		if late.kind = RejoinTimedOut; late.timeout.Length() < minRejoinTimeout.Length() {
			late.timeout = minRejoinTimeout
		}
	}
	return late
}

// EndedByOthers reports whether the command only follows up on a worker that has stopped, died or been told to drain.
func (c Command) EndedByOthers() bool {
	return c.Removal.Kind == Stopped || c.Removal.Kind == RayNodeDied || c.Removal.Kind == DrainedByOthers
}

// KeepLogs adds failed VMs to those whose logs are kept. It also returns the oldest, for which there is no longer room.
func KeepLogs(earlier, failed []string) (kept, stale []string) {
	if len(failed) == 0 {
		return earlier, nil
	}
	all := slices.Concat(earlier, failed)
	excess := max(len(all)-maxKeptLogs, 0)
	return all[excess:], all[:excess]
}
