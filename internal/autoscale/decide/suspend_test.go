package decide

import (
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/jobs"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// suspendedFixture has one busy node of a fixed group, just told to drain.
func suspendedFixture(t *testing.T, options *fleet.SuspendOptions) *fixture {
	s := newFixture(t, "a")
	s.edit("a", func(g *fleet.GroupSpec) { g.Autoscaling, g.Replicas = false, 1 })
	s.busy("a1")
	s.suspend(true, options)
	s.expect(0, "drain a1")
	s.acceptDrains()
	return s
}

func (s *fixture) suspend(on bool, options *fleet.SuspendOptions) {
	s.edit("a", func(g *fleet.GroupSpec) { g.Suspension = fleet.Suspension{On: on, Options: options} })
}

func TestASuspendedGroupWaitsForItsWorkAndLaunchesNothing(t *testing.T) {
	s := suspendedFixture(t, nil)
	s.pending(1)
	s.expect(24*time.Hour, "")
	s.expectUnmet(scheduling.ReasonSuspended)
	if reason := s.last.Report.Nodes[0].Reason; !strings.Contains(reason, "suspended; waiting for its work") {
		t.Fatalf("the node's reason is %q", reason)
	}
	s.node("a1").Status = raystate.Dead
	s.expect(0, "terminate a1")
	s.gone("a1")
	s.expect(time.Hour, "")
	s.suspend(false, nil)
	s.expect(0, "launch 1 a")
}

func TestAGracePeriodSurvivesARestartAndCanBeTightened(t *testing.T) {
	s := suspendedFixture(t, &fleet.SuspendOptions{GracePeriod: "1h"})
	s.State = TickState{}
	s.expect(9*time.Minute, "")
	s.suspend(true, &fleet.SuspendOptions{GracePeriod: "10m"})
	s.expect(0, "drain a1")
	s.acceptDrains()
	s.expect(time.Minute, "terminate a1")

	s = suspendedFixture(t, nil)
	s.suspend(true, &fleet.SuspendOptions{Force: new(true)})
	s.expect(0, "drain a1")
	s.acceptDrains()
	s.expect(0, "terminate a1")
}

func TestResumingGivesADrainingNodeTheDrainTimeout(t *testing.T) {
	s := suspendedFixture(t, nil)
	s.suspend(false, nil)
	s.expect(time.Hour, "drain a1")
	s.acceptDrains()
	s.expect(5*time.Minute, "terminate a1")
}

func TestDemandSkipsASuspendedGroup(t *testing.T) {
	s := newFixture(t, "a", "b")
	s.edit("a", func(g *fleet.GroupSpec) { g.Priority, g.MinReplicas = 1, 2 })
	s.suspend(true, nil)
	s.pending(1)
	s.expect(0, "launch 1 b")
}

func (s *fixture) expectStopping(want string) {
	s.Helper()
	got := "staying"
	if stopping := s.Ledger.Stopping; stopping != nil {
		got = map[bool]string{false: "announced", true: "final"}[stopping.Final]
	}
	if got != want {
		s.Fatalf("the head is %s, want %s", got, want)
	}
}

func TestSuspendedHeadStopsAfterItsWorkersAndDrivers(t *testing.T) {
	s := newFixture(t, "a")
	s.idle(0, "a1")
	s.Specs.Cluster.Suspension = fleet.Suspension{On: true, Options: &fleet.SuspendOptions{GracePeriod: "1h"}}
	s.Jobs = &jobs.Listing{}
	s.expect(0, "drain a1")
	s.expectStopping("staying")
	s.gone("a1")
	s.Jobs = &jobs.Listing{Jobs: []fleet.RayJob{{Status: fleet.JobRunning}}}
	s.expect(59*time.Minute, "")
	s.expectStopping("staying")
	s.expect(time.Minute, "")
	s.expectStopping("announced")
}

func TestAHeadStopsOnlyAfterReadingTheSpecsAgain(t *testing.T) {
	for arrives, want := range map[bool]string{false: "final", true: "staying"} {
		s := newFixture(t)
		s.Jobs, s.Ledger.CleanUp, s.SpecsReadAt = &jobs.Listing{}, &fleet.CleanUp{Policy: fleet.DeleteCluster}, s.Now
		for range 3 {
			s.expect(time.Second, "")
			s.expectStopping("announced")
		}
		if s.SpecsReadAt, s.Jobs.At = s.Now, s.Now; arrives {
			s.Specs.Jobs = map[string]fleet.JobSpec{"late": {RunID: "new"}}
		}
		s.expect(time.Second, "")
		s.expectStopping(want)
	}
}

func TestACleanUpKeepsTheHeadWhileASpecIsUnreadable(t *testing.T) {
	s := newFixture(t)
	s.Jobs, s.Ledger.CleanUp, s.Specs.Unreadable = &jobs.Listing{}, &fleet.CleanUp{Policy: fleet.DeleteCluster}, []string{"the spec of a new job"}
	s.expect(time.Second, "")
	s.expectStopping("staying")
	s.Specs.Unreadable = nil
	s.expect(time.Second, "")
	s.expectStopping("announced")
}

func TestCleanUpEmptiesGroupsDespiteTheirMinimums(t *testing.T) {
	s := newFixture(t, "a")
	s.edit("a", func(g *fleet.GroupSpec) { g.MinReplicas = 1 })
	s.idle(0, "a1")
	s.Jobs, s.Ledger.CleanUp = &jobs.Listing{}, &fleet.CleanUp{Policy: fleet.DeleteWorkers, At: s.Now}
	s.expect(0, "drain a1")
	s.gone("a1")
	s.expect(time.Hour, "")
	s.expectStopping("staying")
	s.Jobs = &jobs.Listing{Jobs: []fleet.RayJob{{Status: fleet.JobRunning}}}
	s.expect(0, "launch 1 a")
}
