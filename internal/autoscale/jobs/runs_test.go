package jobs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// requireRuns requires each run's status and those of its attempts, as in "1 succeeded [failed succeeded]".
func (s *fixture) requireRuns(want ...string) fleet.Runs {
	s.Helper()
	runs := s.ledger().HistoryOf("a", s.history).Runs
	var got []string
	for _, run := range runs {
		var attempts []fleet.JobStatus
		for _, attempt := range run.Attempts {
			attempts = append(attempts, attempt.Status)
		}
		got = append(got, fmt.Sprint(run.Number, " ", run.Status, " ", attempts))
	}
	if strings.Join(got, ", ") != strings.Join(want, ", ") {
		s.Fatalf("the runs are %q, want %q", got, want)
	}
	return runs
}

func TestEachAttemptKeepsItsOutcomeAndTimes(t *testing.T) {
	s := newFixture(t, fleet.JobSpec{MaxRetries: 1})
	began := s.Now
	s.expect(0, "pending: submit 1")
	s.Epoch++
	s.expect(time.Minute, "pending: submit 2")
	s.requireRuns("1 pending [failed pending]")
	s.Now = s.Now.Add(time.Minute)
	s.ends(fleet.JobSucceeded)
	s.expect(time.Second, "succeeded")
	s.expect(0, "succeeded")

	run := s.requireRuns("1 succeeded [failed succeeded]")[0]
	first := fleet.RunAttempt{
		Number: 1, SubmissionID: "rayfleet-a-run-1", Status: fleet.JobFailed, Message: "its head was lost",
		StartedAt: began, FinishedAt: began.Add(time.Minute), LogGap: fleet.LogHeadLost,
	}
	if last := run.Attempts[1]; run.Attempts[0] != first || last.FinishedAt.Sub(last.StartedAt) != time.Minute || !run.StartedAt.Equal(began) {
		t.Errorf("the run is %+v", run)
	}
	if unsaved := s.Series["a"].Unsaved; len(unsaved) > 0 {
		t.Errorf("the ledger still holds %+v", unsaved)
	}
}

func TestRunsOutlastReplacementsUpToKeepRuns(t *testing.T) {
	s := newFixture(t, fleet.JobSpec{KeepRuns: 2})
	for i := range 3 {
		s.Specs["a"] = fleet.JobSpec{RunID: fmt.Sprint("run", i), KeepRuns: 2}
		s.expect(time.Hour, "pending: submit 1")
		s.ends(fleet.JobSucceeded)
		s.expect(0, "succeeded")
		delete(s.Specs, "a")
		s.expect(0, "")
	}
	s.expect(fleet.DeletedJobRetention-time.Second, "")
	s.requireRuns("2 succeeded [succeeded]", "3 succeeded [succeeded]")
	s.SpecsComplete = false
	s.expect(time.Second, "")
	s.requireRuns("2 succeeded [succeeded]", "3 succeeded [succeeded]")
	s.SpecsComplete = true
	s.expect(0, "")
	s.expect(0, "")
	if s.requireRuns(); len(s.Series) > 0 {
		t.Errorf("the ledger still holds %+v", s.Series)
	}
}

func TestLoweringKeepRunsTrimsTheStoredHistory(t *testing.T) {
	s := newFixture(t, fleet.JobSpec{})
	for _, id := range []string{"first", "second"} {
		s.edit(func(j *fleet.JobSpec) { j.RunID = id })
		s.expect(0, "pending: submit 1")
		s.ends(fleet.JobFailed)
		s.expect(0, "failed")
	}
	s.edit(func(j *fleet.JobSpec) { j.KeepRuns = 1 })
	if s.expect(0, "failed"); len(s.history.Runs) != 1 || s.history.Runs[0].Number != 2 {
		t.Errorf("the store holds %+v", s.history)
	}
}

func TestARunThatIsReplacedWhileSuspendedIsClosed(t *testing.T) {
	s := newFixture(t, fleet.JobSpec{Suspend: true})
	s.expect(0, "suspended")
	s.requireRuns()
	s.edit(func(j *fleet.JobSpec) { j.Suspend = false })
	s.expect(0, "pending: submit 1")
	s.edit(func(j *fleet.JobSpec) { j.Suspend = true })
	s.ends(fleet.JobRunning)
	s.Epoch++
	s.expect(0, "suspended")
	s.Specs["a"] = fleet.JobSpec{RunID: "new"}
	s.expect(0, "pending: submit 1")
	if runs := s.requireRuns("1 failed [suspended]", "2 pending [pending]"); runs[0].Stopped != fleet.StopWithdrawn {
		t.Errorf("the run is %+v", runs[0])
	}
}

func TestARunOfTheFirstReleaseBecomesRunOne(t *testing.T) {
	s := newFixture(t, fleet.JobSpec{})
	s.Records = map[string]fleet.JobRecord{"a": {RunID: "run", Status: fleet.JobFailed, Attempts: 3}}
	s.requireRuns("1 failed [failed]")
	if s.expect(0, "failed"); s.Series["a"].Outcomes.Failing(s.Specs["a"]) {
		t.Error("a failure from before the upgrade raises an alert")
	}
	s.edit(func(j *fleet.JobSpec) { j.RunID = "new" })
	s.expect(0, "pending: submit 1")
	if runs := s.requireRuns("1 failed [failed]", "2 pending [pending]"); runs[0].Attempts[0].Number != 3 {
		t.Errorf("the run is %+v", runs[0])
	}
}

func TestEndlessRetriesKeepTheFirstAttemptAndTheLatest(t *testing.T) {
	s := newFixture(t, fleet.JobSpec{MaxRetries: 1000})
	for attempt := 1; attempt <= 150; attempt++ {
		s.Epoch++
		s.expect(time.Second, fmt.Sprint("pending: submit ", attempt))
	}
	attempts := s.history.Runs[0].Attempts
	if len(attempts) != fleet.MaxKeptAttempts || attempts[0].Number != 1 || attempts[1].Number != 52 {
		t.Errorf("%d attempts are kept, starting with %+v", len(attempts), attempts[:2])
	}
}
