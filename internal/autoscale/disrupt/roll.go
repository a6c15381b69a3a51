package disrupt

import (
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
)

// RollDelay lets an apply that edits both a cluster and a node type finish, so that nodes are replaced only once.
const RollDelay = 5 * time.Second

// RollInput is what a roll depends on, beside the cluster.
type RollInput struct {
	Removals view.Removals
	Unlisted view.Unlisted
	Targets  view.Targets
	// Failing are the groups whose last launch or boot has failed.
	Failing map[string]bool
}

// Rolled is the result of Roll.
type Rolled struct {
	Commands []Command
	// Targets launch the replacements.
	Targets view.Targets
	Rolls   view.Rolls
}

// Roll replaces the nodes that were launched from an earlier version of their node type, max_unavailable at a time.
func Roll(c *view.Cluster, in RollInput) Rolled {
	out := Rolled{Targets: maps.Clone(in.Targets), Rolls: view.Rolls{}}
	for _, g := range c.Groups {
		staying := in.Removals.Staying(g.Workers)
		outdated := slices.DeleteFunc(slices.Clone(staying), func(w *view.Worker) bool { return !g.Outdated(w) })
		if len(outdated) == 0 || !g.CanLaunch() || c.Now.Sub(g.Record.ConfiguredAt) < RollDelay {
			continue
		}
		out.Rolls[g.Name] = view.Roll{Outdated: len(outdated), Halted: in.Failing[g.Name]}
		size, joined, target := g.Size(in.Removals, in.Unlisted), g.Joined(in.Removals), in.Targets[g.Name]
		if in.Failing[g.Name] {
			// No more nodes are drained. One extra node is launched, to find out when new nodes work again.
			if size == joined {
				out.Targets[g.Name] = target.Replacing(size+1, c.Now.Add(view.TargetTimeout))
			}
			continue
		}
		// The target lasts as long as the roll. If it timed out while a replacement is blocked, the next node would be drained.
		target = target.With(target.Kind, min(target.Size, g.Maximum(c.Spec)), c.Now.Add(view.TargetTimeout))
		// A node that drains and the one that boots in its place count as one unavailable node, not two.
		unavailable := max(len(g.Workers)-len(staying), max(size, target.Size, g.Minimum())-joined)
		for _, w := range inRemovalOrder(outdated) {
			if w.InRay() && unavailable >= g.MaxUnavailable {
				break
			}
			if w.InRay() {
				unavailable++
			}
			out.Commands = append(out.Commands, drain(c.Now, w, g, reason{kind: Outdated}))
			target = target.Replacing(size, c.Now.Add(g.DrainTimeout.Length()+view.TargetTimeout))
		}
		out.Targets[g.Name] = target
	}
	return out
}
