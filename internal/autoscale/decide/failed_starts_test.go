package decide

import (
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

var (
	noCapacity = cloud.StopReason{Kind: cloud.NoCapacity, Message: "Server.InsufficientInstanceCapacity"}
	badKey     = cloud.StopReason{Kind: cloud.Forbidden, Message: "Client.InvalidKMSKey.InvalidState"}
)

// stopAfterLaunch has the cloud accept the open launch of one VM, and then terminate that VM.
func (s *fixture) stopAfterLaunch(id string, reason cloud.StopReason) {
	placement := s.last.Actions.Launches[0].Placement
	s.answer(nil, id)
	vm := s.vm(id)
	vm.Zone, vm.Market, vm.Stopped, vm.Ending, vm.StopReason = placement.Zone.Name, placement.Market, true, true, reason
}

func TestZoneBackoffGrowsUntilAVMJoins(t *testing.T) {
	s := newFixture(t, "a")
	s.edit("a", func(g *fleet.GroupSpec) { g.MinReplicas = 1 })
	s.expect(0, "launch 1 a")
	for round, id := range []string{"a1", "a2", "a3"} {
		s.stopAfterLaunch(id, noCapacity)
		s.expect(time.Second, "")
		if failure := s.last.Report.Group("a").Backoff; failure == nil || failure.Rounds != round+1 || failure.Permanent || !strings.Contains(failure.Cause, noCapacity.Message) {
			t.Fatalf("round %d reported %+v", round+1, failure)
		}
		s.gone(id)
		s.expect(firstOfferingBackoff<<round-time.Second, "")
		s.expect(time.Second, "launch 1 a")
	}
	s.answer(nil, "a4")
	s.idle(0, "a4")
	if s.expect(time.Second, ""); len(s.Ledger.UnavailableOfferings) > 0 {
		t.Fatalf("after a join the ledger has %+v", s.Ledger.UnavailableOfferings)
	}
}

func TestOnlyCapacitySendsAStoppedWorkersReplacementElsewhere(t *testing.T) {
	s := spotFirstFixture(t)
	s.edit("a", func(g *fleet.GroupSpec) { g.MinReplicas = 1 })
	s.expectLaunchIn(0, "a", "x", fleet.Spot)
	s.stopAfterLaunch("a1", noCapacity)
	s.expectLaunchIn(time.Second, "a", "y", fleet.Spot)

	s.stopAfterLaunch("a2", badKey)
	s.expect(time.Second, "")
	if failure := s.last.Report.Group("a").Backoff; failure == nil || !failure.Permanent || failure.VM != "" || !strings.Contains(failure.Cause, badKey.Message) {
		t.Fatalf("reported %+v", failure)
	}
	s.expectLaunchIn(firstGroupBackoff, "a", "y", fleet.Spot)

	s.stopAfterLaunch("a3", cloud.StopReason{Message: "Client.InstanceInitiatedShutdown"})
	s.expect(time.Second, "")
	if failure := s.last.Report.Group("a").Backoff; failure.Permanent || failure.VM != "a3" || !strings.Contains(failure.Cause, "InstanceInitiatedShutdown") {
		t.Fatalf("reported %+v", failure)
	}
}
