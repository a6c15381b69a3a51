//go:build acceptance

package acceptance

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

func (s *fixture) runs(job string) (runs fleet.Runs) {
	s.Helper()
	output, err := s.rayfleet("runs", "--json", "--job", job, s.name)
	s.must(err)
	s.must(json.Unmarshal([]byte(output), &runs))
	return runs
}

func (s *fixture) awaitRun(job string, number int, status fleet.JobStatus) (run fleet.Run) {
	s.Helper()
	s.eventually(fmt.Sprintf("run %d of job %s is %s", number, job, status), func() bool {
		run, _ = s.runs(job).Find(number)
		return run.Status == status
	})
	return run
}

func TestJobsKeepTheirRunsThroughRetriesAndReplacements(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	starts := filepath.Join(s.dir, "starts")
	// Only the second start fails, which is the first attempt of run 2.
	entrypoint := fmt.Sprintf(`echo >>%[1]s; n=$(wc -l <%[1]s); echo "start number $n"; test $n != 2`, starts)
	night := func(number int, attributes string) string {
		return s.oneGroup("", "") + job("night", entrypoint,
			fmt.Sprintf("triggers = { night = %d }\nkeep_runs = 2\nmax_retries = 1\nwait_for_completion = true\n%s", number, attributes))
	}
	w := s.newWorkspace(night(1, ""))
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.apply(night(1, ""))
	w.apply(night(2, ""))
	s.requireContains(s.jobLog("night", "--run=1"), "start number 1")
	w.apply(night(3, `deletion_policy = "delete_cluster"`))
	s.awaitNoVM(lifecycle.Sleeping)

	runs := s.runs("night")
	if len(runs) != 2 || runs[0].Number != 2 || len(runs[0].Attempts) != 2 || runs[0].Attempts[0].Status != fleet.JobFailed || runs[1].Status != fleet.JobSucceeded {
		t.Fatalf("the runs are %+v", runs)
	}
	s.requireContains(s.jobLog("night", "--run=2", "--attempt=1"), "start number 2")
	s.requireContains(s.jobLog("night", "--run=2"), "start number 3")
	s.requireContains(s.jobLog("night"), "start number 4")
	if logs := slices.DeleteFunc(s.files(), func(file string) bool { return !strings.Contains(file, "/night/logs/") }); len(logs) != 3 {
		t.Fatalf("the store has the logs %v", logs)
	}
}

func TestTheScheduledExampleRunsEachDueTimeOnce(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.name = "scheduled"
	w := workspace{s, t.TempDir()}
	s.must(os.CopyFS(w.path, os.DirFS("../examples/scheduled")))
	// On a busy machine a run can take more than a minute, which would skip the next.
	s.must(os.WriteFile(filepath.Join(w.path, "test_override.tf"), fmt.Appendf(nil, `
provider "rayfleet" { local = { store = %q } }
resource "rayfleet_job" "report" { schedule = { cron = "* * * * *", overlap = "allow" } }`, s.store), 0o600))
	w.run(succeeds, "init")
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	if s.job("report").NextRunAt == "" {
		t.Fatalf("the job is %+v", s.job("report"))
	}

	// The autoscaler restarts once while a run is going, and once in the minute after a run.
	s.awaitRun("report", 1, fleet.JobRunning)
	s.kill("", "rayfleet autoscaler")
	first := s.awaitRun("report", 1, fleet.JobSucceeded)
	s.awaitSize("cpu", 0)
	s.kill("", "rayfleet autoscaler")
	second := s.awaitRun("report", 2, fleet.JobSucceeded)
	if second.DueAt.Sub(first.DueAt) != time.Minute || len(first.Attempts)+len(second.Attempts) != 2 {
		t.Fatalf("the runs are %+v", s.runs("report"))
	}
	w.requireEmptyPlans()
	for _, run := range []string{"--run=1", "--run=2"} {
		s.requireContains(s.jobLog("report", run), "report of 2")
	}
}
