package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	// quietPeriod is longer than any back-off or timeout of a run, so that nothing is merely waiting when it ends.
	quietPeriod = 6 * time.Minute
	// settlingTime allows for a clock that has gone back an hour.
	settlingTime = 3 * time.Hour
)

// awaitRest requires that the cluster comes to do all that it should, and then nothing for a while.
func (w *world) awaitRest(meanwhile func()) {
	wrongAt := time.Now()
	for deadline := time.Now().Add(settlingTime); w.broken == ""; w.sleep(time.Minute) {
		meanwhile()
		broken, unsettled := w.unsettled()
		if unsettled != "" {
			wrongAt = time.Now()
		}
		switch {
		case time.Since(wrongAt) >= quietPeriod && time.Since(w.movedAt) >= quietPeriod:
			return
		case time.Now().Before(deadline):
		case time.Since(w.movedAt) < 3*quietPeriod:
			w.violate(holdsSteady, "VMs still come and go")
		case unsettled != "":
			w.violate(broken, "%s", unsettled)
		}
	}
}

// unsettled says why the cluster has not settled, or is empty if it has.
func (w *world) unsettled() (rule, string) {
	specs, r := w.specs(), w.ray()
	if unsettled := w.strayVM(specs, r); unsettled != "" {
		return leaksNothing, unsettled
	}
	if missing := w.missingHead(*specs.Cluster, r); missing != "" {
		return healsItself, missing
	}
	for _, v := range w.workers() {
		if n, wanted := v.node, w.ledger.Removals[v.ID].Deadline; n != nil && n.draining && !n.lost && n.deadline.UnixMilli() != wanted.UnixMilli() {
			return tellsDeadlines, fmt.Sprintf("Ray has the deadline %s for %s, and the ledger has %s", n.deadline, v.ID, wanted)
		}
	}
	if wrong := w.wrongTargets(specs, r); wrong != "" {
		return balancesProxies, wrong
	}
	if missing := w.missingRun(); missing != "" {
		return keepsRuns, missing
	}
	if specs.Cluster.Suspension.On {
		return "", ""
	}
	if unsettled := w.unsettledService(specs, r); unsettled != "" {
		return runsServices, unsettled
	}
	for _, name := range slices.Sorted(maps.Keys(specs.Jobs)) {
		spec, record := specs.Jobs[name], w.ledger.Jobs[name]
		if spec.HasActiveSchedule() {
			return runsOnce, "the schedule of job " + name + " has not caught up"
		}
		if !spec.Suspend && !spec.Deleting && (record.RunID != spec.RunID || !record.Status.Finished()) {
			return servesDemand, "job " + name + " has not finished"
		}
	}
	switch {
	case w.ledger.CleanUp != nil:
		return "", ""
	case r == nil:
		return servesDemand, "there is no head"
	default:
		return servesDemand, w.unserved(specs, r)
	}
}

func (w *world) strayVM(specs fleet.Specs, r *ray) string {
	cleanUp := w.ledger.CleanUp
	headMustStop := specs.Cluster.Suspension.On || cleanUp != nil && cleanUp.Policy.EndsHead()
	for _, v := range w.compute.vms {
		group, n := specs.Groups[v.Group], v.node
		switch {
		case v.Owner != w.owner:
		// What a head that has gone leaves stopped is the next head's to remove.
		case r == nil && v.Stopped:
		case r != nil && w.heads.isStandby(v):
		case r == nil || n == nil || n.ray != r || n.lost:
			return v.ID + " is not in the cluster"
		case v.IsHead():
			if headMustStop && len(w.workers()) == 0 {
				return "the head has not gone"
			}
		// These have no deadline for their work.
		case n.draining && n.bundles > 0 && (group.Name == "" || group.Suspension.On || specs.Cluster.Suspension.On):
		// Work that may not restart can reach a node between consolidation's check and its drain.
		// A replica stays for as long as its replacement has no room.
		case n.draining && w.ledger.Removals[v.ID].RestartsActors &&
			slices.ContainsFunc(r.work, func(k *work) bool { return k.pins(n) && (!r.isReplica(k) || r.hasWaitingReplica()) }):
		case group.Name == "" || group.Deleting || group.Suspension.On || cleanUp != nil || headMustStop:
			return v.ID + " should have gone with its group"
		case n.draining:
			return v.ID + " still drains"
		case w.sizeOf(v.Group) > maximumOf(group):
			return "group " + v.Group + " is above its maximum"
		case n.bundles == 0 && w.stayingIn(v.Group) > minimumOf(group) && !slices.ContainsFunc(r.work, func(k *work) bool { return k.on == nil && k.placementGroup != "" }):
			return v.ID + " is idle above its group's minimum"
		}
	}
	return ""
}

// stayingIn leaves out the draining nodes, because work can hold one for ever.
func (w *world) stayingIn(group string) int {
	return int(sum(w.workers(), func(v *vm) float64 { return count(v.Group == group && (v.node == nil || !v.node.draining)) }))
}

func (w *world) sizeOf(group string) int {
	return int(sum(w.workers(), func(v *vm) float64 { return count(v.Group == group) }))
}

// unserved names a minimum, or pending work, that more nodes of some group would serve within the limits.
func (w *world) unserved(specs fleet.Specs, r *ray) string {
	for _, name := range slices.Sorted(maps.Keys(specs.Groups)) {
		group := specs.Groups[name]
		for _, added := range w.offeringsOf(specs, name) {
			if w.sizeOf(name) < minimumOf(group) && w.mayAdd(specs, added, 1) {
				return "group " + name + " is below its minimum"
			}
			for _, k := range r.work {
				if k.on == nil && added.shape.Resources.Covers(k.demand.Resources) && k.suits(added.shape.Labels) && w.mayAdd(specs, added, k.demand.Count-len(r.roomFor(k))) {
					return fmt.Sprintf("%d × %s waits for group %s", k.demand.Count, k.shape, name)
				}
			}
		}
	}
	return ""
}

// offeringsOf returns a VM for each instance type, zone and market that a group may launch.
func (w *world) offeringsOf(specs fleet.Specs, group string) (offerings []*vm) {
	for _, spec := range specs.NodeTypes[specs.Groups[group].NodeType].PerInstanceType() {
		template, _ := spec.Template(*specs.Cluster)
		placements, _ := template.Placements(specs.Cluster.Zones, spec.InstanceTypeInfo)
		for _, placement := range placements {
			v := &vm{shape: template.InGroup(group).Shape}
			v.Group, v.InstanceType, v.Zone, v.Market = group, template.InstanceType, placement.Zone.Name, placement.Market
			v.shape.Labels = fleet.Merge(v.shape.Labels, placement.Labels())
			w.prices.setPrice(v)
			offerings = append(offerings, v)
		}
	}
	return offerings
}

// mayAdd reports whether the limits allow more of a VM at today's prices, which the autoscaler knows by the time that it settles.
func (w *world) mayAdd(specs fleet.Specs, added *vm, more int) bool {
	workers := append(w.workers(), slices.Repeat([]*vm{added}, max(more, 1))...)
	for i, v := range workers {
		workers[i] = new(*v)
		workers[i].leastPrice = v.price
	}
	for _, limit := range limits {
		if !limit.allows(specs, workers, added) {
			return false
		}
	}
	return true
}

// requireNothingLeft follows a destroy that has succeeded. It looks again later, for a request that was still on its way.
func (w *world) requireNothingLeft() {
	for range 2 {
		for _, v := range w.compute.vms {
			if v.Owner == w.owner && !v.Ending {
				w.violate(leaksNothing, "destroy left %s", v.ID)
			}
		}
		if len(w.compute.targets) > 0 {
			w.violate(balancesProxies, "destroy left the targets %v", w.compute.targets)
		}
		if len(w.bucket.objects) > 0 {
			w.violate(leaksNothing, "destroy left %s", strings.Join(slices.Sorted(maps.Keys(w.bucket.objects)), ", "))
		}
		w.sleep(quietPeriod)
	}
}
