package provision

import (
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// UpdateTargets returns each group's target. It clears those that are reached or have timed out, gives a new group its initial size,
// and raises a target by the group's count in replacing, which is of the busy nodes that the cloud is about to take back.
func UpdateTargets(c *view.Cluster, removals view.Removals, unlisted view.Unlisted, replacing map[string]int) view.Targets {
	targets, until := make(view.Targets, len(c.Groups)), c.Now.Add(view.TargetTimeout)
	for _, g := range c.Groups {
		target := view.Target{Size: g.Record.Target, Until: g.Record.TargetUntil, Kind: g.Record.TargetKind, InitialSizeUsed: g.Record.InitialSizeUsed}
		if target.Size > 0 {
			reached := len(removals.Staying(g.Workers)) >= min(target.Size, g.Maximum(c.Spec))
			if timedOut := c.Now.After(target.Until) && !slices.ContainsFunc(g.Workers, g.Outdated); reached || timedOut {
				target = target.Cleared()
			}
		}
		if !target.InitialSizeUsed && g.CanLaunch() && g.Suspended == nil {
			target.InitialSizeUsed = true
			target = target.With(fleet.TargetInitialSize, g.Replicas, until)
		}
		if count := replacing[g.Name]; count > 0 {
			target = target.Replacing(g.Size(removals, unlisted)+count, until)
		}
		targets[g.Name] = target
	}
	return targets
}
