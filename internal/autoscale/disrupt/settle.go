package disrupt

import (
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

const (
	// After a refused drain, Ray's report that the node is idle is out of date for about a second.
	refusalPause = 5 * time.Second
	// An idle node that has accepted its drain has no work to wait for.
	idleExitTimeout = time.Minute
)

// SettleInput is what is known of the removals of earlier ticks.
type SettleInput struct {
	Removals view.Removals
	// RefusedDrains are the VMs that Ray has kept since the last tick, and RefusedAt has those of earlier ticks.
	RefusedDrains []string
	RefusedAt     map[string]time.Time
	// KeptLogs are the failed VMs whose logs stay in the store.
	KeptLogs []string
}

// Settled is the result of SettleRemovals.
type Settled struct {
	Removals view.Removals
	// RefusedAt has the workers whose drain Ray has refused in the last few seconds.
	RefusedAt map[string]time.Time
	// StaleLogs are the VMs that are gone and whose logs can be deleted.
	StaleLogs []string
	Events    []fleet.Event
}

// SettleRemovals drops the removals whose VM is gone, and those that Ray has refused.
func SettleRemovals(c *view.Cluster, in SettleInput) Settled {
	out := Settled{Removals: view.Removals{}, RefusedAt: map[string]time.Time{}}
	for _, w := range c.Workers {
		if at := in.RefusedAt[w.ID]; c.Now.Sub(at) < refusalPause {
			out.RefusedAt[w.ID] = at
		}
		removal, found := in.Removals[w.ID]
		switch {
		case !found:
			continue
		case removal.IfIdle && w.Is(raystate.Draining):
			removal.IfIdle, removal.Deadline = false, c.Now.Add(idleExitTimeout)
		case removal.IfIdle && slices.Contains(in.RefusedDrains, w.ID):
			out.RefusedAt[w.ID] = c.Now
			out.Events = append(out.Events, fleet.Event{Kind: fleet.EventKeeping, Group: w.Group, Node: w.ID, Reason: "Ray refused to drain it, because it has work again"})
			continue
		}
		out.Removals[w.ID] = removal
	}
	// A VM writes its log once more as it shuts down, so the log is deleted only when the VM is gone.
	for _, id := range slices.Sorted(maps.Keys(in.Removals)) {
		if _, open := out.Removals[id]; !open && out.RefusedAt[id].IsZero() && !slices.Contains(in.KeptLogs, id) {
			out.StaleLogs = append(out.StaleLogs, id)
		}
	}
	return out
}
