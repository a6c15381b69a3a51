package autoscale

import (
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// targetPatience is how long refusals may hold a target up before the work that it was for has moved on.
const targetPatience = 10 * time.Minute

// setTargets gives groups the sizes that they reach once and need not keep, and ends those that are reached.
func (d *decider) setTargets() {
	for _, g := range d.groups {
		if g.memory.Target > 0 && (len(d.staying(g.workers)) >= min(g.memory.Target, g.Maximum(d.cluster)) || d.Now.After(g.memory.TargetUntil) && !slices.ContainsFunc(g.workers, g.outdated)) {
			g.setTarget(0, time.Time{})
		}
		if !g.memory.Seeded && g.launches() && g.suspended == "" {
			g.memory.Seeded = true
			g.setTarget(g.Replicas, d.Now.Add(targetPatience))
		}
		if g.replacing > 0 {
			g.setTarget(max(g.memory.Target, d.size(g)+g.replacing), d.Now.Add(targetPatience))
		}
	}
}

// dropUnreachableTargets keeps a target that a limit blocks from replacing each node that goes idle.
// One that only waits for the group's own departing VMs, or that holds up a roll, stays.
func (d *decider) dropUnreachableTargets(p packing) {
	for _, unmet := range p.plan.Unmet {
		if unmet.Kind != binpack.KindMinimum || unmet.Reason == scheduling.ReasonBackedOff {
			continue
		}
		if offered := p.problem.Groups[unmet.Index]; offered.Departing == 0 && d.groups[offered.Name].rolling == "" {
			d.groups[offered.Name].setTarget(0, time.Time{})
		}
	}
}

func (g *group) setTarget(size int, until time.Time) {
	if g.memory.Target, g.memory.TargetUntil = size, until; size == 0 {
		g.memory.TargetUntil = time.Time{}
	}
}
