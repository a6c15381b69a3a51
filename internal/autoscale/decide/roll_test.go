package decide

import (
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/disrupt"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func rollingFixture(t *testing.T, most int) *fixture {
	s := newFixture(t, "a")
	s.edit("a", func(g *fleet.GroupSpec) { g.MaxReplicas = &most })
	s.busy("a1", "a2")
	s.editType("a", func(spec *fleet.NodeTypeSpec) { spec.Machine.Image = "new" })
	s.expect(0, "")
	return s
}

func TestARollReplacesOneNodeAtATime(t *testing.T) {
	s := rollingFixture(t, 2)
	s.expect(disrupt.RollDelay, "drain a1")
	s.acceptDrains()
	s.expect(time.Minute, "")
	s.gone("a1")
	s.expect(0, "launch 1 a")
	s.answer(nil, "a3")
	s.booting("a3")
	s.expect(time.Minute, "")
	s.expect(time.Minute, "")
	s.busy("a3")
	s.expect(0, "drain a2")
}

func TestARollWithRoomDrainsOnceTheReplacementHasJoined(t *testing.T) {
	s := rollingFixture(t, 5)
	s.expect(disrupt.RollDelay, "launch 1 a")
	s.launched("a3")
	s.expect(time.Minute, "")
	s.idle(0, "a3")
	s.expect(time.Second, "drain a1")
	s.acceptDrains()

	// The replacement outlasts its idle_timeout, until Ray has noticed that the old node is gone.
	s.idle(4*time.Minute, "a3")
	s.expect(4*time.Minute, "")
	s.expect(time.Minute, "terminate a1")
	s.gone("a1")
	s.expect(time.Second, "launch 1 a")
	s.launched("a4")
	s.expect(time.Minute, "")
	s.node("a1").Status = raystate.Dead
	s.expect(time.Second, "")
	s.expect(time.Minute, "release a3")
}

func TestARollDrainsFirstOnlyTheNodesThatHaveNoRoom(t *testing.T) {
	s := rollingFixture(t, 3)
	s.edit("a", func(g *fleet.GroupSpec) { g.MaxUnavailable = 2 })
	s.expect(0, "")
	s.expect(disrupt.RollDelay, "launch 1 a, drain a2")
}

func TestARollDrainsNothingWhileNewNodesFailToJoin(t *testing.T) {
	s := rollingFixture(t, 5)
	s.expect(disrupt.RollDelay, "launch 1 a")
	for _, id := range []string{"a3", "a4", "a5"} {
		s.launched(id)
		s.vm(id).Stopped = true
		s.expect(time.Second, "terminate "+id)
		s.gone(id)
		s.expect(30*time.Minute, "launch 1 a")
	}
	s.launched("a6")
	s.busy("a6")
	s.expect(time.Second, "launch 1 a")
	s.launched("a7")
	s.idle(0, "a7")
	s.expect(time.Second, "drain a1")
}

func TestARevertedEditCancelsTheRoll(t *testing.T) {
	s := rollingFixture(t, 5)
	s.expect(disrupt.RollDelay, "launch 1 a")
	s.launched("a3")
	s.editType("a", func(spec *fleet.NodeTypeSpec) { spec.Machine.Image = "" })
	s.expect(time.Second, "")
	if len(s.Ledger.Disruptions) > 0 || s.last.Events[0].Kind != fleet.EventKeeping {
		t.Errorf("the disruptions are %+v, after the events %+v", s.Ledger.Disruptions, s.last.Events)
	}
}

func TestPricesLimitsAndAgentsRollNothing(t *testing.T) {
	s := newFixture(t, "a")
	s.busy("a1")
	s.editType("a", func(spec *fleet.NodeTypeSpec) {
		spec.HourlyPrice, spec.Machine.SpotMaxPrice, spec.Agent = new(2.0), new(1.0), "upgraded"
	})
	s.edit("a", func(g *fleet.GroupSpec) { g.Priority, g.MaxReplicas, g.IdleTimeout = 3, new(7), "1s" })
	s.expect(0, "")
	s.expect(time.Hour, "")
}

func TestARollHaltsWhenALimitBlocksTheReplacement(t *testing.T) {
	s := newFixture(t, "a")
	s.Specs.Cluster.MaxResources = fleet.Amounts{scheduling.CPU: 2}
	s.busy("a1", "a2")
	s.editType("a", func(spec *fleet.NodeTypeSpec) { spec.Machine.Resources = fleet.Amounts{scheduling.CPU: 8} })
	s.expect(0, "")
	s.expect(disrupt.RollDelay, "drain a1")
	s.gone("a1")
	for range 3 {
		s.expect(time.Hour, "")
	}
}
