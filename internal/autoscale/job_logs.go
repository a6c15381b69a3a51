package autoscale

import (
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/jobs"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// deadNodes returns the VMs of Ray's dead nodes, by the nodes' IDs.
func (d *decider) deadNodes() map[string]string {
	dead := map[string]string{}
	for _, node := range d.Ray.Nodes {
		if node.Status == raystate.Dead {
			dead[node.ID] = node.VM
		}
	}
	return dead
}

// mayHoldUnsavedLog reports whether an idle worker serves a job's log that is not saved yet, or may have run a job since the jobs were listed.
func (d *decider) mayHoldUnsavedLog(w *worker) bool {
	if slices.Contains(d.logNodes, w.node.ID) {
		return true
	}
	if w.node.IdleFor >= jobs.LogTimeout || d.Jobs != nil && d.Now.Sub(d.Jobs.At) <= w.node.IdleFor {
		return false
	}
	for _, record := range d.out.Ledger.Jobs {
		if record.Attempt != nil {
			return true
		}
	}
	return false
}

// isLeavingLog reports whether a drained worker still needs time to put a job's log in the store.
// Ray stops serving the log the moment that the job ends, because the node then has no work left.
func (d *decider) isLeavingLog(w *worker, removal fleet.Removal) bool {
	return w.is(raystate.Dead) && !w.Stopped && slices.Contains(d.logNodes, w.node.ID) &&
		(removal.Deadline.IsZero() || d.Now.Before(removal.Deadline))
}
