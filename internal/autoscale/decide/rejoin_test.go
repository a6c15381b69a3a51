package decide

import (
	"slices"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/disrupt"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// restartRay begins a session that has no node and no demand.
func (s *fixture) restartRay() {
	s.Ledger.Session = "earlier"
	s.Ray, s.Work = raystate.Cluster{Session: "later"}, raystate.Work{}
}

func TestWorkersGetABoundedTimeToRejoin(t *testing.T) {
	s := newFixture(t, "a")
	s.edit("a", func(g *fleet.GroupSpec) { g.BootTimeout = "1m" })
	s.busy("a1", "a2")
	s.booting("a3")
	s.expect(0, "")
	s.restartRay()
	s.pending(3)
	s.expect(time.Hour, "")
	if node := s.last.Report.Nodes[0]; node.State != fleet.NodePending || node.Reason == "" {
		t.Errorf("the report has %+v", node)
	}
	s.busy("a1", "a3")
	s.pending(0)
	s.expect(5*time.Minute, "")
	if joined := slices.DeleteFunc(s.last.Events, func(e fleet.Event) bool { return e.Kind != fleet.EventJoined }); len(joined) != 2 {
		t.Errorf("the joins are %+v", joined)
	}
	s.expect(time.Second, "terminate a2")
	if s.Ledger.Removals["a2"].Kind != disrupt.RejoinTimedOut || s.Ledger.Groups["a"].Backoff != nil {
		t.Errorf("the ledger is %+v", s.Ledger)
	}
}

func TestAWriteThatSeemedToFailDoesNotShortenTheTimeToRejoin(t *testing.T) {
	s := newFixture(t, "a")
	s.edit("a", func(g *fleet.GroupSpec) { g.BootTimeout = "1m" })
	s.booting("a1")
	s.expect(0, "")
	before := s.State
	s.restartRay()
	s.expect(4*time.Minute, "")
	s.State = before
	s.expect(4*time.Minute, "")
}

// A worker that version 0.1.0 launched terminates itself instead of rejoining.
func TestAWorkerThatStopsInsteadOfRejoiningIsReplacedAtOnce(t *testing.T) {
	s := newFixture(t, "a")
	s.busy("a1")
	s.restartRay()
	s.pending(1)
	s.expect(0, "")
	// A new autoscaler knows of the restart only from the ledger.
	s.State = TickState{}
	s.vm("a1").Stopped = true
	s.expect(time.Second, "launch 1 a, terminate a1")
}

func TestARestartEndsTheDrainsThatWereOpen(t *testing.T) {
	s := rollingFixture(t, 2)
	s.expect(disrupt.RollDelay, "drain a1")
	s.acceptDrains()
	s.restartRay()
	s.expect(time.Second, "terminate a1")
}

func TestARollWaitsForItsWorkersToRejoin(t *testing.T) {
	s := rollingFixture(t, 5)
	s.expect(disrupt.RollDelay, "launch 1 a")
	s.launched("a3")
	s.expect(time.Second, "")
	s.restartRay()
	s.idle(0, "a3")
	s.expect(time.Second, "")
	s.idle(0, "a1", "a2")
	s.expect(time.Second, "drain a1")
}

func TestARestartCancelsAConsolidation(t *testing.T) {
	s := newFixture(t, "a")
	s.edit("a", func(g *fleet.GroupSpec) { g.Consolidation = &fleet.Consolidation{After: "1m", MaxNodes: 1} })
	s.busy("a1")
	s.Ledger.Disruptions = []fleet.Disruption{{Kind: disrupt.Consolidated, Nodes: []string{"a1"}, Phase: fleet.PhaseChecking, Since: s.Now}}
	s.restartRay()
	s.expect(time.Second, "")
	if len(s.Ledger.Disruptions) > 0 {
		t.Errorf("the disruptions are %+v", s.Ledger.Disruptions)
	}
}
