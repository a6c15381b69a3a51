package decide

import (
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func TestAnIdleDecisionIsReusedOnlyWhileNothingChanges(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*fixture)
		reused bool
	}{
		"time passes":           {func(s *fixture) { s.Now = s.Now.Add(time.Second); s.idle(58*time.Second, "a1") }, true},
		"idle_timeout is over":  {func(s *fixture) { s.Now = s.Now.Add(3 * time.Second); s.idle(time.Minute, "a1") }, false},
		"a task is pending":     {func(s *fixture) { s.pending(2) }, false},
		"capacity is requested": {func(s *fixture) { s.Ray.CapacityConstraints = [][]scheduling.Demand{{{Resources: cpus(1), Count: 2}}} }, false},
		"a node takes work":     {func(s *fixture) { s.busy("a1") }, false},
		"a VM is gone":          {func(s *fixture) { s.Listing.VMs = nil }, false},
		"the cluster is edited": {func(s *fixture) { s.Specs.Cluster = &fleet.ClusterSpec{MaxWorkers: new(0)} }, false},
		"an action has failed":  {func(s *fixture) { s.Answers.Failures = []fleet.Event{{}} }, false},
		"the ledger is another": {func(s *fixture) { s.Ledger.Revision++ }, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t, "a")
			s.idle(57*time.Second, "a1")
			s.expect(0, "")
			kept := KeepIfIdle(s.Snapshot, Decide(s.Snapshot))
			s.Ray.Nodes = append([]raystate.Node{}, s.Ray.Nodes...)
			test.change(s)
			if _, reused := kept.Reuse(s.Snapshot); reused != test.reused {
				t.Fatalf("reused is %t", reused)
			}
		})
	}
}
