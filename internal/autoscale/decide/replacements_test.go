package decide

import (
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

func TestARequestedDrainReplacesABusyNodeFirst(t *testing.T) {
	s := newFixture(t, "a")
	s.hold("a1", restartable("x", 1))
	s.idle(0, "a2")
	s.Specs.Drains = map[string]fleet.DrainRequest{"a1": {}, "a2": {}, "gone": {}}
	s.expect(0, "launch 1 a, drain a2")
	s.gone("a2")
	s.launched("a3")
	s.idle(0, "a3")
	s.expect(time.Second, "drain a1")
	s.drained()
	s.expect(time.Second, "restart x")
}

func TestARequestedDrainGoesAheadWithoutAReplacement(t *testing.T) {
	s := newFixture(t, "a")
	s.busy("a1")
	s.Specs.Drains = map[string]fleet.DrainRequest{"a1": {}}
	s.expect(0, "launch 1 a")
	s.launched("a2")
	s.vm("a2").Stopped = true
	s.expect(time.Second, "drain a1, terminate a2")
	s.gone("a2")
	s.acceptDrains()
	s.expect(5*time.Minute, "terminate a1")
}

func TestARequestGivesAnEndlessDrainADeadline(t *testing.T) {
	s := newFixture(t, "a")
	s.busy("a1")
	s.edit("a", func(g *fleet.GroupSpec) { g.Suspension.On = true })
	s.expect(0, "drain a1")
	s.acceptDrains()
	s.Specs.Drains = map[string]fleet.DrainRequest{"a1": {}}
	s.expect(time.Hour, "drain a1")
	s.acceptDrains()
	s.expect(5*time.Minute, "terminate a1")
}

// atRisk has a busy spot node whose replacement has joined after a rebalance recommendation.
func atRisk(t *testing.T) *fixture {
	s := newFixture(t, "a")
	s.editType("a", func(spec *fleet.NodeTypeSpec) { spec.Machine.Market = fleet.Spot })
	s.hold("a1", restartable("x", 1))
	s.vm("a1").Market, s.AtRisk = fleet.Spot, []string{"a1"}
	s.expect(0, "launch 1 a")
	s.launched("a2")
	s.idle(time.Hour, "a2")
	s.expect(time.Second, "")
	s.expect(5*time.Minute, "")
	return s
}

func TestARebalanceWhoseLaunchIsRefusedTriesAnotherType(t *testing.T) {
	s := newFlexibleFixture(t, fleet.Spot, fleet.Catalog{"first": priced(1, 1), "second": priced(1, 1.2), "third": priced(1, 1.3)})
	s.pending(1)
	s.expectOfferings(0, "1 first x spot")
	s.grantAll()
	s.joinBusyWith("a1", cpus(1))
	s.Ray.Demands, s.AtRisk = nil, []string{"a1"}
	s.expectOfferings(time.Minute, "1 second x spot")
	s.answer(refusal(cloud.NoCapacity))
	s.expectOfferings(time.Second, "1 third x spot")
}

func TestARebalanceWithoutAnInterruptionDisturbsNothing(t *testing.T) {
	s := atRisk(t)
	s.expect(6*time.Minute, "release a2")
	s.gone("a2")
	s.expect(time.Hour, "")
}

func TestAnInterruptionAfterARebalanceLaunchesNoSecondReplacement(t *testing.T) {
	s := atRisk(t)
	s.node("a1").Status = raystate.Draining
	s.expect(time.Second, "")
	s.expect(2*time.Minute, "")
}

func TestARebalanceMovesActorsIfTheGroupHasConsolidation(t *testing.T) {
	s := atRisk(t)
	s.consolidate("a", 1)
	s.expect(time.Second, "drain a1")
	s.drained()
	s.expect(time.Second, "restart x")
}

func TestARebalanceLeavesActorsThatItsReplacementHasNoRoomFor(t *testing.T) {
	s := atRisk(t)
	s.busy("a2")
	s.consolidate("a", 1)
	s.expect(time.Second, "")
}

func TestTheReplacementOfARebalanceIsNotRebalanced(t *testing.T) {
	s := atRisk(t)
	s.vm("a2").Market, s.AtRisk = fleet.Spot, []string{"a1", "a2"}
	s.gone("a1")
	s.hold("a2", restartable("x", 1))
	for range 3 {
		s.expect(time.Minute, "")
	}
}

func TestARollGivesARebalancesDrainADeadline(t *testing.T) {
	s := atRisk(t)
	s.consolidate("a", 1)
	s.expect(time.Second, "drain a1")
	s.acceptDrains()
	if s.expect(time.Second, ""); !s.Ledger.Removals["a1"].Deadline.IsZero() {
		t.Fatalf("the drain has a deadline before the edit: %+v", s.Ledger.Removals)
	}
	s.editType("a", func(spec *fleet.NodeTypeSpec) { spec.Machine.DiskGB++ })
	if s.expect(time.Second, "drain a1"); s.Ledger.Removals["a1"].Deadline.IsZero() {
		t.Errorf("the drain has no deadline after the edit: %+v", s.Ledger.Removals)
	}
}
