// Package disrupt decides which workers to remove, and takes each removal through its drain to its termination. It is pure.
//
// A method, such as ShrinkGroups or RemoveIdle, proposes Commands. Record adds them to the ledger's removals,
// so that the next method sees those workers as departing. NextSteps then treats all removals alike, whichever method proposed them.
//
// Roll, Consolidate, DrainRequested and Rebalance can start a fleet.Disruption instead, which launches replacements first.
// Advance takes each disruption through its phases, and turns it into Commands once the replacements have joined Ray.
//
// To add a reason for removing a worker, declare it in reasons.go and return a Command with it from a method.
// A new method also needs one call in package decide. Events, the report, the ledger and the drain need no change.
package disrupt

import (
	"cmp"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// Command is the decision to remove one worker.
type Command struct {
	Worker  *view.Worker
	Removal fleet.Removal
	// FailedBoot says that the worker failed before it joined Ray, so its group or its offering should back off.
	FailedBoot bool
}

// drainUntil lets the worker finish its work until the deadline, of which zero is never.
func drainUntil(now time.Time, w *view.Worker, why reason, deadline time.Time) Command {
	return Command{Worker: w, Removal: fleet.Removal{Reason: why.String(), Kind: why.kind, At: now, Deadline: deadline}}
}

// drain lets the worker finish its work within its group's drain_timeout.
func drain(now time.Time, w *view.Worker, g *view.Group, why reason) Command {
	return drainUntil(now, w, why, now.Add(g.DrainTimeout.Length()))
}

// drainIfIdle lets Ray refuse, which it does if the worker has work by then.
func drainIfIdle(now time.Time, w *view.Worker, why reason) Command {
	command := drainUntil(now, w, why, time.Time{})
	command.Removal.IfIdle = true
	return command
}

func terminate(now time.Time, w *view.Worker, why reason) Command {
	return drainUntil(now, w, why, now)
}

// Record returns the removals with those of the commands added.
func Record(removals view.Removals, commands []Command) view.Removals {
	if len(commands) == 0 {
		return removals
	}
	removals = fleet.Merge(removals)
	for _, command := range commands {
		removals[command.Worker.ID] = command.Removal
	}
	return removals
}

// Event announces the command.
func (c Command) Event() fleet.Event {
	event := fleet.Event{Kind: fleet.EventTerminating, Group: c.Worker.Group, Node: c.Worker.ID, Reason: c.Removal.Reason, Removal: c.Removal.Kind}
	if mayFinishWork(c.Removal.At, c.Worker, c.Removal) {
		event.Kind = fleet.EventDraining
	}
	return event
}

// Events announces the commands, in order.
func Events(commands ...[]Command) (events []fleet.Event) {
	for _, command := range slices.Concat(commands...) {
		events = append(events, command.Event())
	}
	return events
}

// mayFinishWork reports whether a departing worker can have work, and still has time to finish it.
func mayFinishWork(now time.Time, w *view.Worker, removal fleet.Removal) bool {
	return w.InRay() && !w.Stopped && beforeDeadline(now, removal)
}

func beforeDeadline(now time.Time, removal fleet.Removal) bool {
	return removal.Deadline.IsZero() || now.Before(removal.Deadline)
}

// inRemovalOrder returns the workers in the order in which they are removed: booting, idle, then the least busy. Among equals, the newest is first.
func inRemovalOrder(workers []*view.Worker) []*view.Worker {
	cost := func(w *view.Worker) float64 {
		switch {
		case w.Node == nil:
			return -2
		case w.Is(raystate.Idle):
			return -1
		default:
			return w.Utilization()
		}
	}
	return slices.SortedStableFunc(slices.Values(workers), func(a, b *view.Worker) int {
		return cmp.Or(cmp.Compare(cost(a), cost(b)), b.LaunchedAt.Compare(a.LaunchedAt))
	})
}
