package cli

import (
	"io"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// jobWithRecord stores the job train, and its record.
func (f *fixture) jobWithRecord(record fleet.JobRecord) {
	record.RunID = "run"
	put(f, f.Docs.Job("train"), fleet.JobSpec{Identity: identity("train"), RunID: "run", Run: fleet.JobRun{Entrypoint: "true"}})
	put(f, f.Docs.Ledger(), fleet.Ledger{Jobs: map[string]fleet.JobRecord{"train": record}})
}

// jobPrinted stores a part of the first attempt's log.
func (f *fixture) jobPrinted(whole string, start, end int64) {
	log, err := fleet.JobLogStream{ReadCloser: io.NopCloser(strings.NewReader(whole[start:end])), Start: start, End: end}.Compress()
	f.must(err)
	log.RunID, log.Attempt = "run", 1
	put(f, f.Docs.JobLog("train"), log)
}

func TestAMissingJobLogIsExplained(t *testing.T) {
	withFixture(t, func(f *fixture) {
		for reason, record := range map[string]fleet.JobRecord{
			"it has not started":                                      {Status: fleet.JobSuspended},
			"none has been copied to the store yet":                   {Status: fleet.JobRunning, Attempts: 1},
			"delete_self has purged it":                               {Status: fleet.JobSucceeded, Attempts: 1, AppliedPolicy: fleet.DeleteSelf, Purged: true},
			"its entrypoint never started: no such X":                 {Status: fleet.JobFailed, Attempts: 1, LogGap: fleet.LogNeverStarted, Message: "no such X"},
			"none is in the store":                                    {Status: fleet.JobFailed, Attempts: 1},
			"none was copied to the store, because its head was lost": {Status: fleet.JobFailed, Attempts: 1, LogGap: fleet.LogHeadLost},
		} {
			f.jobWithRecord(record)
			f.run("logs", "--job", "train", "demo").exits(exitFailed).says("job train has no log: " + reason)
		}
	})
}

func TestAnIncompleteJobLogHasAWarning(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.jobPrinted("caf\xe9\n", 0, 5)
		f.jobWithRecord(fleet.JobRecord{Status: fleet.JobFailed, Attempts: 1, LogGap: fleet.LogNodeLost})
		f.run("logs", "--job", "train", "demo").exits(0).prints("caf\uFFFD\n").says("the end of the log may be missing, because its node was lost")
		f.run("logs", "--follow", "--job", "train", "demo").exits(exitJobFailed).says("may be missing")
		f.jobWithRecord(fleet.JobRecord{Status: fleet.JobPending, Attempts: 2})
		f.run("logs", "--job", "train", "demo").exits(0).says("this is the log of attempt 1, and attempt 2 has none: it has not started")
	})
}

func TestFollowingAJobPrintsEachByteOnce(t *testing.T) {
	withFixture(t, func(f *fixture) {
		whole := strings.Repeat("€\n", 100)
		f.jobWithRecord(fleet.JobRecord{Status: fleet.JobRunning, Attempts: 1})
		following := f.run("logs", "--follow", "--job", "train", "demo")
		// The lines are all alike, and the copies start and end within characters.
		for _, part := range [][2]int64{{0, 101}, {41, 202}, {80, 241}, {240, 400}} {
			f.jobPrinted(whole, part[0], part[1])
			f.refresh()
		}
		f.jobWithRecord(fleet.JobRecord{Status: fleet.JobSucceeded, Attempts: 1})
		f.refresh()
		if warnings := following.exits(0).prints(whole).stderr.String(); strings.Contains(warnings, "lines may be missing") {
			f.Fatalf("it warned:\n%s", warnings)
		}
	})
}
