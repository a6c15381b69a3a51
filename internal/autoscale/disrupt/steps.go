package disrupt

import (
	"cmp"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// Ray does not enforce a drain's deadline, but it must know it. A node that is lost after its deadline counts as preempted, and its
// tasks and actors start again without using a retry. A node that is lost before its deadline, or without one, counts as failed.

// overdueDrainTimeout is how long a termination waits for Ray to show a deadline that has passed already. Ray takes about a second.
const overdueDrainTimeout = 5 * time.Second

// StepsInput is what the next step of each removal depends on, beside the cluster.
type StepsInput struct {
	Removals view.Removals
	// Unanswered are the launches that will be requested again.
	Unanswered   []fleet.Launch
	Logs         JobLogs
	OverdueSince map[string]time.Time
	// GetsRequests has the workers to which a load balancer may still send requests.
	GetsRequests map[string]bool
}

// Steps is the result of NextSteps.
type Steps struct {
	Drains       []raystate.Drain
	Restarts     []raystate.Restart
	Terminations []string
	// Removals now list the deadlines that Ray may be sent, and say which loss of work has had its event.
	Removals view.Removals
	// OverdueSince is when each termination began to wait for Ray to learn its deadline.
	OverdueSince map[string]time.Time
	Events       []fleet.Event
}

// NextSteps says which departing workers Ray must be told to drain, which of their actors to restart, and which workers the cloud must be told to terminate.
func NextSteps(c *view.Cluster, in StepsInput) Steps {
	out := Steps{Removals: fleet.Merge(in.Removals), Restarts: restarts(c, in.Removals), OverdueSince: map[string]time.Time{}}
	for _, w := range c.Workers {
		removal, departing := in.Removals[w.ID]
		if !departing {
			continue
		}
		// The ledger must list a deadline before Ray is sent it.
		if w.InRay() && !removal.Deadline.IsZero() && !isOwnDeadline(removal, removal.Deadline) {
			removal.Deadlines = append(slices.Clip(removal.Deadlines), removal.Deadline)
		}
		out.Removals[w.ID] = removal
		// A launch that is requested again could make a terminated VM a second time.
		if w.Ending || slices.ContainsFunc(in.Unanswered, func(launch fleet.Launch) bool { return launch.Token == w.LaunchToken }) {
			continue
		}
		// After force = true, for example, the deadline has passed before Ray has heard of it.
		overdue := w.InRay() && !w.Stopped && !beforeDeadline(c.Now, removal) && needsDrain(w, removal)
		if overdue {
			out.OverdueSince[w.ID] = cmp.Or(in.OverdueSince[w.ID], c.Now)
		}
		switch {
		case overdue && c.Now.Sub(out.OverdueSince[w.ID]) < overdueDrainTimeout:
			out.Drains = append(out.Drains, drainOf(w, removal))
		case in.Logs.isUploading(c.Now, w, removal):
		case in.GetsRequests[w.ID] && !mayFinishWork(c.Now, w, removal):
		case !mayFinishWork(c.Now, w, removal):
			out.Terminations = append(out.Terminations, w.ID)
			if holders := c.HoldersOf(w); len(holders) > 0 && !removal.Overdue {
				removal.Overdue = true
				out.Removals[w.ID] = removal
				out.Events = append(out.Events, workKilled(w.Group, w.ID, holders, removal.Reason))
			}
		case needsDrain(w, removal):
			out.Drains = append(out.Drains, drainOf(w, removal))
		}
	}
	return out
}

func drainOf(w *view.Worker, removal fleet.Removal) raystate.Drain {
	return raystate.Drain{VM: w.ID, RayNode: w.Node.ID, Reason: removal.Reason, IfIdle: removal.IfIdle, Deadline: removal.Deadline}
}

func workKilled(group, vm string, holders fleet.Holders, why string) fleet.Event {
	return fleet.Event{
		Kind: fleet.EventWorkKilled, Group: group, Node: vm,
		Reason: "the VM is terminated because its drain deadline has passed (" + why + "). It still holds: " + holders.String(),
	}
}

// needsDrain reports whether Ray lacks a removal's drain or its current deadline.
// A deadline that someone else gave Ray, as a node does on a spot notice, is replaced only by an earlier one.
func needsDrain(w *view.Worker, removal fleet.Removal) bool {
	if !w.Is(raystate.Draining) {
		return true
	}
	wanted := removal.Deadline
	if !isOwnDeadline(removal, w.Node.DrainDeadline) {
		wanted = fleet.Earliest(wanted, w.Node.DrainDeadline)
	}
	return !sameDeadline(wanted, w.Node.DrainDeadline)
}

func isOwnDeadline(removal fleet.Removal, deadline time.Time) bool {
	return slices.ContainsFunc(removal.Deadlines, func(own time.Time) bool { return sameDeadline(own, deadline) })
}

// sameDeadline compares to the millisecond, which is all that Ray keeps.
func sameDeadline(a, b time.Time) bool { return a.UnixMilli() == b.UnixMilli() }
