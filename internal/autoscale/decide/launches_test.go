package decide

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func TestALaunchIsCapacityAtEveryStage(t *testing.T) {
	s := newFixture(t, "a")
	s.pending(2)
	s.expect(0, "launch 2 a")
	token := s.last.Actions.Launches[0].Token

	s.vm("a1").LaunchToken = token
	s.expect(time.Minute, "launch 2 a")
	if replay := s.last.Actions.Launches[0].Token; replay != token {
		t.Fatalf("the launch %s was repeated as %s", token, replay)
	}
	s.answer(nil, "a1", "a2")
	s.expect(time.Second, "")
	s.expect(4*time.Minute, "")
	s.booting("a2")
	s.expect(time.Second, "")
	if len(s.Ledger.Launches) > 0 {
		t.Fatalf("the ledger still has %+v", s.Ledger.Launches)
	}
}

func TestAVMThatIsNeverListedIsReplaced(t *testing.T) {
	s := newFixture(t, "a")
	s.pending(1)
	s.expect(0, "launch 1 a")
	s.answer(nil, "a1")
	s.expect(0, "")
	s.expect(s.ListingDelay+time.Second, "")
	s.expect(firstGroupBackoff, "launch 1 a")
}

func TestReplicasIsOnlyTheStartingSize(t *testing.T) {
	s := newFixture(t, "a")
	s.edit("a", func(g *fleet.GroupSpec) { g.UID, g.Replicas, g.MaxReplicas = "new", 5, new(2) })
	s.expect(0, "launch 2 a")
	s.answer(nil, "a1", "a2")
	s.idle(time.Minute, "a1", "a2")
	s.expect(time.Minute, "release a1, release a2")
	s.gone("a1", "a2")
	s.State = TickState{}
	s.expect(time.Second, "")
}

func TestARefusedGroupBacksOffAndDemandMovesOn(t *testing.T) {
	s := newFixture(t, "a", "b")
	s.edit("a", func(g *fleet.GroupSpec) { g.Priority = 1 })
	s.pending(2)
	s.expect(0, "launch 2 a")
	s.answer(&cloud.Refusal{Kind: cloud.NoCapacity, Cause: errors.New("no capacity")}, "a1")
	s.expect(0, "launch 1 b")
	if failure := s.last.Report.Group("a").Backoff; failure == nil || failure.Cause != "no capacity" || failure.Permanent {
		t.Fatalf("reported %+v", failure)
	}
}

func TestBootBackoffGrowsUntilAnEditOrAJoin(t *testing.T) {
	s := newFixture(t, "a")
	s.pending(2)
	s.expect(0, "launch 2 a")
	failRound := func(first, second string) {
		t.Helper()
		s.answer(nil, first, second)
		s.booting(first, second)
		s.vm(first).Stopped, s.vm(second).Stopped = true, true
		s.expect(time.Second, "terminate "+first+", terminate "+second)
		s.gone(first, second)
	}
	failRound("a1", "a2")
	s.expect(time.Second, "")
	s.expectUnmet(scheduling.ReasonBackedOff)
	s.expect(time.Second, "launch 2 a")
	failRound("a3", "a4")
	s.expect(3*time.Second, "")
	s.edit("a", func(*fleet.GroupSpec) {})
	s.expect(0, "launch 2 a")
	failRound("a5", "a6")

	s.expect(firstGroupBackoff, "launch 2 a")
	s.answer(nil, "a7", "a8")
	s.idle(0, "a7", "a8")
	if s.expect(time.Second, ""); s.last.Report.Group("a").Backoff != nil {
		t.Fatal("the group is still backed off")
	}
}

func TestTasksThatRayCountsTwiceLaunchNothing(t *testing.T) {
	s := newFixture(t, "a")
	s.idle(0, "a1", "a2")
	s.expect(0, "")
	s.busy("a1", "a2")
	s.pending(2)
	s.expect(time.Minute, "")
	s.expect(time.Second, "")
	// Still pending after Ray's next report, so they are other tasks.
	s.expect(200*time.Millisecond, "launch 2 a")
}

func TestAGroupWithoutItsNodeTypeKeepsItsVMsAndLaunchesNothing(t *testing.T) {
	s := newFixture(t, "a")
	s.edit("a", func(g *fleet.GroupSpec) { g.MinReplicas = 2 })
	s.idle(time.Hour, "a1")
	delete(s.Specs.NodeTypes, "a")
	s.pending(3)
	if s.expect(time.Hour, ""); !strings.Contains(s.last.Report.Group("a").Waiting, "node type a does not exist") {
		t.Fatalf("reported %+v", s.last.Report.Groups)
	}
}

func TestUnscheduledDemandWithRoomIsReportedStuck(t *testing.T) {
	s := newFixture(t, "a")
	s.idle(time.Hour, "a1")
	s.pending(1)
	s.expect(0, "")
	s.expect(stuckAfter-time.Second, "")
	s.expectUnmet()
	s.expect(time.Second, "")
	s.expectUnmet(scheduling.ReasonStuck)
	if detail := s.last.Report.Unmet[0].Detail; !strings.Contains(detail, "label_selector") {
		t.Fatalf("the likely cause is given as %q", detail)
	}
	s.expect(time.Hour, "")
}

func TestAStuckGPUShareGetsOneNewNode(t *testing.T) {
	s := newFixture(t, "a")
	s.editType("a", func(spec *fleet.NodeTypeSpec) {
		spec.InstanceTypeInfo.Defaults.Resources = scheduling.Resources{scheduling.GPU: scheduling.Units(2)}
	})
	// Each of two devices has 0.4 free.
	s.node("a1").Available = scheduling.Resources{scheduling.GPU: 8000}
	s.Ray.Demands = []scheduling.Demand{{Resources: scheduling.Resources{scheduling.GPU: 5000}, Count: 1}}
	s.expect(0, "")
	s.expect(stuckAfter, "launch 1 a")
	s.answer(nil, "a2")
	s.booting("a2")
	s.expect(time.Second, "")
	// If a whole free device does not help either, more nodes will not.
	s.idle(0, "a2")
	s.expect(time.Second, "")
	s.expect(time.Hour, "")
	s.expectUnmet(scheduling.ReasonStuck)
}

func TestLaunchWaitsForTerminatingVMsUnderALimit(t *testing.T) {
	s := newFixture(t, "a", "b")
	s.edit("a", func(g *fleet.GroupSpec) { g.Priority, g.MaxReplicas = 1, new(1) })
	s.node("a1").Status = raystate.Dead
	s.pending(2)
	s.expect(0, "launch 1 b, terminate a1")
	s.answer(nil, "b1")
	if s.expect(departureTimeout-time.Second, "terminate a1"); s.last.Report.Group("a").WaitingKind != fleet.WaitingForDepartures {
		t.Fatalf("reported %+v", s.last.Report.Groups)
	}
	s.expect(time.Second, "launch 1 b, terminate a1")
}

func TestFailingGroupLaunchesOneVMAtATime(t *testing.T) {
	s := newFixture(t, "a")
	s.edit("a", func(g *fleet.GroupSpec) { g.MinReplicas = 3 })
	for _, id := range []string{"a1", "a2"} {
		s.expect(time.Minute, "launch 3 a")
		s.answer(nil, id)
		s.vm(id).Stopped = true
		s.expect(time.Second, "terminate "+id)
		s.gone(id)
	}
	s.expect(time.Minute, "launch 1 a")
	s.answer(nil, "a3")
	s.booting("a3")
	s.expect(time.Minute, "")
	s.idle(0, "a3")
	s.expect(time.Second, "launch 2 a")
}
