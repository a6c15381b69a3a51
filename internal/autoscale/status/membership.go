package status

import (
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// SeenWorkers is what a tick knew of each listed worker, by VM. It is nil before the first tick of a process.
type SeenWorkers map[string]seenWorker

type seenWorker struct {
	cloud.VM
	joined, rejoining bool
}

// Membership is the result of TrackWorkers.
type Membership struct {
	Seen SeenWorkers
	// NewlyJoined are the workers that this process sees in Ray for the first time.
	NewlyJoined []*view.Worker
	// Lost are the VMs that had joined Ray, were not being removed, and are no longer listed.
	Lost   []cloud.VM
	Events []fleet.Event
}

// TrackWorkers finds the workers that have joined Ray, or are no longer listed, since the last tick. It takes the last tick's removals.
func TrackWorkers(c *view.Cluster, before SeenWorkers, removals view.Removals) Membership {
	out := Membership{Seen: make(SeenWorkers, len(c.Workers))}
	for _, w := range c.Workers {
		hadJoined := before[w.ID].joined
		out.Seen[w.ID] = seenWorker{VM: w.VM, joined: hadJoined || w.InRay(), rejoining: w.Rejoining}
		if hadJoined && w.InRay() && (before[w.ID].rejoining || c.RayRestarted) {
			out.Events = append(out.Events, fleet.Event{Kind: fleet.EventJoined, Group: w.Group, Node: w.ID, Reason: "it joined the restarted Ray and can run work"})
		}
		if hadJoined || !w.InRay() {
			continue
		}
		out.NewlyJoined = append(out.NewlyJoined, w)
		// The first tick of a process cannot tell which workers joined long ago.
		if before != nil {
			out.Events = append(out.Events, fleet.Event{Kind: fleet.EventJoined, Group: w.Group, Node: w.ID, Reason: "it joined Ray and can run work"})
		}
	}
	var gone []string
	for id := range before {
		if _, listed := out.Seen[id]; !listed {
			gone = append(gone, id)
		}
	}
	slices.Sort(gone)
	for _, id := range gone {
		event := fleet.Event{Kind: fleet.EventLost, Group: before[id].Group, Node: id, Reason: "the cloud no longer lists the VM. It was preempted, shut itself down, or was terminated outside Rayfleet"}
		if removal, found := removals[id]; found {
			event.Kind, event.Reason, event.Removal = fleet.EventTerminated, removal.Reason, removal.Kind
		} else if before[id].joined {
			out.Lost = append(out.Lost, before[id].VM)
		}
		out.Events = append(out.Events, event)
	}
	return out
}
