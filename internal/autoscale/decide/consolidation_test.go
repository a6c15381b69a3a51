package decide

import (
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const consolidateAfter = 5 * time.Minute

func restartable(id string, count int64) raystate.Actor {
	return raystate.Actor{ID: id, Move: raystate.MoveByRestart, Needs: scheduling.Demand{Resources: cpus(count), Count: 1}}
}

// hold makes a node busy with these actors and nothing else.
func (s *fixture) hold(id string, actors ...raystate.Actor) {
	node := s.node(id)
	node.Status, node.IdleFor, node.Available = raystate.Busy, 0, fleet.Merge(node.Total)
	for _, actor := range actors {
		node.Available[scheduling.CPU] -= actor.Needs.Resources[scheduling.CPU]
	}
	holders := fleet.Holders{{Kind: fleet.HeldByActors, Count: len(actors)}}
	s.Work.Nodes = fleet.Merge(s.Work.Nodes, map[string]raystate.NodeWork{id: {Holders: holders, Actors: actors, Available: node.Available}})
}

func (s *fixture) editWork(id string, change func(*raystate.NodeWork)) {
	work := s.Work.Nodes[id]
	work.Actors = slices.Clone(work.Actors)
	change(&work)
	s.Work.Nodes[id] = work
}

// drained has Ray accept the drains, and a read of the work show that.
func (s *fixture) drained() {
	for _, drain := range s.last.Actions.Drains {
		s.editWork(drain.VM, func(work *raystate.NodeWork) { work.Draining = true })
	}
	s.acceptDrains()
}

func (s *fixture) priced(group string, size int64, price float64) {
	s.editType(group, func(spec *fleet.NodeTypeSpec) {
		spec.InstanceTypeInfo.Defaults.Resources, spec.HourlyPrice = cpus(size), &price
	})
}

func (s *fixture) consolidate(group string, maxNodes int) {
	s.edit(group, func(g *fleet.GroupSpec) { g.Consolidation = &fleet.Consolidation{After: "5m", MaxNodes: maxNodes} })
}

func (s *fixture) expectStays(id string, want fleet.StayReason) {
	s.Helper()
	nodes := s.last.Report.Nodes
	if got := nodes[slices.IndexFunc(nodes, func(node fleet.NodeReport) bool { return node.ID == id })].Stays; got != want {
		s.Fatalf("%s stays for %q, want %q", id, got, want)
	}
}

func (s *fixture) expectReclaimable(want float64) {
	s.Helper()
	got := 0.0
	for _, group := range s.last.Report.Load.Groups {
		got += group.ReclaimableHourlyCost
	}
	if math.Abs(got-want) > 1e-9 {
		s.Fatalf("%g an hour is reclaimable, want %g", got, want)
	}
}

// afterBurst has three small actors on two nodes of the dear group d. One node of the cheap group c would hold them.
func afterBurst(t *testing.T) *fixture {
	s := newFixture(t, "c", "d")
	s.priced("c", 4, 0.1)
	s.priced("d", 8, 8)
	s.hold("d1", restartable("x", 1), restartable("y", 2))
	s.hold("d2", restartable("z", 1))
	return s
}

// checking returns afterBurst once the replacement has joined.
func checking(t *testing.T) *fixture {
	s := afterBurst(t)
	s.consolidate("d", 3)
	s.expect(0, "")
	s.expectStays("d1", fleet.StaysUntilStable)
	s.expect(consolidateAfter, "launch 1 c")
	s.launched("c1")
	s.expect(time.Minute, "")
	s.idle(time.Hour, "c1")
	s.expect(time.Second, "")
	return s
}

func TestWithoutConsolidationTheSavingIsOnlyReported(t *testing.T) {
	s := afterBurst(t)
	s.expect(0, "")
	s.expect(time.Hour, "")
	s.expectReclaimable(15.9)
	s.expectStays("d1", fleet.StaysNotEnabled)
}

func TestConsolidationReplacesTwoNodesAndRestartsTheLargestActorFirst(t *testing.T) {
	s := checking(t)
	s.expectStays("c1", fleet.StaysAsReplacement)
	s.expect(time.Second, "drain d1, drain d2")
	if deadline := s.last.Actions.Drains[0].Deadline; !deadline.IsZero() {
		t.Errorf("the drain ends work at %s", deadline)
	}
	s.drained()
	s.expect(time.Second, "restart y")
	s.editWork("d1", func(work *raystate.NodeWork) { work.Actors = work.Actors[:1] })
	s.expect(time.Second, "restart x, restart z")
	s.node("d1").Status, s.node("d2").Status = raystate.Dead, raystate.Dead
	s.hold("c1", restartable("x", 1), restartable("y", 2), restartable("z", 1))
	s.expect(time.Second, "terminate d1, terminate d2")
	s.gone("d1", "d2")
	s.consolidate("c", 3)
	s.expect(time.Minute, "")
	s.expect(time.Hour, "")
	s.expectReclaimable(0)
	s.expectStays("c1", fleet.StaysForNoSaving)
	if s.Ledger.LastConsolidation != nil || len(s.Ledger.Disruptions) > 0 {
		t.Errorf("the ledger still has %+v and %+v", s.Ledger.LastConsolidation, s.Ledger.Disruptions)
	}
}

func TestConsolidationLeavesTheMoveOfAReplicaToServe(t *testing.T) {
	s := checking(t)
	s.Serve = &raystate.Serve{Patch: raystate.PatchApplied}
	s.editWork("d1", func(work *raystate.NodeWork) {
		work.Actors[1].Move = raystate.MoveByServe
		work.Actors = append(work.Actors, raystate.Actor{ID: "proxy", Move: raystate.EndsWithReplicas})
	})
	s.expect(time.Second, "drain d1, drain d2")
	s.drained()
	s.expect(time.Second, "restart x, restart z")
}

func TestAReplicaIsNotMovedWhileAnotherWaitsOrStarts(t *testing.T) {
	for name, deployment := range map[string]raystate.Deployment{"waits": {Unplaced: 1}, "starts": {Changing: 1}} {
		t.Run(name, func(t *testing.T) {
			serve := func(s *fixture, d raystate.Deployment) {
				apps := map[string]raystate.Application{"api": {Deployments: []raystate.Deployment{d}}}
				s.Serve = &raystate.Serve{Patch: raystate.PatchApplied, Applications: apps}
				s.editWork("d1", func(work *raystate.NodeWork) { work.Actors[1].Move = raystate.MoveByServe })
			}
			s := afterBurst(t)
			s.consolidate("d", 3)
			serve(s, deployment)
			s.expect(0, "")
			s.expect(consolidateAfter, "")
			s.expect(time.Second, "drain d2")
			s.expectStays("d1", fleet.StaysForServeChange)

			s = checking(t)
			serve(s, deployment)
			s.expect(time.Second, "")
			serve(s, raystate.Deployment{})
			s.expect(time.Second, "drain d1, drain d2")
			// The drain itself makes Serve start a replica, which must not delay the node's other actors.
			s.drained()
			serve(s, deployment)
			s.expect(time.Second, "restart x, restart z")
		})
	}
}

// blockers each make d1 a node that must stay.
var blockers = map[fleet.StayReason]func(*fixture, *raystate.NodeWork){
	fleet.StaysForActor:          func(_ *fixture, w *raystate.NodeWork) { w.Actors[0].Move = raystate.NoMove },
	fleet.StaysForServe:          func(_ *fixture, w *raystate.NodeWork) { w.Actors[0].Move = raystate.MoveByServe },
	fleet.StaysUndisturbed:       func(_ *fixture, w *raystate.NodeWork) { w.Actors[0].Move = raystate.MoveForbidden },
	fleet.StaysForOwner:          func(_ *fixture, w *raystate.NodeWork) { w.OwnsActors = true },
	fleet.StaysForUnknownWork:    func(_ *fixture, w *raystate.NodeWork) { w.Incomplete = true },
	fleet.StaysForTasks:          func(_ *fixture, w *raystate.NodeWork) { w.Holders = fleet.Holders{{Kind: fleet.HeldByTasks}} },
	fleet.StaysForObjects:        func(_ *fixture, w *raystate.NodeWork) { w.Holders = fleet.Holders{{Kind: fleet.HeldByObjects}} },
	fleet.StaysForPlacementGroup: func(s *fixture, _ *raystate.NodeWork) { s.node("d1").PlacementGroups = []string{"pg"} },
	fleet.StaysForDriver:         func(s *fixture, _ *raystate.NodeWork) { s.Work.Drivers = []string{"d1"} },
}

func TestWorkThatCannotMoveKeepsItsNodeAtEveryPhase(t *testing.T) {
	for reason, block := range blockers {
		t.Run(string(reason), func(t *testing.T) {
			s := afterBurst(t)
			s.consolidate("d", 3)
			s.editWork("d1", func(work *raystate.NodeWork) { block(s, work) })
			s.expect(0, "")
			s.expect(consolidateAfter, "")
			s.expect(time.Second, "drain d2")
			s.expectStays("d1", reason)

			s = checking(t)
			s.editWork("d1", func(work *raystate.NodeWork) { block(s, work) })
			s.idle(0, "c1")
			s.expect(4*time.Minute, "")
			if len(s.Ledger.Disruptions) > 0 {
				t.Errorf("the check has not cancelled %+v", s.Ledger.Disruptions)
			}

			s = checking(t)
			s.expect(time.Second, "drain d1, drain d2")
			s.drained()
			s.editWork("d1", func(work *raystate.NodeWork) { block(s, work) })
			s.expect(time.Minute, "restart z")
		})
	}
}

func TestTheCheckNeedsAFreshReadOfTheWork(t *testing.T) {
	s := checking(t)
	s.workIsStale = true
	s.expect(time.Minute, "")
	s.workIsStale = false
	s.node("d1").Available = cpus(1)
	s.expect(time.Second, "")
	s.hold("d1", restartable("x", 1))
	s.expect(time.Second, "drain d1, drain d2")
}

func TestAFailedConsolidationIsRetriedLaterAndLater(t *testing.T) {
	s := afterBurst(t)
	s.consolidate("d", 3)
	s.expect(0, "")
	s.expect(consolidateAfter, "launch 1 c")
	for _, wait := range []time.Duration{10 * time.Minute, 20 * time.Minute, 40 * time.Minute} {
		s.answer(&cloud.Refusal{Kind: cloud.NoCapacity, Cause: errors.New("sold out")})
		s.expect(time.Second, "")
		s.expect(wait-3*time.Minute, "")
		s.expectStays("d1", fleet.StaysForRetry)
		s.expect(time.Hour, "launch 1 c")
	}
}

func TestOnlyANewRestartableActorEndsTheWaitAfterAFailedConsolidation(t *testing.T) {
	s := afterBurst(t)
	s.consolidate("d", 3)
	s.expect(0, "")
	s.expect(consolidateAfter, "launch 1 c")
	s.answer(refusal(cloud.NoCapacity))
	s.expect(time.Second, "")

	s.Work.Nodes["head"] = raystate.NodeWork{Actors: []raystate.Actor{{ID: "supervisor", Move: raystate.NoMove}}}
	s.expect(7*time.Minute, "")
	s.expectStays("d1", fleet.StaysForRetry)

	s.hold("d2", restartable("new", 1))
	s.expect(time.Second, "")
	s.expect(consolidateAfter, "launch 1 c")
}

func TestConsolidationKeepsToItsBudget(t *testing.T) {
	s := newFixture(t, "d")
	s.priced("d", 8, 8)
	s.consolidate("d", 2)
	for _, id := range []string{"d1", "d2", "d3", "d4", "d5"} {
		s.hold(id, restartable("on "+id, 1))
	}
	s.expect(0, "")
	s.expectReclaimable(32)
	s.expect(consolidateAfter, "")
	s.expect(time.Second, "drain d1, drain d2")
}

func TestASmallSavingIsNotWorthABoot(t *testing.T) {
	s := newFixture(t, "c", "d")
	s.priced("c", 4, 0.95)
	s.priced("d", 8, 1)
	s.consolidate("d", 3)
	s.hold("d1", restartable("x", 1))
	s.expect(0, "")
	s.expect(time.Hour, "")
	s.expectStays("d1", fleet.StaysForNoSaving)
}

func TestConsolidationKeepsMinimumsAndCapacityRequests(t *testing.T) {
	s := afterBurst(t)
	s.consolidate("d", 3)
	s.edit("d", func(g *fleet.GroupSpec) { g.MinReplicas = 2 })
	s.expect(0, "")
	s.expect(time.Hour, "")
	s.expectStays("d1", fleet.StaysForMinimum)

	s.edit("d", func(g *fleet.GroupSpec) { g.MinReplicas = 0 })
	s.Ray.CapacityConstraints = [][]scheduling.Demand{{{Resources: cpus(8), Count: 2}}}
	s.expect(time.Hour, "")
	s.expectReclaimable(0)
}

func TestAnIdleNodeOfAMinimumStaysForThePlanThatUsesIt(t *testing.T) {
	s := newFixture(t, "c", "d")
	s.priced("c", 1, 0.1)
	s.priced("d", 8, 8)
	s.consolidate("d", 1)
	s.edit("c", func(g *fleet.GroupSpec) { g.MinReplicas = 1 })
	s.idle(time.Hour, "c1")
	s.hold("d1", restartable("x", 1), restartable("y", 1))
	s.expect(0, "")
	s.expect(consolidateAfter, "launch 1 c")
	s.launched("c2")
	s.idle(0, "c2")
	s.expect(time.Second, "")
	s.expect(time.Second, "drain d1")
}

func TestAPlanThatRayCouldSpoilIsNotBegun(t *testing.T) {
	s := newFixture(t, "d")
	s.priced("d", 8, 8)
	s.consolidate("d", 1)
	// The actors fit only if the largest goes to d2, and Ray may give it to d3.
	s.hold("d1", restartable("x", 3), restartable("y", 2), restartable("z", 2))
	s.hold("d3", raystate.Actor{ID: "p", Needs: scheduling.Demand{Resources: cpus(4), Count: 1}})
	s.hold("d2", raystate.Actor{ID: "q", Needs: scheduling.Demand{Resources: cpus(5), Count: 1}})
	s.expect(0, "")
	s.expect(time.Hour, "")
	s.expectStays("d1", fleet.StaysForRisk)
}

func TestAnOnDemandNodeReturnsToSpot(t *testing.T) {
	s := newFixture(t, "a")
	s.editType("a", func(spec *fleet.NodeTypeSpec) {
		spec.Machine.Market, spec.InstanceTypeInfo.Prices = fleet.SpotFirst, map[fleet.Market]float64{fleet.OnDemand: 1, fleet.Spot: 0.3}
	})
	s.consolidate("a", 1)
	s.hold("a1", restartable("x", 1))
	s.expect(0, "")
	s.expect(consolidateAfter, "launch 1 a")
	if market := s.last.Actions.Launches[0].Placement.Market; market != fleet.Spot {
		t.Errorf("the replacement is %s", market)
	}
}

// roomForOneCheapNode has five full nodes of d. The estimate of a set does not know that c may launch only one node.
func roomForOneCheapNode(t *testing.T) *fixture {
	s := newFixture(t, "c", "d")
	s.priced("c", 8, 0.1)
	s.priced("d", 8, 8)
	s.consolidate("d", 5)
	s.edit("c", func(g *fleet.GroupSpec) { g.MaxReplicas = new(1) })
	for _, id := range []string{"d1", "d2", "d3", "d4", "d5"} {
		s.hold(id, restartable("on "+id, 8))
	}
	return s
}

func TestANodeIsNotReplacedByOneOfTheSamePrice(t *testing.T) {
	s := roomForOneCheapNode(t)
	s.expect(0, "")
	s.expect(consolidateAfter, "launch 1 c")
}

func TestASavingIsFoundSoonAmongManySetsThatOnlySeemToFit(t *testing.T) {
	s := roomForOneCheapNode(t)
	s.edit("d", func(g *fleet.GroupSpec) { g.MaxReplicas = new(5) })
	s.expect(0, "")
	s.expect(consolidateAfter, "")
	for range 10 {
		if s.tick(10*time.Second) == "launch 1 c" {
			return
		}
	}
	t.Error("no consolidation has begun")
}

func TestASavingIsFoundOnceATerminatedVMLeavesRoomForIt(t *testing.T) {
	s := newFixture(t, "c", "d")
	s.priced("c", 4, 0.1)
	s.priced("d", 8, 8)
	s.consolidate("d", 1)
	s.edit("c", func(g *fleet.GroupSpec) { g.MaxReplicas = new(1) })
	s.hold("d1", restartable("x", 1))
	s.vm("c0").Stopped = true
	s.expect(0, "terminate c0")
	s.expect(consolidateAfter, "terminate c0")
	s.gone("c0")
	s.expect(time.Minute, "launch 1 c")
}
