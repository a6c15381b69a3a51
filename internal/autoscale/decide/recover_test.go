package decide

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// newRecoveryFixture has a head in Ray whose option has been switched off, so that no standby is launched.
func newRecoveryFixture(t *testing.T) *fixture {
	s := newFixture(t, "a")
	s.Ledger.Lease.HighAvailability, s.Ray.Session = true, "first"
	s.Ray.Nodes = []raystate.Node{{ID: "node-1", VM: "head"}}
	return s
}

// recoverOn starts Ray's control service again on a VM. Ray still lists the earlier head, and has lost request_resources().
func (s *fixture) recoverOn(vm string) {
	stored, err := json.Marshal(s.Ledger)
	if s.Ledger = (fleet.Ledger{}); err != nil || json.Unmarshal(stored, &s.Ledger) != nil {
		s.Fatalf("the ledger cannot be stored: %v", err)
	}
	s.HeadVM, s.Ray.Nodes = vm, append(s.Ray.Nodes, raystate.Node{ID: "node-2", VM: vm})
	s.Ray.CapacityConstraints = nil
}

func TestWorkersThatLookIdleAfterARecoveryGetTheirWholeTimeout(t *testing.T) {
	for _, vm := range []string{"head", "standby"} {
		t.Run(vm, func(t *testing.T) {
			s := newRecoveryFixture(t)
			s.busy("a1")
			s.expect(0, "")
			s.recoverOn(vm)
			s.idle(time.Hour, "a1")
			s.expect(time.Second, "")
			s.expect(59*time.Second, "")
			s.expect(time.Second, "release a1")
		})
	}
}

func TestARecoveryBeforeTheFirstReadOfRayRemovesNoWorker(t *testing.T) {
	s := newRecoveryFixture(t)
	s.idle(time.Hour, "a1")
	s.expect(0, "")
	s.expect(time.Minute, "release a1")
}

func TestRaysFirstRepliesAfterARecoveryRemoveNoWorker(t *testing.T) {
	s := newRecoveryFixture(t)
	s.edit("a", func(g *fleet.GroupSpec) { g.IdleTimeout = "0s" })
	s.busy("a1")
	s.expect(0, "")
	s.recoverOn("standby")
	s.idle(time.Hour, "a1")
	s.expect(time.Second, "")
	s.expect(unreliableFor-time.Millisecond, "")
	s.expect(time.Millisecond, "release a1")
}

func TestRequestResourcesOutlivesARecovery(t *testing.T) {
	for name, end := range map[string]func(*fixture){
		"until it is cleared": func(s *fixture) { s.Ray.CapacityWasCleared = true },
		"until the session ends": func(s *fixture) {
			s.Ray.Session = "second"
			s.expect(time.Second, "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newRecoveryFixture(t)
			inGroup := []scheduling.Selector{{scheduling.NewConstraint(scheduling.LabelGroup, false, "a")}}
			s.Ray.CapacityConstraints = [][]scheduling.Demand{{{Resources: cpus(1), Selectors: inGroup, Count: 1}}}
			s.idle(time.Hour, "a1")
			s.expect(0, "")
			s.recoverOn("standby")
			s.expect(time.Second, "")
			s.expect(time.Hour, "")
			end(s)
			s.expect(time.Minute, "release a1")
		})
	}
}
