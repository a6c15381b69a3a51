package decide

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/jobs"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

var heldByActor = fleet.Holders{{Kind: fleet.HeldByActors, Class: "Cache", Name: "shared", Count: 1}}

func (s *fixture) expectKilled(want ...string) {
	s.Helper()
	var got []string
	for _, event := range s.last.Events {
		if _, holders, _ := strings.Cut(event.Reason, "holds: "); event.Kind == fleet.EventWorkKilled {
			got = append(got, event.Node+": "+holders)
		}
	}
	if !slices.Equal(got, want) {
		s.Fatalf("killed %q, want %q", got, want)
	}
}

func TestDrainDeadlineReportsKilledWorkOnce(t *testing.T) {
	s := newFixture(t, "a")
	s.busy("a1", "a2")
	s.idle(0, "a3")
	s.Work.Nodes = map[string]raystate.NodeWork{"a1": {Holders: heldByActor}, "a3": {Holders: heldByActor}}
	s.edit("a", func(g *fleet.GroupSpec) {
		g.Suspension = fleet.Suspension{On: true, Options: &fleet.SuspendOptions{GracePeriod: "1m"}}
	})
	s.expect(0, "drain a1, drain a2, drain a3")
	s.expectKilled()
	if held := s.last.Report.Nodes[0].HeldBy; !slices.Equal(held, heldByActor) {
		t.Fatalf("a1 is held by %v", held)
	}
	s.acceptDrains()
	s.node("a3").Status = raystate.Dead
	s.expect(time.Minute, "terminate a1, terminate a2, terminate a3")
	s.expectKilled(`a1: actor "shared" (Cache)`, "a2: tasks or actors")
	s.expect(time.Second, "terminate a1, terminate a2, terminate a3")
	s.expectKilled()
}

func TestAForcedSuspensionNamesTheJobsThatEndWithTheHead(t *testing.T) {
	s := newFixture(t)
	s.Specs.Cluster.Suspension = fleet.Suspension{On: true, Options: &fleet.SuspendOptions{Force: new(true)}}
	s.Jobs = &jobs.Listing{Jobs: []fleet.RayJob{
		{SubmissionID: "train", Status: fleet.JobRunning}, {SubmissionID: "done", Status: fleet.JobSucceeded}, {Status: fleet.JobRunning},
	}}
	for !s.Ledger.HeadHasStopped(1) {
		s.SpecsReadAt = s.Now
		s.expect(time.Second, "")
	}
	s.expectKilled("head: job train, 1 driver")
}

func TestDeletingAGroupBoundsADrainThatHadNoDeadline(t *testing.T) {
	s := newFixture(t, "a")
	s.busy("a1")
	s.node("a1").Status = raystate.Draining
	s.edit("a", func(g *fleet.GroupSpec) { g.Deleting = true })
	s.Ledger.Removals = map[string]fleet.Removal{"a1": {Reason: "Ray was told to drain it"}}
	if deadline := Decide(s.Snapshot).Ledger.Removals["a1"].Deadline; !deadline.Equal(s.Now.Add(5 * time.Minute)) {
		t.Fatalf("at %s the deadline is %s", s.Now, deadline)
	}
}

func TestHolderDetailsAreLimitedAndPreferDrainingNodes(t *testing.T) {
	s := newFixture(t, "a")
	s.Work.Nodes = map[string]raystate.NodeWork{}
	last := ""
	for i := range maxNodesInDetail + 5 {
		last = fmt.Sprintf("a%03d", i)
		s.busy(last)
		s.Work.Nodes[last] = raystate.NodeWork{Holders: heldByActor}
	}
	s.node(last).Status = raystate.Draining
	var counted []string
	for _, node := range Decide(s.Snapshot).Report.Nodes {
		if node.HeldBy.String() == "1 actor" {
			counted = append(counted, node.ID)
		}
	}
	if len(counted) != 5 || slices.Contains(counted, last) {
		t.Fatalf("these nodes have only counts: %v", counted)
	}
}
