package lifecycle

import (
	"context"
	"errors"
	"fmt"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// JobLog is what the store has of the log of a run.
type JobLog struct {
	fleet.JobLog
	// Missing says why there is no log.
	Missing error
	// Warning says why the log may not be the end of what the latest attempt printed.
	Warning string
}

// JobLog reads the ledger before the log, because a log is saved before its attempt counts as ended.
func (c Cluster) JobLog(ctx context.Context, spec fleet.JobSpec) (JobLog, error) {
	ledger, _, ledgerErr := c.Docs.Ledger().ReadOrZero(ctx)
	log, err := c.jobLog(ctx, spec, recordOf(ledger, spec))
	if err == nil && log.Missing != nil {
		// Without the ledger, the reason would be a guess.
		err = ledgerErr
	}
	return log, err
}

func (c Cluster) jobLog(ctx context.Context, spec fleet.JobSpec, record fleet.JobRecord) (JobLog, error) {
	log, err := c.latestLog(ctx, spec.Name, record)
	if errors.Is(err, store.ErrNotFound) || err == nil && log.RunID != spec.RunID {
		return JobLog{Missing: fmt.Errorf("job %s has no log: %s", spec.Name, whyNoLog(spec, record))}, nil
	}
	found := JobLog{JobLog: log}
	switch {
	case log.Attempt != 0 && log.Attempt < record.Attempts:
		found.Warning = fmt.Sprintf("this is the log of attempt %d, and attempt %d has none: %s", log.Attempt, record.Attempts, whyNoLog(spec, record))
	case record.LogGap != "" && record.LogGap != fleet.LogNeverStarted:
		found.Warning = fmt.Sprintf("the end of the log may be missing, because %s", record.LogGap)
	}
	return found, err
}

// latestLog returns the log of the last of a run's attempts that has one, or else the one log that version 0.1.0 kept.
func (c Cluster) latestLog(ctx context.Context, job string, record fleet.JobRecord) (fleet.JobLog, error) {
	listed, err := c.Docs.ListJobLogs(ctx, job)
	if err != nil {
		return fleet.JobLog{}, err
	}
	document := c.Docs.JobLog(job)
	for attempt := record.Attempts; attempt > 0; attempt-- {
		if id := record.SubmissionID(job, attempt); listed.Version(id) != store.Absent {
			document = c.Docs.AttemptLog(job, id)
			break
		}
	}
	log, _, err := document.Read(ctx)
	return log, err
}

func whyNoLog(spec fleet.JobSpec, record fleet.JobRecord) string {
	switch {
	case spec.Deleting:
		return "it is being deleted"
	case record.AppliedPolicy == fleet.DeleteSelf || record.Purged:
		return "delete_self has purged it"
	case record.Status == fleet.JobFailed && (record.Attempts == 0 || record.LogGap == fleet.LogNeverStarted):
		return fmt.Sprintf("%s: %s", fleet.LogNeverStarted, record.Message)
	case record.LogGap == fleet.LogNeverStarted:
		return string(record.LogGap)
	case record.LogGap != "":
		return fmt.Sprintf("none was copied to the store, because %s", record.LogGap)
	case record.Status == fleet.JobRunning || record.Attempt != nil && !record.Attempt.EndedAt.IsZero():
		return "none has been copied to the store yet"
	case record.Attempts == 0 || record.Status == fleet.JobPending:
		return "it has not started"
	default:
		return "none is in the store"
	}
}

// recordOf returns the record of the latest run of a job's present spec.
func recordOf(ledger fleet.Ledger, spec fleet.JobSpec) fleet.JobRecord {
	if records, _ := ledger.RecordsOf(spec.Name); len(records) > 0 && records[len(records)-1].RunID == spec.RunID {
		return records[len(records)-1]
	}
	return fleet.JobRecord{Status: fleet.JobPending}
}

// headLost reports whether a job's attempt ran under a head that is gone.
func (o observation) headLost(record fleet.JobRecord) bool {
	return record.Attempt != nil && (!o.headRuns() || record.Attempt.Epoch != o.record.Epoch)
}

// jobLogEnd returns the last lines of a finished job's log, and what may be missing from them.
func (c Cluster) jobLogEnd(ctx context.Context, spec fleet.JobSpec, seen observation, indent string) (lines, warning string) {
	record := recordOf(seen.ledger, spec)
	if seen.headLost(record) {
		record.LogGap = fleet.LogHeadLost
	}
	switch log, err := c.jobLog(ctx, spec, record); {
	case err != nil:
		// A log that is unreadable is no reason to withhold the result.
		return "", err.Error()
	case log.Missing != nil && record.LogGap != "" && record.LogGap != fleet.LogNeverStarted:
		return "", log.Missing.Error()
	default:
		return lastLines(log.Text, indent), log.Warning
	}
}
