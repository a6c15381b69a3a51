package decide

import (
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// acceptDrains has Ray show the drains of the last decision.
func (s *fixture) acceptDrains() {
	for _, drain := range s.last.Actions.Drains {
		node := s.node(drain.VM)
		node.Status, node.DrainDeadline = raystate.Draining, drain.Deadline.Truncate(time.Millisecond)
	}
}

// expectDeadline requires that a1 is drained with this deadline, across a restart, until Ray shows it.
func (s *fixture) expectDeadline(want time.Time) {
	s.Helper()
	s.expect(0, "drain a1")
	s.State = TickState{}
	s.expect(time.Second, "drain a1")
	if got := s.last.Actions.Drains[0].Deadline; !got.Equal(want) {
		s.Fatalf("Ray is sent the deadline %v, want %v", got, want)
	}
	s.acceptDrains()
	s.expect(time.Second, "")
}

func (s *fixture) gracePeriod(length fleet.Duration) {
	s.suspend(true, &fleet.SuspendOptions{GracePeriod: length})
}

func TestAnEditedDeadlineReachesRay(t *testing.T) {
	s := suspendedFixture(t, nil)
	began := s.Now
	for _, length := range []fleet.Duration{"1h", "10m0.0005s", "2h"} {
		s.gracePeriod(length)
		s.expectDeadline(began.Add(length.Length()))
	}

	// A second edit comes before Ray has shown the first.
	s.gracePeriod("3h")
	s.expect(0, "drain a1")
	s.acceptDrains()
	s.suspend(true, nil)
	s.expectDeadline(time.Time{})
}

func TestASpotNoticesDeadlineIsReplacedOnlyByAnEarlierOne(t *testing.T) {
	s := suspendedFixture(t, &fleet.SuspendOptions{GracePeriod: "1h"})
	began := s.Now
	s.node("a1").DrainDeadline = began.Add(2 * time.Minute)
	s.expect(0, "")
	s.suspend(true, nil)
	s.expect(0, "")
	s.gracePeriod("1m")
	s.expectDeadline(began.Add(time.Minute))

	// A later notice does not postpone the deadline either.
	s.node("a1").DrainDeadline = began.Add(2 * time.Minute)
	s.expectDeadline(began.Add(time.Minute))
}

func TestAForcedTerminationWaitsOnlyBrieflyForRay(t *testing.T) {
	s := newFixture(t, "a")
	s.busy("a1")
	s.suspend(true, &fleet.SuspendOptions{Force: new(true)})
	s.expect(0, "drain a1")
	s.expect(overdueDrainTimeout-time.Second, "drain a1")
	s.expect(time.Second, "terminate a1")
	s.expect(time.Second, "terminate a1")
}
