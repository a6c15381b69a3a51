package autoscale

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// since keeps the time at which something came on, for as long as it stays on.
func (d *decider) since(on bool, earlier time.Time) time.Time {
	if !on {
		return time.Time{}
	}
	return cmp.Or(earlier, d.Now)
}

// suspendGroups drains the groups that are suspended, by themselves or with the cluster, or are held at zero by a clean-up.
// Their deadlines are worked out anew at each tick from the ledger's times, so that an edit of the options takes effect.
func (d *decider) suspendGroups() {
	ledger := &d.out.Ledger
	ledger.SuspendedSince = d.since(d.cluster.Suspension.On, ledger.SuspendedSince)
	for _, g := range sortedValues(d.groups) {
		g.memory.SuspendedSince = d.since(g.Suspension.On, g.memory.SuspendedSince)
		deadline := fleet.Earliest(g.Suspension.Deadline(g.memory.SuspendedSince), d.cluster.Suspension.Deadline(ledger.SuspendedSince))
		switch {
		case g.Deleting:
		case g.Suspension.On:
			g.suspended = "the group is suspended"
		case d.cluster.Suspension.On:
			g.suspended = "the cluster is suspended"
		case ledger.Hold != nil:
			g.suspended, deadline = fmt.Sprintf("job %s has cleaned up, until there is new work", ledger.Hold.Job), ledger.Hold.At.Add(g.DrainTimeout.Length())
		}
		for _, w := range g.workers {
			d.suspend(w, g, deadline)
		}
	}
	// A head that is to go would leave the VMs of groups without a spec nothing to belong to.
	for _, w := range d.staying(d.workers) {
		if d.groups[w.Group] == nil && d.headIsToGo() {
			d.remove(w, fleet.Removal{Reason: "the head is going", Suspended: true, Deadline: d.cluster.Suspension.Deadline(ledger.SuspendedSince)})
		}
	}
}

func (d *decider) suspend(w *worker, g *group, deadline time.Time) {
	removal, departing := d.out.Ledger.Removals[w.ID]
	switch {
	case g.suspended == "" && removal.Suspended:
		removal.Suspended, removal.Deadline = false, d.Now.Add(g.DrainTimeout.Length())
		removal.Reason = "it was draining when its group was resumed or deleted"
	case g.Deleting && departing && !removal.IfIdle && removal.Deadline.IsZero():
		// A drain that had no deadline must not make the deletion outlast drain_timeout.
		removal.Deadline = d.Now.Add(g.DrainTimeout.Length())
	case g.suspended == "":
		return
	case !departing || removal.IfIdle:
		d.remove(w, fleet.Removal{Reason: g.suspended, Suspended: true, Deadline: deadline})
		return
	case removal.Suspended:
		removal.Deadline = deadline
	default:
		removal.Deadline = fleet.Earliest(removal.Deadline, deadline)
	}
	d.out.Ledger.Removals[w.ID] = removal
}

func (d *decider) headIsToGo() bool {
	hold := d.out.Ledger.Hold
	return d.cluster.Suspension.On || hold != nil && hold.Policy.EndsHead()
}

// stopHead announces that the head will go, and makes that final once the specs and the jobs have been read again.
// A job's create writes its spec and then reads the ledger, so one of the two always sees the other.
func (d *decider) stopHead() {
	ledger := &d.out.Ledger
	if ledger.HeadHasStopped(ledger.Lease.Epoch) {
		return
	}
	deadline := d.cluster.Suspension.Deadline(ledger.SuspendedSince)
	if d.headIsToGo() {
		d.out.Report.HeadJobsListed, d.out.Report.HeadHeldBy = d.Jobs != nil, d.headHolders()
	}
	switch {
	case !d.headIsToGo():
	case len(d.workers)+len(ledger.Launches) > 0:
		d.out.Report.HeadWaitsFor = "the workers to go"
	case !deadline.IsZero() && !d.Now.Before(deadline):
		d.announceStop(d.SpecsReadAt)
		return
	case d.Jobs == nil || d.Jobs.Busy() || len(d.out.Actions.Jobs) > 0:
		d.out.Report.HeadWaitsFor = "its jobs and drivers to end"
	default:
		d.announceStop(d.SpecsReadAt, d.Jobs.At)
		return
	}
	ledger.Stopping = nil
}

// announceStop takes the times of the reads that have found no work.
func (d *decider) announceStop(readAt ...time.Time) {
	ledger := &d.out.Ledger
	if ledger.Stopping == nil || ledger.Stopping.Epoch != ledger.Lease.Epoch {
		ledger.Stopping = &fleet.Stopping{Epoch: ledger.Lease.Epoch}
		return
	}
	// The announcement was in this tick's snapshot, and so is in the store.
	d.out.Memory.announcedAt = cmp.Or(d.Memory.announcedAt, d.Now)
	if slices.MinFunc(readAt, time.Time.Compare).After(d.out.Memory.announcedAt) {
		ledger.Stopping = &fleet.Stopping{Epoch: ledger.Lease.Epoch, Final: true}
		if holders := d.out.Report.HeadHeldBy; len(holders) > 0 {
			d.note(fleet.Event{What: fleet.EventWorkKilled, Group: fleet.HeadGroup, Node: d.HeadVM, Reason: killedAtDeadline(holders, "the cluster is suspended")})
		}
		d.note(fleet.Event{What: "stopping", Group: fleet.HeadGroup, Node: d.HeadVM, Reason: "the cluster is suspended or has been cleaned up"})
	}
}
