package jobs

import (
	"slices"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func (s *fixture) requireGap(want fleet.LogGap) {
	s.Helper()
	if got := s.Records["a"].LogGap; got != want {
		s.Fatalf("the gap in the log is %q, want %q", got, want)
	}
}

func TestADrainedNodesLogIsRecoveredFromItsVM(t *testing.T) {
	s := newFixture(t, fleet.JobSpec{DeletionPolicy: fleet.DeleteCluster})
	s.expect(0, "pending: submit 1")
	s.rayLists(fleet.JobRunning)
	s.Draining = []string{"node"}
	s.expect(0, "running: keep 1")

	// That copy began before the job ended, so it is not the last.
	s.done()
	s.rayLists(fleet.JobFailed)
	s.expect(0, "running: save 1")
	s.Draining, s.Dead = nil, map[string]string{"node": "vm-1"}
	if s.expect(time.Second, "running: recover 1"); s.last.Actions[0].VM != "vm-1" || !slices.Equal(s.last.LogNodes, []string{"node"}) {
		t.Fatalf("the step is %+v", s.last)
	}
	s.done()
	s.expect(0, "failed, clean-up delete_cluster")
	s.requireGap("")
}

func TestALogThatWasNotSavedHasItsReason(t *testing.T) {
	for gap, happen := range map[fleet.LogGap]func(*fixture){
		fleet.LogNodeLost:     func(s *fixture) { s.Dead = map[string]string{"node": "vm-1"} },
		fleet.LogHeadLost:     func(s *fixture) { s.Epoch++ },
		fleet.LogDeleted:      func(s *fixture) { s.Answers = []Answer{{Action: s.last.Actions[0], Rejection: "no such file"}} },
		fleet.LogNeverStarted: func(s *fixture) { s.Listing.Jobs[0].LogURL = "" },
	} {
		s := newFixture(t, fleet.JobSpec{})
		s.expect(0, "pending: submit 1")
		s.rayLists(fleet.JobFailed)
		s.expect(0, "pending: save 1")
		happen(s)
		s.expect(deadNodeLogTimeout, "failed")
		s.requireGap(gap)
	}
}

func TestARetryForgetsTheGapOfTheAttemptBefore(t *testing.T) {
	s := newFixture(t, fleet.JobSpec{MaxRetries: 1})
	s.expect(0, "pending: submit 1")
	s.Epoch++
	s.expect(0, "pending: submit 2")
	s.requireGap("")
}
