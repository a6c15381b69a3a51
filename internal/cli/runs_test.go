package cli

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// jobWithRuns stores the job train. Its run 4 succeeded on a retry, and its run 5 has the given record.
func (f *fixture) jobWithRuns(latest fleet.JobRecord) {
	at := func(minutes time.Duration) time.Time {
		return time.Date(2026, 3, 1, 2, 0, 0, 0, time.UTC).Add(minutes * time.Minute)
	}
	latest.RunID, latest.Number, latest.StartedAt = "new", 5, at(60)
	put(f, f.Docs.Job("train"), fleet.JobSpec{Identity: identity("train"), RunID: "new", Run: fleet.JobRun{Entrypoint: "true"}})
	put(f, f.Docs.Ledger(), fleet.Ledger{
		Jobs: map[string]fleet.JobRecord{"train": latest}, RunSeries: map[string]fleet.RunSeries{"train": {Since: at(0), LastRun: 5}},
	})
	put(f, f.Docs.RunHistory("train"), fleet.RunHistory{Since: at(0), Runs: fleet.Runs{{
		Number: 4, RunID: "old", Status: fleet.JobSucceeded, StartedAt: at(0), FinishedAt: at(5),
		Attempts: []fleet.RunAttempt{
			{Number: 1, SubmissionID: "rayfleet-train-old-1", Status: fleet.JobFailed, Message: "exit code 2\nmore", StartedAt: at(0), FinishedAt: at(1)},
			{Number: 2, SubmissionID: "rayfleet-train-old-2", Status: fleet.JobFailed, Message: "its head was lost", StartedAt: at(1), FinishedAt: at(2), LogGap: fleet.LogHeadLost},
			{Number: 3, SubmissionID: "rayfleet-train-old-3", Status: fleet.JobSucceeded, StartedAt: at(2), FinishedAt: at(5)},
		},
	}}})
	put(f, f.Docs.AttemptLog("train", "rayfleet-train-old-1"), fleet.JobLog{RunID: "old", Attempt: 1, Text: "broken\n"})
	put(f, f.Docs.AttemptLog("train", "rayfleet-train-old-3"), fleet.JobLog{RunID: "old", Attempt: 3, Text: "fine\n"})
	put(f, f.Docs.AttemptLog("train", "rayfleet-train-new-1"), fleet.JobLog{RunID: "new", Attempt: 1, Text: "tonight\n"})
}

func runningUnder(epoch int) fleet.JobRecord {
	return fleet.JobRecord{Status: fleet.JobRunning, Attempts: 1, Attempt: &fleet.JobAttempt{Epoch: epoch}}
}

func TestRunsListsRunsAndTheAttemptsOfRetriedOnes(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.run("runs", "demo").exits(exitFailed).says(`"job" not set`)
		f.run("runs", "--job", "train", "demo").exits(exitFailed).says("has no job named train")
		f.jobWithRecord(fleet.JobRecord{Status: fleet.JobSuspended})
		f.run("runs", "--job", "train", "demo").exits(0).says("has not run yet")
		f.run("runs", "--json", "--job", "train", "demo").exits(0).prints("[]\n")

		f.jobWithRuns(runningUnder(1))
		history := fleet.History{ClusterID: clusterID, Attempts: fleet.AttemptShares{
			"rayfleet-train-old-1": {Job: "train", Run: 4},
			"rayfleet-train-old-2": {Job: "train", Run: 4, Share: fleet.NodeHour(nil)},
			"rayfleet-train-old-3": {Job: "train", Run: 4, Share: fleet.NodeHour(new(1.5))},
			"rayfleet-other-old-1": {Job: "other", Run: 4, Share: fleet.NodeHour(new(9.0))},
		}}
		history.Begin(time.Now())
		put(f, f.Docs.History().Main, history)
		f.run("runs", "--job", "train", "demo").exits(0).prints(`RUN          STATUS     STARTED               TOOK  EST. COST
4            succeeded  2026-03-01T02:00:00Z  5m0s  1.50+
  attempt 1  failed     2026-03-01T02:00:00Z  1m0s  0.00       exit code 2
  attempt 2  failed     2026-03-01T02:01:00Z  1m0s  unknown    its head was lost
  attempt 3  succeeded  2026-03-01T02:02:00Z  3m0s  1.50
5            running    2026-03-01T03:00:00Z  -     -
`)
		f.run("runs", "--json", "--job", "train", "demo").exits(0).says(`"spend": 1.5`, `"spend": 0`, `"cost": null`)
		f.damage("status/demo/history.json")
		f.run("runs", "--job", "train", "demo").exits(0).says("the costs may be incomplete", "5m0s  -")

		f.jobWithRuns(runningUnder(0))
		f.must(f.Docs.Job("train").Delete(f.Context()))
		var runs []struct {
			Run    int
			Status string
		}
		f.must(json.Unmarshal([]byte(f.run("runs", "--json", "--job", "train", "demo").exits(0).says("has been deleted").stdout.String()), &runs))
		if len(runs) != 2 || runs[0].Run != 4 || runs[1].Status != "failed" {
			f.Fatalf("after the loss of the head, the runs are %+v", runs)
		}
	})
}

func TestLogsChoosesARunAndAnAttempt(t *testing.T) {
	withFixture(t, func(f *fixture) {
		logs := func(flags ...string) *outcome {
			return f.run(append([]string{"logs", "--job", "train", "demo"}, flags...)...)
		}
		f.jobWithRuns(runningUnder(1))
		logs().exits(0).prints("tonight\n")
		logs("--attempt=1").exits(0).prints("tonight\n")
		logs("--run=4").exits(0).prints("fine\n")
		logs("--run=4", "--attempt=1").exits(0).prints("broken\n")
		logs("--run=4", "--attempt=1", "--follow").exits(exitJobFailed).prints("broken\n")
		logs("--run=4", "--attempt=2").exits(exitFailed).says("attempt 2 of run 4 of job train has no log", "its head was lost")
		logs("--run=4", "--attempt=4").exits(exitFailed).says("has no attempt 4")
		logs("--run=3").exits(exitFailed).says("no longer kept", "keep_runs")
		logs("--run=6").exits(exitFailed).says("its latest is run 5")
		logs("--run=0").exits(exitFailed).says("numbered from 1")
		f.run("logs", "--run=4", "demo").exits(exitFailed).says("name the job with --job")

		following := logs("--run=5", "--follow")
		f.jobWithRuns(fleet.JobRecord{Status: fleet.JobFailed, Attempts: 1, Message: "exit code 3"})
		f.refresh()
		following.exits(exitJobFailed).says("exit code 3")
	})
}

func TestAReplacedScheduledJobShowsTheLogOfItsLatestRun(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.jobWithRuns(fleet.JobRecord{})
		spec := fleet.JobSpec{Identity: identity("train"), RunID: "newer", Run: fleet.JobRun{Entrypoint: "true"}}
		put(f, f.Docs.Job("train"), spec)
		put(f, f.Docs.Ledger(), fleet.Ledger{})
		f.run("logs", "--job", "train", "demo").exits(exitFailed).says("it has not started")
		spec.Schedule = &fleet.Schedule{Cron: "@daily", Since: time.Now()}
		put(f, f.Docs.Job("train"), spec)
		f.run("logs", "--job", "train", "demo").exits(0).prints("fine\n").says("has not run since it was replaced", "run 4")
	})
}

func TestTheFirstReleasesLogIsThatOfRunOne(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.jobWithRecord(fleet.JobRecord{Status: fleet.JobSucceeded, Attempts: 2})
		put(f, f.Docs.JobLog("train"), fleet.JobLog{RunID: "run", Text: "old\n"})
		f.run("runs", "--job", "train", "demo").exits(0).says("1    succeeded")
		f.run("logs", "--job", "train", "--run", "1", "demo").exits(0).prints("old\n")
	})
}

func TestAScheduledJobShowsItsNextRunAndIsFollowedThroughOne(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.report()
		schedule := &fleet.Schedule{Cron: "0 2 * * *", TimeZone: "Europe/Berlin", Since: time.Now()}
		put(f, f.Docs.Job("train"), fleet.JobSpec{Identity: identity("train"), RunID: "run", Run: fleet.JobRun{Entrypoint: "true"}, Schedule: schedule})
		f.run("status", "demo").exits(0).says("train  scheduled  0         next run at 2000-01-01T02:00:00+01:00")

		first := runningUnder(1)
		first.RunID, first.Number, first.DueAt = "run", 1, time.Now()
		series := fleet.RunSeries{Since: time.Now(), LastRun: 1}
		put(f, f.Docs.Ledger(), fleet.Ledger{Jobs: map[string]fleet.JobRecord{"train": first}, RunSeries: map[string]fleet.RunSeries{"train": series}})
		following := f.run("logs", "--follow", "--job", "train", "demo")

		put(f, f.Docs.AttemptLog("train", first.SubmissionID("train", 1)), fleet.JobLog{RunID: "run", Attempt: 1, Text: "first\n"})
		second := first
		first.Status, second.Number, second.DueAt, series.LastRun = fleet.JobSucceeded, 2, first.DueAt.Add(time.Hour), 2
		series.Note(first.AsRun())
		put(f, f.Docs.Ledger(), fleet.Ledger{Jobs: map[string]fleet.JobRecord{"train": second}, RunSeries: map[string]fleet.RunSeries{"train": series}})
		f.refresh()
		following.exits(0).prints("first\n")
	})
}
