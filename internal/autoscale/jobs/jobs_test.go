package jobs

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// fixture steps one job, named a. Nothing happens in it unless the test says so.
type fixture struct {
	*testing.T
	Input
	last Output
	// history is what the store would hold.
	history fleet.RunHistory
}

func newFixture(t *testing.T, spec fleet.JobSpec) *fixture {
	spec.RunID = "run"
	return &fixture{T: t, Input: Input{
		Now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), Epoch: 1, SpecsComplete: true, Listing: &Listing{}, Specs: map[string]fleet.JobSpec{"a": spec},
	}}
}

func (s *fixture) edit(change func(*fleet.JobSpec)) {
	spec := s.Specs["a"]
	change(&spec)
	s.Specs["a"] = spec
}

// expect lets time pass, steps, and requires the job's status and actions, as in "pending: submit 1".
func (s *fixture) expect(after time.Duration, want string) {
	s.Helper()
	s.Now = s.Now.Add(after)
	s.last = Step(s.Input)
	s.keep()
	got := string(s.Records["a"].Status)
	for _, action := range s.last.Actions {
		got += ": " + strings.TrimSpace(strings.Fields(string(action.Verb))[0]+" "+action.SubmissionID[strings.LastIndex(action.SubmissionID, "-")+1:])
	}
	if s.CleanUp != nil {
		got += ", clean-up " + string(s.CleanUp.Policy)
	}
	if got != want {
		s.Fatalf("got %q, want %q; the record is %+v", got, want, s.Records["a"])
	}
}

// keep takes the last step's result as the next input. It saves the runs at once, and leaves that out of the step's actions.
func (s *fixture) keep() {
	s.Records, s.Series, s.CleanUp, s.Answers = s.last.Records, s.last.Series, s.last.CleanUp, nil
	s.ExpiredSince = s.last.ExpiredSince
	if i := slices.IndexFunc(s.last.Actions, func(action Action) bool { return action.Verb == SaveRuns && action.Job == "a" }); i >= 0 {
		s.history, s.Answers = s.ledger().HistoryOf("a", s.history), []Answer{{Action: s.last.Actions[i]}}
		s.last.Actions = slices.Delete(s.last.Actions, i, i+1)
	}
}

func (s *fixture) ledger() fleet.Ledger { return fleet.Ledger{Jobs: s.Records, RunSeries: s.Series} }

func (s *fixture) rayLists(status fleet.JobStatus) {
	s.Listing = &Listing{Jobs: []fleet.RayJob{{SubmissionID: s.Records["a"].Attempt.SubmissionID, Status: status, Node: "node", LogURL: "url"}}}
}

func (s *fixture) done() { s.Answers = []Answer{{Action: s.last.Actions[0]}} }

// ends has the attempt end and its log saved.
func (s *fixture) ends(outcome fleet.JobStatus) {
	s.rayLists(outcome)
	s.last = Step(s.Input)
	s.keep()
	s.done()
}

func TestAnAttemptIsSubmittedUnderOneIDAndNeverOnceSeen(t *testing.T) {
	s := newFixture(t, fleet.JobSpec{})
	s.expect(0, "pending: submit 1")
	s.expect(time.Minute, "pending: submit 1")
	s.rayLists(fleet.JobRunning)
	s.expect(0, "running: copy 1")
	s.Listing = nil
	s.expect(time.Hour, "running")
	s.Listing = &Listing{}
	s.expect(0, "failed")
}

func TestARunFinishesOnlyWithItsLogSavedOrLost(t *testing.T) {
	s := newFixture(t, fleet.JobSpec{})
	s.expect(0, "pending: submit 1")
	s.rayLists(fleet.JobSucceeded)
	s.expect(0, "pending: save 1")
	s.expect(LogTimeout-time.Second, "pending: save 1")
	s.expect(time.Second, "succeeded")
	s.requireGap(fleet.LogCopyFailed)

	s.edit(func(j *fleet.JobSpec) { j.MaxRetries, j.ActiveDeadline, j.Suspend = 3, "1s", true })
	s.Epoch++
	s.expect(time.Hour, "succeeded")
	s.edit(func(j *fleet.JobSpec) { j.RunID, j.Suspend = "again", false })
	s.expect(0, "pending: submit 1")
}

func TestAnAttemptThatATakeoverLosesIsNotSubmittedAgain(t *testing.T) {
	s := newFixture(t, fleet.JobSpec{MaxRetries: 1})
	s.expect(0, "pending: submit 1")
	s.Term++
	s.expect(0, "pending: submit 2")
	s.expect(time.Minute, "pending: submit 2")
	s.Term++
	s.rayLists(fleet.JobRunning)
	s.expect(0, "running: copy 2")
}

func TestFailuresAndLostHeadsUseUpRetries(t *testing.T) {
	s := newFixture(t, fleet.JobSpec{MaxRetries: 2})
	s.expect(0, "pending: submit 1")
	s.ends(fleet.JobFailed)
	s.expect(0, "pending: submit 2")
	s.Epoch, s.Listing = 2, &Listing{}
	s.expect(0, "pending: submit 3")
	s.Answers = []Answer{{Action: s.last.Actions[0], Rejection: "bad runtime_env"}}
	if s.expect(0, "failed"); s.Records["a"].Message != "bad runtime_env" {
		t.Fatalf("the record is %+v", s.Records["a"])
	}
}

func TestTheDeadlineCountsWaitingAndIsNotRetried(t *testing.T) {
	s := newFixture(t, fleet.JobSpec{ActiveDeadline: "1m", MaxRetries: 5})
	s.expect(0, "pending: submit 1")
	s.rayLists(fleet.JobPending)
	s.expect(59*time.Second, "pending")
	s.expect(time.Second, "pending: stop 1")
	s.ends(fleet.JobFailed)
	s.expect(0, "failed")
}

func TestSuspendingStopsAnAttemptWithoutUsingARetry(t *testing.T) {
	s := newFixture(t, fleet.JobSpec{Suspend: true, ActiveDeadline: "1m"})
	s.expect(0, "suspended")
	s.edit(func(j *fleet.JobSpec) { j.Suspend = false })
	s.expect(time.Hour, "pending: submit 1")
	s.rayLists(fleet.JobRunning)
	s.edit(func(j *fleet.JobSpec) { j.Suspend = true })
	s.expect(0, "running: stop 1")
	s.ends(fleet.JobFailed)
	s.expect(0, "suspended")
	s.edit(func(j *fleet.JobSpec) { j.Suspend = false })
	s.expect(time.Hour, "pending: submit 2")
}

func TestMissingSpecDoesNotStopAJob(t *testing.T) {
	s := newFixture(t, fleet.JobSpec{})
	s.expect(0, "pending: submit 1")
	s.rayLists(fleet.JobRunning)
	spec := s.Specs["a"]
	delete(s.Specs, "a")
	s.expect(0, "running: copy 1")
	spec.Deleting = true
	s.Specs["a"] = spec
	s.expect(0, "running: stop 1")
	s.rayLists(fleet.JobFailed)
	s.expect(0, "running: save 1")
	s.expect(withdrawnLogTimeout, "")
}

func TestCleanUpWaitsForOtherWorkAndAppliesOnce(t *testing.T) {
	s := newFixture(t, fleet.JobSpec{DeletionPolicy: fleet.DeleteWorkers, TTLAfterFinished: "1m"})
	s.expect(0, "pending: submit 1")
	s.ends(fleet.JobSucceeded)
	s.expect(0, "succeeded")
	s.expect(59*time.Second, "succeeded")
	s.Listing = &Listing{Jobs: []fleet.RayJob{{Status: fleet.JobRunning}}}
	s.expect(time.Hour, "succeeded")
	s.Listing = nil
	s.expect(0, "succeeded")
	s.Listing = &Listing{}
	s.expect(0, "succeeded, clean-up delete_workers")

	s.Listing = &Listing{Jobs: []fleet.RayJob{{Status: fleet.JobSucceeded, StartedAt: s.Now.Add(time.Second)}}}
	s.expect(2*time.Second, "succeeded")
	s.expect(time.Hour, "succeeded")
}

func TestRemovingAJobDoesNotEndItsCleanUp(t *testing.T) {
	s := newFixture(t, fleet.JobSpec{ShutdownAfterJobFinishes: new(true)})
	s.expect(0, "pending: submit 1")
	s.ends(fleet.JobFailed)
	s.expect(0, "failed, clean-up delete_cluster")
	delete(s.Specs, "a")
	s.expect(time.Hour, ", clean-up delete_cluster")
	s.Specs["a"] = fleet.JobSpec{RunID: "new"}
	s.expect(0, "pending: submit 1")
}

func TestRulesAreStagedByOutcomeAndTheStrongestWins(t *testing.T) {
	rules := []fleet.DeletionRule{
		{On: fleet.JobSucceeded, Policy: fleet.DeleteSelf, TTL: "20m"},
		{On: fleet.JobSucceeded, Policy: fleet.DeleteCluster, TTL: "10m"},
		{On: fleet.JobSucceeded, Policy: fleet.DeleteWorkers},
		{On: fleet.JobFailed, Policy: fleet.DeleteWorkers, TTL: "1h"},
	}
	s := newFixture(t, fleet.JobSpec{DeletionRules: rules})
	s.expect(0, "pending: submit 1")
	s.ends(fleet.JobSucceeded)
	s.expect(0, "succeeded, clean-up delete_workers")
	s.expect(time.Hour, "succeeded: purge, clean-up delete_self")
	s.done()
	s.expect(0, "succeeded, clean-up delete_self")

	s = newFixture(t, fleet.JobSpec{DeletionRules: rules})
	s.expect(0, "pending: submit 1")
	s.ends(fleet.JobFailed)
	s.expect(0, "failed")
	s.expect(time.Hour, "failed, clean-up delete_workers")
}

func TestAJobThatChoseItsClusterNeverCleansUp(t *testing.T) {
	s := newFixture(t, fleet.JobSpec{DeletionPolicy: fleet.DeleteCluster, ClusterSelector: scheduling.Labels{}})
	s.expect(0, "pending: submit 1")
	s.ends(fleet.JobSucceeded)
	s.expect(time.Hour, "succeeded")
}

func TestASuccessOutlivesAHeadLostBeforeTheLogWasSaved(t *testing.T) {
	s := newFixture(t, fleet.JobSpec{MaxRetries: 1})
	s.expect(0, "pending: submit 1")
	s.rayLists(fleet.JobSucceeded)
	s.expect(0, "pending: save 1")
	s.Epoch, s.Listing = 2, &Listing{}
	s.expect(0, "succeeded")
}

func TestOutsideDriverOnlyDelaysTheSleep(t *testing.T) {
	s := newFixture(t, fleet.JobSpec{DeletionPolicy: fleet.DeleteCluster})
	s.expect(0, "pending: submit 1")
	s.ends(fleet.JobSucceeded)
	s.expect(0, "succeeded, clean-up delete_cluster")
	s.Listing = &Listing{Jobs: []fleet.RayJob{{Status: fleet.JobRunning, StartedAt: s.Now}}}
	s.expect(time.Second, "succeeded")
	s.Listing.Jobs[0].Status = fleet.JobSucceeded
	s.expect(time.Second, "succeeded, clean-up delete_cluster")
}
