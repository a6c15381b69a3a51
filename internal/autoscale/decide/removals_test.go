package decide

import (
	"fmt"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func TestIdleNodesAreRemovedDownToTheMinimum(t *testing.T) {
	s := newFixture(t, "a")
	s.edit("a", func(g *fleet.GroupSpec) { g.MinReplicas = 1 })
	s.idle(59*time.Second, "a1", "a2")
	s.expect(0, "")
	s.idle(time.Minute, "a1", "a2")
	s.expect(time.Second, "release a1")
	s.acceptDrains()
	// A node that lingers gets a deadline.
	s.expectDeadline(s.Now.Add(idleExitTimeout))
	s.node("a1").Status = raystate.Dead
	s.expect(time.Second, "terminate a1")
	s.gone("a1")
	s.expect(time.Hour, "")
}

func TestARefusedDrainKeepsTheNode(t *testing.T) {
	s := newFixture(t, "a")
	s.idle(time.Minute, "a1")
	s.expect(0, "release a1")
	s.Answers.RefusedDrains = []string{"a1"}
	s.expect(0, "")
	s.expect(time.Second, "")
	s.busy("a1")
	s.expect(time.Hour, "")
}

func TestIdleNodesStayOnlyForDemandThatNeedsThem(t *testing.T) {
	s := newFixture(t, "a")
	s.idle(time.Hour, "a1")
	s.Ray.PlacementGroups = []scheduling.PlacementGroup{{ID: "g", Strategy: scheduling.StrictSpread, Bundles: []scheduling.Demand{{Resources: cpus(1), Count: 2}}}}
	s.expect(0, "launch 1 a")
	s.answer(nil, "a2")
	s.booting("a2")
	s.expect(5*time.Minute, "")
	s.Ray.PlacementGroups, s.Ray.Demands = nil, []scheduling.Demand{{Resources: cpus(64), Count: 1}}
	s.expect(0, "release a1")
}

func TestSwitchingAutoscalingOnRestartsTheIdleClock(t *testing.T) {
	s := newFixture(t, "a")
	s.edit("a", func(g *fleet.GroupSpec) { g.Autoscaling, g.Replicas = false, 2 })
	s.idle(time.Hour, "a1", "a2")
	s.expect(0, "")
	s.edit("a", func(g *fleet.GroupSpec) { g.Autoscaling = true })
	s.expect(0, "")
	s.expect(59*time.Second, "")
	s.expect(time.Second, "release a1, release a2")
}

func TestShrinkingTakesBootingThenIdleThenBusyNodes(t *testing.T) {
	s := newFixture(t, "a")
	s.busy("a1")
	s.idle(0, "a2")
	s.booting("a3")
	lower := func(most int) { s.edit("a", func(g *fleet.GroupSpec) { g.MaxReplicas = &most }) }
	lower(2)
	s.expect(0, "terminate a3")
	s.gone("a3")
	lower(1)
	s.expect(0, "drain a2")
	s.gone("a2")
	lower(0)
	s.expect(0, "drain a1")
	s.acceptDrains()
	// The deadline is in the ledger, so it survives a restart.
	s.State = TickState{}
	s.expect(5*time.Minute-time.Second, "")
	s.expect(time.Second, "terminate a1")
}

func TestAVMOfAnUnansweredLaunchIsNotTerminated(t *testing.T) {
	s := newFixture(t, "a")
	s.pending(1)
	s.expect(0, "launch 1 a")
	s.vm("a1").LaunchToken = s.last.Actions.Launches[0].Token
	s.edit("a", func(g *fleet.GroupSpec) { g.Deleting = true })
	s.expect(0, "launch 1 a")
	s.answer(nil, "a1")
	s.expect(0, "terminate a1")
}

func TestADeadNodeIsReplacedOnceItsPlaceIsFree(t *testing.T) {
	s := newFixture(t, "a")
	s.edit("a", func(g *fleet.GroupSpec) { g.Autoscaling, g.Replicas = false, 1 })
	s.node("a1").Status = raystate.Dead
	s.expect(0, "terminate a1")
	s.expect(time.Hour, "terminate a1")
	s.gone("a1")
	s.expect(0, "launch 1 a")
}

func TestVMIsTerminatedAfterBootTimeout(t *testing.T) {
	s := newFixture(t, "a")
	s.booting("a1")
	s.expect(time.Hour, "")
	s.expect(10*time.Minute, "")
	s.expect(time.Second, "terminate a1")
}

func TestOnlyVMsOfEarlierHeadsAreTerminated(t *testing.T) {
	s := newFixture(t, "a")
	s.booting("a1", "a2", "head")
	s.vm("a1").Epoch, s.vm("a2").Epoch, s.vm("a2").Stopped = 0, 2, true
	s.expect(0, "terminate a1")
	s.expect(time.Hour, "terminate a1")
}

func TestAMissingSpecKeepsItsVMs(t *testing.T) {
	s := newFixture(t, "a")
	s.idle(time.Hour, "a1", "a2")
	delete(s.Specs.Groups, "a")
	s.Specs.Cluster.MaxWorkers = new(1)
	s.expect(0, "")
	if s.expect(time.Hour, ""); len(s.last.Report.Problems) != 1 {
		t.Fatalf("the problems are %q", s.last.Report.Problems)
	}
}

func TestVMOfDeletedGroupIsDrained(t *testing.T) {
	s := newFixture(t, "a")
	delete(s.Specs.Groups, "a")
	s.expect(0, "")
	s.busy("a1")
	s.booting("a2")
	s.expect(0, "drain a1, terminate a2")
}

func TestDrainGetsDeadlineWhenHeadShutdownIsCancelled(t *testing.T) {
	s := newFixture(t, "a")
	s.busy("a1")
	delete(s.Specs.Groups, "a")
	s.Specs.Cluster.Suspension.On = true
	s.expect(0, "drain a1")
	s.acceptDrains()
	s.Specs.Groups["a"], s.Specs.Cluster.Suspension.On = groupSpec("a"), false
	s.expectDeadline(s.Now.Add(5 * time.Minute))
	s.expect(5*time.Minute, "terminate a1")
}

func TestScaleDownClearsBlockedTarget(t *testing.T) {
	s := newFixture(t, "a")
	s.Specs.Cluster.MaxWorkers = new(3)
	s.edit("a", func(spec *fleet.GroupSpec) { spec.MaxReplicas = new(5) })
	s.busy("a1", "a2")
	s.idle(time.Hour, "a3")
	// A departing VM keeps the target from being dropped as unreachable.
	s.node("a1").Status = raystate.Draining
	memory := s.Ledger.Groups["a"]
	memory.Target, memory.TargetUntil = 5, s.Now.Add(time.Hour)
	s.Ledger.Groups["a"] = memory
	s.expect(0, "release a3")
	s.gone("a3")
	s.expect(0, "")
}

func TestIdleNodesStayWhileARequestIsUnreadable(t *testing.T) {
	s := newFixture(t, "a")
	s.idle(time.Hour, "a1")
	s.Specs.LacksRequests = true
	s.expect(0, "")
	s.expect(time.Hour, "")
	s.Specs.LacksRequests = false
	s.expect(0, "release a1")
}

func TestLoweredClusterLimitsAreReached(t *testing.T) {
	for name, limit := range map[string]fleet.ClusterSpec{
		"max_workers":     {MaxWorkers: new(1)},
		"max_resources":   {MaxResources: fleet.Amounts{scheduling.CPU: 1}},
		"max_hourly_cost": {MaxHourlyCost: new(0.1)},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t, "a", "b")
			for _, name := range []string{"a", "b"} {
				s.editType(name, func(spec *fleet.NodeTypeSpec) { spec.HourlyPrice = new(0.1) })
			}
			s.edit("a", func(g *fleet.GroupSpec) { g.MinReplicas = 2 })
			s.idle(0, "a1", "a2", "b1")
			s.busy("b2")
			limit.Zones = s.Specs.Cluster.Zones
			s.Specs.Cluster = &limit
			s.expect(0, "drain b1")
			s.gone("b1")
			s.expect(limitGrace-time.Second, "")
			s.expect(time.Second, "drain a1, drain b2")
			s.gone("a1", "b2")
			s.expect(time.Hour, "")
		})
	}
}

func TestIdleSurplusMakesRoomForAMinimum(t *testing.T) {
	s := newFixture(t, "a", "b")
	s.Specs.Cluster.MaxWorkers = new(3)
	s.busy("a1")
	s.idle(0, "a2", "a3")
	s.edit("b", func(g *fleet.GroupSpec) { g.MinReplicas = 1 })
	s.expect(0, "release a2")
	s.expect(time.Second, "release a2")
	s.gone("a2")
	s.expect(0, "launch 1 b")
}

func TestOnlyTheLatestFailuresKeepTheirLogs(t *testing.T) {
	s := newFixture(t, "a")
	for i := range maxKeptLogs + 1 {
		id := fmt.Sprint("a", i)
		s.vm(id).Stopped = true
		s.expect(time.Second, "terminate "+id)
		s.gone(id)
	}
	if stale := s.last.Actions.StaleLogs; len(stale) != 1 || stale[0] != "a0" || len(s.Ledger.KeptLogs) != maxKeptLogs {
		t.Fatalf("dropped %v and kept %v", stale, s.Ledger.KeptLogs)
	}
}

func TestLogIsDeletedOnlyAfterItsVMTerminates(t *testing.T) {
	s := newFixture(t, "a")
	s.edit("a", func(g *fleet.GroupSpec) { g.MaxReplicas = new(0) })
	s.booting("a1")
	s.expect(0, "terminate a1")
	early := s.last.Actions.StaleLogs
	s.gone("a1")
	if s.expect(0, ""); len(early) > 0 || len(s.last.Actions.StaleLogs) != 1 {
		t.Fatalf("deleted %v while the VM was listed, and %v after", early, s.last.Actions.StaleLogs)
	}
}

func TestRemovingALimitOrRepricingATypeRemovesNoNodes(t *testing.T) {
	s := newFixture(t, "a")
	s.Specs.Cluster.MaxWorkers, s.Specs.Cluster.MaxHourlyCost = new(20), new(12.0)
	s.editType("a", func(spec *fleet.NodeTypeSpec) { spec.HourlyPrice = new(1.0) })
	for i := range 12 {
		s.busy(fmt.Sprint("a", i))
	}
	s.expect(0, "")
	s.Specs.Cluster.MaxWorkers = nil
	s.expect(time.Hour, "")
	// The roll takes one node. At the new price the other eleven would be over the limit too.
	s.editType("a", func(spec *fleet.NodeTypeSpec) { spec.Machine.InstanceType, spec.HourlyPrice = "larger", new(2.0) })
	s.expect(0, "")
	s.expect(time.Minute, "drain a0")
}
