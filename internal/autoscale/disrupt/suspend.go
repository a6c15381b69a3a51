package disrupt

import (
	"maps"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// UpdateDeadlines makes the open removals follow a suspension that has begun, changed or ended, and a deletion or a roll of their group.
func UpdateDeadlines(c *view.Cluster, removals view.Removals) view.Removals {
	if len(removals) == 0 {
		return removals
	}
	removals = maps.Clone(removals)
	for _, g := range c.Groups {
		for _, w := range g.Workers {
			if removal, departing := removals[w.ID]; departing {
				removals[w.ID] = withCurrentDeadline(c.Now, g, w, removal)
			}
		}
	}
	return removals
}

func withCurrentDeadline(now time.Time, g *view.Group, w *view.Worker, removal fleet.Removal) fleet.Removal {
	switch {
	case g.Suspended == nil && removal.Suspended:
		why := reason{kind: SuspensionEnded}
		removal.Reason, removal.Kind = why.String(), why.kind
		removal.Suspended, removal.Deadline = false, now.Add(g.DrainTimeout.Length())
	case removal.IfIdle:
		// Ray may yet refuse this removal, so it has no deadline. Suspend replaces it with one that Ray cannot refuse.
	case g.Deleting && removal.Deadline.IsZero():
		// A drain that had no deadline must not make the deletion outlast drain_timeout.
		removal.Deadline = now.Add(g.DrainTimeout.Length())
	case g.Suspended == nil && removal.Deadline.IsZero() && (removal.Kind == Consolidated || removal.Kind == Rebalanced) && g.CanLaunch() && g.Outdated(w):
		// The roll waits for this node, so it gets the deadline that the roll would have given it.
		removal.Deadline = now.Add(g.DrainTimeout.Length())
	case g.Suspended != nil && removal.Suspended:
		removal.Deadline = g.Suspended.Deadline
	case g.Suspended != nil:
		removal.Deadline = fleet.Earliest(removal.Deadline, g.Suspended.Deadline)
	}
	return removal
}

// Suspend drains the groups that are suspended, by themselves or with the cluster, and those that a job's clean-up keeps at zero.
func Suspend(c *view.Cluster, removals view.Removals) (commands []Command) {
	add := func(w *view.Worker, why reason, deadline time.Time) {
		command := drainUntil(c.Now, w, why, deadline)
		command.Removal.Suspended = true
		commands = append(commands, command)
	}
	for _, g := range c.Groups {
		if g.Suspended == nil {
			continue
		}
		for _, w := range g.Workers {
			if removal, departing := removals[w.ID]; !departing || removal.IfIdle {
				add(w, reason{kind: Suspended, suspension: g.Suspended}, g.Suspended.Deadline)
			}
		}
	}
	// The VMs of a group without a spec are otherwise kept, but they are of no use without a head.
	if c.HeadMustStop() {
		for _, w := range removals.Staying(c.Workers) {
			if c.Group(w.Group) == nil {
				add(w, reason{kind: HeadStopping}, c.SuspensionDeadline())
			}
		}
	}
	return commands
}
