package autoscale

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// limitGrace lets an apply that lowers a cluster's limits go on to lower its
// groups, before a node that is busy or part of a minimum is given up for the limit.
const limitGrace = 15 * time.Second

func (d *decider) drain(w *worker, g *group, reason string) {
	d.remove(w, fleet.Removal{Reason: reason, Deadline: d.Now.Add(g.DrainTimeout.Length())})
}

// shrinkGroups brings each group down to its maximum. VMs that are not listed yet go first, as soon as they are.
func (d *decider) shrinkGroups() {
	for _, g := range sortedValues(d.groups) {
		staying, most := d.staying(g.workers), g.Maximum(d.cluster)
		// A maximum that the user did not give only stops launches, so that removing max_workers removes no node.
		if len(staying) <= most || g.Autoscaling && !g.Deleting && g.MaxReplicas == nil {
			continue
		}
		reason := fmt.Sprintf("the group may have at most %d", most)
		if g.Deleting {
			reason = "the group is being deleted"
		}
		for _, w := range cheapestToLose(staying)[:len(staying)-most] {
			d.drain(w, g, reason)
		}
	}
}

// shrinkCluster brings the workers within the cluster's limits, from the groups' surplus if it can.
func (d *decider) shrinkCluster() {
	staying := d.staying(d.workers)
	usage := d.usageBeforePriceRises(staying...)
	if d.overLimit(usage, usage) == "" {
		return
	}
	d.out.Memory.overLimitSince = cmp.Or(d.Memory.overLimitSince, d.Now)
	graceOver := d.Now.Sub(d.out.Memory.overLimitSince) >= limitGrace

	sizes := countByGroup(staying)
	cheapestToLose(staying)
	for _, sparingMinimums := range []bool{true, false} {
		for _, w := range staying {
			g := d.groups[w.Group]
			if g == nil || d.departing(w) || sparingMinimums && sizes[g.Name] <= g.Minimum() {
				continue
			}
			limit := d.overLimit(usage, d.usageBeforePriceRises(w))
			if limit == "" || !graceOver && (!sparingMinimums || w.is(raystate.Busy)) {
				continue
			}
			d.drain(w, g, "the cluster is above "+limit)
			sizes[g.Name]--
			usage.Add(-1, d.resourcesOf(w), d.priceBeforeRises(w))
		}
	}
}

func (d *decider) usageBeforePriceRises(workers ...*worker) (usage binpack.Usage) {
	for _, w := range workers {
		usage.Add(1, d.resourcesOf(w), d.priceBeforeRises(w))
	}
	return usage
}

// overLimit names a limit that usage exceeds and that part contributes to, if there is one.
func (d *decider) overLimit(usage, part binpack.Usage) string {
	if most := d.cluster.MaxWorkers; most != nil && usage.Workers > *most {
		return "max_workers"
	}
	if most := d.cluster.MaxHourlyCost; most != nil && usage.HourlyCost > *most+fleet.CostTolerance && part.HourlyCost > 0 {
		return "max_hourly_cost"
	}
	for _, name := range slices.Sorted(maps.Keys(d.cluster.MaxResources)) {
		if usage.Resources[name] > d.cluster.MaxResources[name] && part.Resources[name] > 0 {
			return "max_resources for " + name
		}
	}
	return ""
}

// mayDrainIdle reports whether Ray calls the worker idle and has not just refused to let it go.
func (d *decider) mayDrainIdle(w *worker) bool {
	_, refused := d.out.Memory.refusedAt[w.ID]
	return w.is(raystate.Idle) && !refused && !d.departing(w) && d.groups[w.Group] != nil && !d.mayHoldUnsavedLog(w)
}

// idleTooLong reports whether the worker goes unless pending demand or its group's minimum needs it.
func (d *decider) idleTooLong(w *worker) bool {
	g := d.groups[w.Group]
	return d.mayDrainIdle(w) && g.Autoscaling &&
		min(w.node.IdleFor, d.Now.Sub(g.memory.AutoscalingSince)) >= g.IdleTimeout.Length()
}

// joinedByGroup counts the workers that can hold up a minimum. A booting one may yet fail.
func (d *decider) joinedByGroup() map[string]int {
	return countByGroup(slices.DeleteFunc(d.staying(d.workers), func(w *worker) bool { return !w.inRay() }))
}

func (d *decider) removeIdle(p packing) {
	var unneeded []*worker
	for i, node := range p.problem.Nodes {
		if node.Spare && p.plan.Needed[i] == 0 {
			unneeded = append(unneeded, p.workers[i])
		}
	}
	// A request that cannot be read may need any of them.
	if len(unneeded) == 0 || d.Specs.LacksRequests {
		return
	}
	joined := d.joinedByGroup()
	for _, w := range cheapestToLose(unneeded) {
		if g := d.groups[w.Group]; joined[g.Name] > g.Minimum() {
			joined[g.Name]--
			// A size that the group has yet to reach would only buy this node again.
			g.setTarget(0, time.Time{})
			d.remove(w, fleet.Removal{Reason: fmt.Sprintf("it has been idle for its idle_timeout of %s", g.IdleTimeout), IfIdle: true})
		}
	}
}

// makeRoomForMinimums gives up idle surplus early when max_workers keeps another group below its minimum.
func (d *decider) makeRoomForMinimums(p packing) {
	missing := -len(d.out.Ledger.Removals)
	for _, unmet := range p.plan.Unmet {
		if unmet.Kind == binpack.KindMinimum && unmet.Reason == scheduling.ReasonMaxWorkers {
			g := d.groups[p.problem.Groups[unmet.Index].Name]
			missing += max(g.Minimum()-d.size(g), 0)
		}
	}
	if missing <= 0 {
		return
	}
	joined := d.joinedByGroup()
	for _, w := range cheapestToLose(d.staying(d.workers)) {
		if missing > 0 && d.mayDrainIdle(w) && joined[w.Group] > d.groups[w.Group].Minimum() {
			missing--
			joined[w.Group]--
			d.remove(w, fleet.Removal{Reason: "it is idle, and another group's minimum needs its place under max_workers", IfIdle: true})
		}
	}
}

func countByGroup(workers []*worker) map[string]int {
	counts := map[string]int{}
	for _, w := range workers {
		counts[w.Group]++
	}
	return counts
}
