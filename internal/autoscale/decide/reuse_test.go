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
		change func(*story)
		reused bool
	}{
		"time passes":           {func(s *story) { s.Now = s.Now.Add(time.Second); s.idle(58*time.Second, "a1") }, true},
		"idle_timeout is over":  {func(s *story) { s.Now = s.Now.Add(3 * time.Second); s.idle(time.Minute, "a1") }, false},
		"a task is pending":     {func(s *story) { s.pending(2) }, false},
		"capacity is requested": {func(s *story) { s.Ray.CapacityConstraints = [][]scheduling.Demand{{{Resources: cpus(1), Count: 2}}} }, false},
		"a node takes work":     {func(s *story) { s.busy("a1") }, false},
		"a VM is gone":          {func(s *story) { s.Listing.VMs = nil }, false},
		"the cluster is edited": {func(s *story) { s.Specs.Cluster = &fleet.ClusterSpec{MaxWorkers: new(0)} }, false},
		"an action has failed":  {func(s *story) { s.Answers.Failures = []fleet.Event{{}} }, false},
		"the ledger is another": {func(s *story) { s.Ledger.Revision++ }, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory(t, "a")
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
