package disrupt

import (
	"maps"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// IdleWorkers are keyed by VM.
type IdleWorkers struct {
	// Drainable are the staying workers that Ray calls idle, and that nothing else needs to keep.
	Drainable map[string]bool
	// TimedOut are those of them that have been idle for their idle_timeout.
	TimedOut map[string]bool
}

// FindIdle leaves out a worker whose drain Ray has just refused, one that may have a job's log that is not saved, and those of disruptions.
func FindIdle(c *view.Cluster, removals view.Removals, open Disruptions, refusedAt map[string]time.Time, logs JobLogs) IdleWorkers {
	idle := IdleWorkers{Drainable: map[string]bool{}, TimedOut: map[string]bool{}}
	for _, g := range c.Groups {
		for _, w := range g.Workers {
			if _, refused := refusedAt[w.ID]; !w.Is(raystate.Idle) || refused || removals.Has(w) || logs.mayBeOn(c.Now, w) {
				continue
			}
			if open.Keep(w) || open.Of(w) != nil {
				continue
			}
			idle.Drainable[w.ID] = true
			if g.Autoscaling && IdleTimeLeft(c.Now, w, g.GroupSpec, g.Record) <= 0 {
				idle.TimedOut[w.ID] = true
			}
		}
	}
	return idle
}

// IdleTimeLeft is how long an idle worker has until its idle_timeout. The time before autoscaling was switched on does not count.
func IdleTimeLeft(now time.Time, w *view.Worker, spec fleet.GroupSpec, record fleet.GroupRecord) time.Duration {
	return spec.IdleTimeout.Length() - min(w.Node.IdleFor, now.Sub(record.AutoscalingSince))
}

// RemoveIdle removes the workers that have timed out and that no demand needs, down to their groups' minimums.
// It clears the target of a group that loses one, because the target would only launch that node again.
func RemoveIdle(c *view.Cluster, removals view.Removals, open Disruptions, targets view.Targets, unneeded []*view.Worker) ([]Command, view.Targets) {
	// A capacity request that cannot be read may need any of them.
	if len(unneeded) == 0 || c.Specs.LacksRequests {
		return nil, targets
	}
	var commands []Command
	targets = maps.Clone(targets)
	surplus := surplusByGroup(c, removals, open)
	for _, w := range inRemovalOrder(unneeded) {
		if g := c.Group(w.Group); surplus[g.Name] > 0 {
			surplus[g.Name]--
			targets[g.Name] = targets[g.Name].Cleared()
			commands = append(commands, drainIfIdle(c.Now, w, reason{kind: Idle, timeout: g.IdleTimeout}))
		}
	}
	return commands, targets
}

// MakeRoom removes idle workers before their idle_timeout, when max_workers keeps other groups some number of nodes below their minimums.
func MakeRoom(c *view.Cluster, removals view.Removals, open Disruptions, idle IdleWorkers, missing int) (commands []Command) {
	// Each departing worker will free one place anyway.
	if missing -= len(removals); missing <= 0 {
		return nil
	}
	surplus := surplusByGroup(c, removals, open)
	for _, w := range inRemovalOrder(removals.Staying(c.Workers)) {
		if len(commands) < missing && idle.Drainable[w.ID] && surplus[w.Group] > 0 {
			surplus[w.Group]--
			commands = append(commands, drainIfIdle(c.Now, w, reason{kind: RoomForMinimum}))
		}
	}
	return commands
}

// surplusOf counts the joined workers that a group has above its minimum, without those that are about to be drained.
// A consolidation's replacements do not count, because its plan may also need the idle workers that the minimum has kept so far.
func surplusOf(g *view.Group, removals view.Removals, open Disruptions) int {
	surplus := g.Joined(removals) - open.undrained(g.Workers, removals) - g.Minimum()
	for _, d := range open {
		for _, w := range g.Workers {
			if d.Kind == Consolidated && d.Replacements[w.LaunchToken] > 0 && w.InRay() && !removals.Has(w) {
				surplus--
			}
		}
	}
	return surplus
}

func surplusByGroup(c *view.Cluster, removals view.Removals, open Disruptions) map[string]int {
	surplus := make(map[string]int, len(c.Groups))
	for _, g := range c.Groups {
		surplus[g.Name] = surplusOf(g, removals, open)
	}
	return surplus
}
