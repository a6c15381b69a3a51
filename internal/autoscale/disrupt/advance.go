package disrupt

import (
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

const (
	// checkTimeout is how long a consolidation waits for its nodes to be removable again, after which it is cancelled.
	checkTimeout = 3 * time.Minute
	// standbyTimeout is how long a replacement is kept for a node that has no deadline to leave by.
	standbyTimeout = 10 * time.Minute
	// settlingTime lets Ray restart a node's work before the replacement can be removed as idle.
	settlingTime = 20 * time.Second
	// maxWorkAge is the oldest read of the work on which a drain is begun.
	maxWorkAge = 15 * time.Second
)

// step is the outcome of one tick for one disruption. The zero value waits.
type step struct {
	next fleet.DisruptionPhase
	// cancel is why the nodes are kept.
	cancel string
	done   bool
}

// Advance takes each open disruption through as many phases as it can. It also reports whether a consolidation has ended.
func Advance(c *view.Cluster, p Pending) (_ Pending, consolidated bool) {
	var open Disruptions
	for _, d := range p.Disruptions {
		nodes := slices.DeleteFunc(slices.Clone(c.Workers), func(w *view.Worker) bool { return !slices.Contains(d.Nodes, w.ID) || p.Pack.Removals.Has(w) })
		s := nextStep(c, p, d, nodes)
		for ; s.next != ""; s = nextStep(c, p, d, nodes) {
			if d.Phase, d.Since = s.next, c.Now; d.Phase == fleet.PhaseDraining {
				p = p.Remove(drains(c, d, nodes)...)
			}
		}
		switch {
		case s.cancel != "":
			for _, w := range nodes {
				p.Events = append(slices.Clip(p.Events), fleet.Event{Kind: fleet.EventKeeping, Group: w.Group, Node: w.ID, Reason: s.cancel})
			}
		case s.done:
			consolidated = consolidated || d.Kind == Consolidated
		default:
			open = append(open, d)
		}
	}
	p.Disruptions = open
	return p, consolidated
}

// nextStep takes those of the disruption's nodes that were staying when the tick began.
func nextStep(c *view.Cluster, p Pending, d fleet.Disruption, nodes []*view.Worker) step {
	switch d.Phase {
	case fleet.PhaseLaunching, fleet.PhaseChecking:
		return stepBeforeDrain(c, p, d, nodes)
	case fleet.PhaseDraining:
		inRay := func(node raystate.Node) bool {
			return node.Status != raystate.Dead && slices.Contains(d.Nodes, node.VM)
		}
		hasDeadline := func(vm string) bool { return !p.Pack.Removals[vm].Deadline.IsZero() }
		if !slices.ContainsFunc(c.Ray.Nodes, inRay) || c.Now.Sub(d.Since) > standbyTimeout && !slices.ContainsFunc(d.Nodes, hasDeadline) {
			return step{next: fleet.PhaseSettling}
		}
		return step{}
	default:
		return step{done: c.Now.Sub(d.Since) >= settlingTime}
	}
}

func stepBeforeDrain(c *view.Cluster, p Pending, d fleet.Disruption, nodes []*view.Worker) step {
	if len(nodes) == 0 {
		// Something else is removing them, such as a spot notice, and their work still needs the replacements.
		return step{next: fleet.PhaseDraining}
	}
	joined, failed := replacementsJoined(c, p, d)
	switch obstacle := obstacleTo(c, d, nodes); {
	case obstacle != "":
		return step{cancel: obstacle}
	case failed:
		return step{cancel: "its replacement did not join Ray"}
	case !joined || slices.ContainsFunc(nodes, func(w *view.Worker) bool { return w.Rejoining }):
		return step{}
	case d.Phase == fleet.PhaseLaunching:
		return step{next: fleet.PhaseChecking}
	case d.Kind == Consolidated:
		return checkConsolidation(c, p, d, nodes)
	case d.Kind == Rebalanced:
		return checkRebalance(c, p, d, nodes[0])
	default:
		return step{next: fleet.PhaseDraining}
	}
}

// obstacleTo says why the disruption's reason no longer holds, or is empty.
func obstacleTo(c *view.Cluster, d fleet.Disruption, nodes []*view.Worker) string {
	if len(nodes) < len(d.Nodes) {
		return "another node of the same consolidation has been lost or removed"
	}
	for _, w := range nodes {
		switch g := c.Group(w.Group); {
		case d.Kind == Consolidated && c.RayRestarted:
			return "the head has restarted Ray, which ended the work that was to be moved"
		case g == nil || !g.CanLaunch():
			return "its group cannot launch nodes"
		case d.Kind == Outdated && !g.Outdated(w):
			return "its node type has been changed back"
		case d.Kind == Consolidated && g.Consolidation == nil:
			return "consolidation has been switched off"
		}
	}
	return ""
}

// replacementsJoined reports whether all replacements are in Ray, and whether one never will be.
func replacementsJoined(c *view.Cluster, p Pending, d fleet.Disruption) (joined, failed bool) {
	alive, inRay := map[string]int{}, map[string]int{}
	for _, w := range c.Workers {
		if g := c.Group(w.Group); d.Replacements[w.LaunchToken] > 0 && !p.Pack.Removals.Has(w) && g != nil && !g.Outdated(w) {
			if alive[w.LaunchToken]++; w.InRay() {
				inRay[w.LaunchToken]++
			}
		}
	}
	joined = true
	for token, count := range d.Replacements {
		launching := slices.ContainsFunc(p.Pack.Launches.Open, func(launch fleet.Launch) bool { return launch.Token == token && !launch.Abandoned })
		joined, failed = joined && inRay[token] >= count, failed || !launching && alive[token] < count
	}
	return joined, failed
}

// hasFreshWork reports whether the work was read a moment ago, and after the check began.
func hasFreshWork(c *view.Cluster, d fleet.Disruption) bool {
	return c.Work.ReadAt.After(d.Since) && c.Now.Sub(c.Work.ReadAt) < maxWorkAge
}

// drains returns the removals of a disruption that has passed its check.
func drains(c *view.Cluster, d fleet.Disruption, nodes []*view.Worker) (commands []Command) {
	for _, w := range nodes {
		removal := fleet.Removal{Kind: d.Kind, Reason: d.Reason, At: c.Now}
		g := c.Group(w.Group)
		switch d.Kind {
		case Outdated:
			removal.Deadline = c.Now.Add(g.DrainTimeout.Length())
		case Requested:
			removal.Deadline, removal.RestartsActors = c.Now.Add(g.DrainTimeout.Length()), true
		default:
			// There is no deadline, so that work which arrives between the check and the drain is never ended.
			removal.RestartsActors = g.Consolidation != nil
		}
		commands = append(commands, Command{Worker: w, Removal: removal})
	}
	return commands
}
