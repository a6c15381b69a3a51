package autoscale

import (
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

const (
	// The holders are read every holdersInterval, and later by perHolderDelay for each node and each actor, since a long list is slow for Ray to make.
	holdersInterval = 2 * time.Second
	perHolderDelay  = 3 * time.Millisecond
	// nodesInDetail bounds the report. Further nodes show only how many holders they have of each kind.
	nodesInDetail = 200
	jobsNamed     = 3
)

// holderReader reads what holds the nodes, in the background, and only while some worker is in use.
type holderReader struct {
	poller *poller[map[string]fleet.Holders]
	// neededSince is zero while no worker is in use. An earlier read is of work that has ended.
	neededSince time.Time
	readAt      time.Time
	delay       time.Duration
}

// latest returns nil until a read has succeeded. It never waits.
func (r *holderReader) latest(snapshot Snapshot) map[string]fleet.Holders {
	inUse := func(node raystate.Node) bool {
		return node.VM != snapshot.HeadVM && (node.Status == raystate.Busy || node.Status == raystate.Draining)
	}
	if !slices.ContainsFunc(snapshot.Ray.Nodes, inUse) {
		r.neededSince = time.Time{}
		return nil
	}
	if r.neededSince.IsZero() {
		r.neededSince = snapshot.Now
	}
	holders, at, _ := r.poller.latest(holdersInterval + r.delay)
	if !at.Equal(r.readAt) {
		r.readAt, r.delay = at, time.Duration(len(holders))*perHolderDelay
		for _, holder := range slices.Concat(slices.Collect(maps.Values(holders))...) {
			r.delay += time.Duration(holder.Count) * perHolderDelay
		}
	}
	if at.Before(r.neededSince) || r.poller.failure() != nil {
		return nil
	}
	return holders
}

// holdersOf returns what keeps a worker in use. Where the last read of the holders has nothing, it goes by this tick's state.
func (d *decider) holdersOf(w *worker) fleet.Holders {
	if !w.inRay() || w.Stopped || w.is(raystate.Idle) {
		return nil
	}
	if holders := d.Holders[w.ID]; len(holders) > 0 {
		return holders
	}
	if utilization(*w.node) > 0 {
		return fleet.Holders{{Kind: fleet.HeldByWork}}
	}
	return nil
}

// reportHolders adds the holders to the report's nodes, which are in the order of the workers. Draining nodes are the first to get details.
func (d *decider) reportHolders() {
	detailed := 0
	for _, draining := range []bool{true, false} {
		for i, w := range d.workers {
			node := &d.out.Report.Nodes[i]
			if (node.State == fleet.NodeDraining) != draining {
				continue
			}
			if node.HeldBy = d.holdersOf(w); len(node.HeldBy) > 0 {
				if detailed++; detailed > nodesInDetail {
					node.HeldBy = node.HeldBy.Abridged(0)
				}
			}
		}
	}
}

// noteDeadlines tells, once for each node, what is lost because the node is terminated at its deadline. The terminations are sorted, like the workers.
func (d *decider) noteDeadlines() {
	for _, w := range d.workers {
		removal := d.out.Ledger.Removals[w.ID]
		if _, terminated := slices.BinarySearch(d.out.Actions.Terminations, w.ID); !terminated || removal.Overdue {
			continue
		}
		if holders := d.holdersOf(w); len(holders) > 0 {
			removal.Overdue = true
			d.out.Ledger.Removals[w.ID] = removal
			d.note(fleet.Event{What: fleet.EventWorkKilled, Group: w.Group, Node: w.ID, Reason: killedAtDeadline(holders, removal.Reason)})
		}
	}
}

func killedAtDeadline(holders fleet.Holders, why string) string {
	return "the deadline has passed (" + why + "), so the VM is terminated with what it holds: " + holders.String()
}

// headHolders returns the jobs and drivers that have not ended, as far as they are known.
func (d *decider) headHolders() fleet.Holders {
	if d.Jobs == nil {
		return nil
	}
	var ids []string
	drivers := 0
	for _, job := range d.Jobs.Jobs {
		switch {
		case job.Status.Finished():
		case job.SubmissionID == "":
			drivers++
		default:
			ids = append(ids, job.SubmissionID)
		}
	}
	slices.Sort(ids)
	var holders fleet.Holders
	for _, id := range ids {
		holders = append(holders, fleet.Holder{Kind: fleet.HeldByJobs, Name: id, Count: 1})
	}
	if drivers > 0 {
		holders = append(holders, fleet.Holder{Kind: fleet.HeldByDrivers, Count: drivers})
	}
	return holders.Abridged(jobsNamed)
}

// sameButForSizes compares two reports of a node. The size of its objects changes without cease, and is not worth a write.
func sameButForSizes(a, b fleet.NodeReport) bool {
	sameHolder := func(a, b fleet.Holder) bool {
		a.Bytes = b.Bytes
		return a == b
	}
	return a.ID == b.ID && a.Group == b.Group && a.State == b.State && a.IP == b.IP && a.Reason == b.Reason && slices.EqualFunc(a.HeldBy, b.HeldBy, sameHolder)
}
