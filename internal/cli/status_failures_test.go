package cli

import (
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func TestAFailedRunFailsTheCheckWhileTheNextOneRuns(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.report()
		spec := fleet.JobSpec{Identity: identity("train"), RunID: "run", Run: fleet.JobRun{Entrypoint: "true"}}
		put(f, f.Docs.Job("train"), spec)
		f.run("status", "--check", "--json", "demo").exits(0).says(`"failed_runs": []`)

		series := fleet.RunSeries{LastRun: 4}
		series.Note(fleet.Run{Number: 3, RunID: "run", Status: fleet.JobFailed, FinishedAt: time.Now(), Message: "exit code 2\nmore"})
		put(f, f.Docs.Ledger(), fleet.Ledger{
			Jobs: map[string]fleet.JobRecord{"train": {RunID: "run", Number: 4, Status: fleet.JobRunning}}, RunSeries: map[string]fleet.RunSeries{"train": series},
		})
		f.run("status", "--check", "demo").exits(exitUnhealthy).says(
			"Failed runs:\n  run 3 of job train failed at 2000-01-01T00:00:00Z: exit code 2\n", "rayfleet logs demo --job train --run 3", "has a failed run of job train")

		spec.Suspend = true
		put(f, f.Docs.Job("train"), spec)
		f.run("status", "--check", "demo").exits(0)
	})
}

func TestARunThatFailedUnderTheFirstReleasePassesTheCheck(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.report()
		f.jobWithRecord(fleet.JobRecord{Status: fleet.JobFailed, Attempts: 1})
		f.run("status", "--check", "demo").exits(0).says("train  failed")
	})
}
