package decide

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/disrupt"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

func (s *fixture) expectEvent(kind fleet.EventKind, removal fleet.RemovalKind, reason string) {
	s.Helper()
	matches := func(e fleet.Event) bool {
		return e.Kind == kind && e.Removal == removal && strings.Contains(e.Reason, reason)
	}
	if !slices.ContainsFunc(s.last.Events, matches) {
		s.Fatalf("the events are %+v, want %q with the removal %q and the reason %q", s.last.Events, kind, removal, reason)
	}
}

func TestRemovalKindIsInItsFirstAndLastEvents(t *testing.T) {
	s := newFixture(t, "a")
	s.idle(time.Hour, "a1")
	s.expect(0, "release a1")
	s.expectEvent(fleet.EventDraining, disrupt.Idle, "idle_timeout")
	s.gone("a1")
	s.expect(time.Second, "")
	s.expectEvent(fleet.EventTerminated, disrupt.Idle, "idle_timeout")
}

func TestLaunchEventTellsInitialSizeFromReplacement(t *testing.T) {
	s := newFixture(t)
	spec := groupSpec("a")
	spec.Replicas = 1
	s.Specs.Groups["a"], s.Specs.NodeTypes["a"] = spec, nodeTypeSpec("a")
	s.expect(0, "launch 1 a")
	s.expectEvent(fleet.EventLaunching, "", "initial size of 1")

	s.answer(nil, "a1")
	s.busy("a1")
	s.expect(time.Second, "")
	s.node("a1").Status = raystate.Draining
	s.expect(time.Second, "launch 1 a")
	s.expectEvent(fleet.EventLaunching, "", "replacing")
}
