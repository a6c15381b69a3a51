package autoscale

import (
	"cmp"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// Ray does not enforce a drain's deadline, but it must know it. A node that is lost after its deadline counts as preempted, and its
// tasks and actors start again without using a retry. A node that is lost before its deadline, or without one, counts as failed.

// overdueDrainTimeout is how long a termination waits for Ray to show a deadline that has passed already. Ray takes about a second.
const overdueDrainTimeout = 5 * time.Second

// sameDeadline compares to the millisecond, which is all that Ray keeps.
func sameDeadline(a, b time.Time) bool { return a.UnixMilli() == b.UnixMilli() }

func isOwnDeadline(removal fleet.Removal, deadline time.Time) bool {
	return slices.ContainsFunc(removal.Deadlines, func(own time.Time) bool { return sameDeadline(own, deadline) })
}

// recordDeadline adds a removal's deadline to the ledger's list before Ray can be sent it.
func (d *decider) recordDeadline(w *worker) {
	removal := d.out.Ledger.Removals[w.ID]
	if w.inRay() && !removal.Deadline.IsZero() && !isOwnDeadline(removal, removal.Deadline) {
		removal.Deadlines = append(slices.Clip(removal.Deadlines), removal.Deadline)
		d.out.Ledger.Removals[w.ID] = removal
	}
}

// needsDrain reports whether Ray lacks a removal's drain or its current deadline.
// A deadline that someone else gave Ray, as a node does on a spot notice, is replaced only by an earlier one.
func needsDrain(w *worker, removal fleet.Removal) bool {
	if !w.is(raystate.Draining) {
		return true
	}
	wanted := removal.Deadline
	if !isOwnDeadline(removal, w.node.DrainDeadline) {
		wanted = fleet.Earliest(wanted, w.node.DrainDeadline)
	}
	return !sameDeadline(wanted, w.node.DrainDeadline)
}

// awaitsOverdueDrain reports whether a termination is due but waits for Ray to learn the deadline, as after force = true.
func (d *decider) awaitsOverdueDrain(w *worker, removal fleet.Removal) bool {
	if !w.inRay() || w.Stopped || d.mayDrain(w, removal) || !needsDrain(w, removal) {
		return false
	}
	since := cmp.Or(d.Memory.overdueSince[w.ID], d.Now)
	d.out.Memory.overdueSince[w.ID] = since
	return d.Now.Sub(since) < overdueDrainTimeout
}
