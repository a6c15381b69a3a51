package disrupt

import (
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// RollDelay lets an apply that edits both a cluster and a node type finish, so that nodes are replaced only once.
const RollDelay = 5 * time.Second

// RollInput is what a roll depends on, beside the cluster and the pending disruptions.
type RollInput struct {
	Targets view.Targets
	// Failing are the groups whose last launch or boot has failed.
	Failing map[string]bool
}

// Rolled is the result of Roll.
type Rolled struct {
	Pending Pending
	// Targets launch the replacements that had no room before the drain.
	Targets view.Targets
	Rolls   view.Rolls
}

// Roll replaces the nodes that were launched from an earlier version of their node type, max_unavailable at a time.
// It launches each replacement first if the limits have room. Otherwise it drains first, and a target launches the replacement.
func Roll(c *view.Cluster, p Pending, in RollInput) Rolled {
	out := Rolled{Targets: maps.Clone(in.Targets), Rolls: view.Rolls{}}
	for _, g := range c.Groups {
		removals := p.Pack.Removals
		staying := removals.Staying(g.Workers)
		outdated := slices.DeleteFunc(slices.Clone(staying), func(w *view.Worker) bool { return !g.Outdated(w) })
		if len(outdated) == 0 || !g.CanLaunch() || c.Now.Sub(g.Record.ConfiguredAt) < RollDelay {
			continue
		}
		out.Rolls[g.Name] = view.Roll{Outdated: len(outdated), Halted: in.Failing[g.Name]}
		size, joined, target := g.Size(removals, p.Pack.Launches.Unlisted), g.Joined(removals), in.Targets[g.Name]
		if in.Failing[g.Name] {
			// No more nodes are drained. One extra node is launched, to find out when new nodes work again.
			if size == joined {
				out.Targets[g.Name] = target.Replacing(size+1, c.Now.Add(view.TargetTimeout))
			}
			continue
		}
		// The target lasts as long as the roll. If it timed out while a replacement is blocked, the next node would be drained.
		target = target.With(target.Kind, min(target.Size, g.Maximum(c.Spec)), c.Now.Add(view.TargetTimeout))
		// A node that drains or is about to, and the one that boots in its place, count as one unavailable node, not two.
		undrained := p.Disruptions.undrained(g.Workers, removals)
		unavailable := max(len(g.Workers)-len(staying)+undrained, max(size, target.Size, g.Minimum())-joined)
		hasRoom, why := true, reason{kind: Outdated}
		var commands []Command
		for _, w := range inRemovalOrder(outdated) {
			// Without this wait, a restart of Ray would remove every outdated worker at once.
			if p.Disruptions.Of(w) != nil || w.Rejoining {
				continue
			}
			if w.InRay() {
				if unavailable >= g.MaxUnavailable || p.started >= maxStartsPerTick {
					break
				}
				if unavailable++; hasRoom {
					if p, hasRoom = p.replace(c, w, why); hasRoom {
						continue
					}
				}
				// The cloud's prices can put the cost above the limit. A node that was drained then might not be replaced.
				if limit := c.Spec.MaxHourlyCost; limit != nil && stayingCost(c, p) > *limit+fleet.CostTolerance {
					break
				}
			}
			commands = append(commands, drain(c.Now, w, g, why))
			target = target.Replacing(size-undrained, c.Now.Add(g.DrainTimeout.Length()+view.TargetTimeout))
		}
		p, out.Targets[g.Name] = p.Remove(commands...), target
	}
	out.Pending = p
	return out
}
