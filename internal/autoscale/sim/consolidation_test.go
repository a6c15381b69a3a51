package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const (
	restartsOnlyAllowed rule = "no actor is restarted unless it may restart and its group allows it"
	keepsPinnedNodes    rule = "consolidation drains no node that has an actor that may not restart"
	lowersCost          rule = "consolidation neither raises the cost nor leaves an actor waiting"
	stopsConsolidating  rule = "consolidation stops when demand is steady"
)

func (u *user) drawConsolidation() *fleet.Consolidation {
	return &fleet.Consolidation{After: pick[fleet.Duration](u.clock, "0s", "10s", "1m"), MaxNodes: 1 + u.IntN(3)}
}

// drawActor returns nil for a task.
func (u *user) drawActor() *actor {
	if u.chance(0.4) {
		return nil
	}
	moves := append(slices.Repeat([]raystate.ActorMove{raystate.MoveByRestart}, 12), raystate.NoMove, raystate.MoveByServe, raystate.MoveForbidden)
	return u.newActor(pick(u.clock, moves...))
}

func (c *checker) restarting(p *process, k *work) {
	n := k.on[0]
	c.w.tracef("%s restarts actor %s on %s", p.name, k.actor.id, n.vm.ID)
	c.movedAt = time.Now()
	allowed := slices.ContainsFunc(c.declaredSince(n.vm.specsAsOf), func(d declaration) bool { return d.Groups[n.vm.Group].Consolidation != nil })
	if k.actor.move != raystate.MoveByRestart || !allowed || !n.draining {
		c.violate(restartsOnlyAllowed, "%s ended actor %s on %s", p.name, k.actor.id, n.vm.ID)
	}
}

// consolidateAtRest leaves a cluster at rest with a few actors on many nodes, as after a burst, and then switches consolidation on.
func (u *user) consolidateAtRest() {
	r := u.ray()
	if r == nil || u.broken != "" || u.specs().Cluster.Suspension.On || u.ledger.CleanUp != nil {
		return
	}
	rest := func() (cost float64, running int) {
		u.awaitRest(func() {})
		// Replicas do not count, because a service that has no room for all of them is removed after its timeout.
		placed := slices.DeleteFunc(slices.Clone(r.work), func(k *work) bool { return k.on == nil || r.isReplica(k) })
		return sum(u.workers(), func(v *vm) float64 { return v.price }), len(placed)
	}
	u.setConsolidation(func() *fleet.Consolidation { return nil })
	for range 3 + u.IntN(10) {
		demand := scheduling.Demand{Resources: scheduling.Resources{scheduling.CPU: scheduling.Units(pick[int64](u.clock, 1, 1, 2))}, Count: 1}
		move := raystate.MoveByRestart
		if u.chance(0.1) {
			move = raystate.NoMove
		}
		r.add(&work{demand: demand, actor: u.newActor(move)})
	}
	rest()
	// Work that waits would take the room that consolidation frees, and so raise the demand that is served.
	for _, k := range slices.Clone(r.work) {
		if !r.isReplica(k) && (k.on == nil || k.length > 0 || u.chance(0.5)) {
			r.remove(k)
		}
	}
	costBefore, runningBefore := rest()
	// A minimum or a replica that a limit blocks takes the room that consolidation frees, and its node may cost more than was saved.
	awaitsRoom := r.hasWaitingReplica() ||
		slices.ContainsFunc(slices.Collect(maps.Values(u.specs().Groups)), func(g fleet.GroupSpec) bool { return u.sizeOf(g.Name) < minimumOf(g) })
	pinned := slices.DeleteFunc(u.workers(), func(v *vm) bool {
		mustStay := func(k *work) bool { return k.actor != nil && k.actor.move != raystate.MoveByServe && k.pins(v.node) }
		return v.node == nil || v.node.draining || !slices.ContainsFunc(r.work, mustStay)
	})
	u.setConsolidation(u.drawConsolidation)
	u.movedAt = time.Now()
	avoidsPool := len(u.ledger.Reclaimed) > 0
	if cost, running := rest(); cost > costBefore+fleet.CostTolerance && !awaitsRoom || running < runningBefore {
		u.violate(lowersCost, "%d pieces of work ran at %.2f an hour, and now %d run at %.2f", runningBefore, costBefore, running, cost)
	}
	for _, v := range pinned {
		if v.node.draining && u.ledger.Removals[v.ID].RestartsActors {
			u.violate(keepsPinnedNodes, "%s is draining", v.ID)
		}
	}
	const steadyFor = 25 * time.Minute
	backsOff := awaitsRoom && u.ledger.LastConsolidation != nil
	if u.sleep(steadyFor); (avoidsPool || backsOff) && time.Since(u.movedAt) < steadyFor {
		// A spot pool that had lost a VM is no longer avoided, and may have offered a further saving.
		// Or a node that waited for room has undone the last saving, so the next one has waited for a back-off.
		rest()
		u.sleep(steadyFor)
	}
	// A job's clean-up, which its time to live may have delayed, changes the demand.
	if time.Since(u.movedAt) < steadyFor && u.ledger.CleanUp == nil {
		u.violate(stopsConsolidating, "nodes or actors were moved again after the cluster had come to rest")
	}
}

func (u *user) setConsolidation(draw func() *fleet.Consolidation) {
	groups := u.specs().Groups
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		group := groups[name]
		group.Generation++
		group.Consolidation = draw()
		u.applyUntilDone("set the consolidation of "+name, putGroup(group))
	}
}
