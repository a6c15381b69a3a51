package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// JobRuns are the runs that the store has of one job, which may have been deleted.
type JobRuns struct {
	Job  string
	Runs fleet.Runs
	// Spec is zero if the job has been deleted.
	Spec   fleet.JobSpec
	ledger fleet.Ledger
}

// StoredRuns reads only the store. A run whose head has died is listed as running until the next head starts.
func (c Cluster) StoredRuns(ctx context.Context, job string) (JobRuns, error) {
	ledger, _, err := c.Docs.Ledger().ReadOrZero(ctx)
	if err != nil {
		return JobRuns{}, err
	}
	return c.runsAfter(ctx, job, ledger)
}

// Runs also asks the cloud for the head. Like Status, it predicts what the next head will record of a run whose head has died.
func (c Cluster) Runs(ctx context.Context, job string) (JobRuns, error) {
	seen, err := c.observe(ctx)
	if err = cmp.Or(err, seen.ledgerDamage); err != nil {
		return JobRuns{}, err
	}
	found, err := c.runsAfter(ctx, job, seen.ledger)
	records, _ := seen.ledger.RecordsOf(job)
	for _, record := range records {
		if err != nil || !seen.headLost(record) {
			continue
		}
		run, predicted := record.AsRun(), seen.statusOf(found.Spec, record)
		outcome, message := fleet.JobFailed, string(fleet.LogHeadLost)
		if record.Attempt.Succeeded {
			outcome, message = fleet.JobSucceeded, ""
		}
		run.Status, run.Message = predicted.Status, predicted.Message
		run.Attempts[0] = run.Attempts[0].Ended(time.Time{}, outcome, message, fleet.LogHeadLost)
		found.Runs = found.Runs.With(run)
	}
	return found, err
}

// runsAfter reads the history after the ledger, because the ledger drops a run only once the history has it.
func (c Cluster) runsAfter(ctx context.Context, job string, ledger fleet.Ledger) (JobRuns, error) {
	if err := fleet.CheckName(job); err != nil {
		return JobRuns{}, err
	}
	stored, _, err := c.Docs.RunHistory(job).ReadOrZero(ctx)
	if err != nil {
		return JobRuns{}, err
	}
	found := JobRuns{Job: job, Runs: append(fleet.Runs{}, ledger.HistoryOf(job, stored).Runs...), ledger: ledger}
	spec, _, err := c.Docs.Job(job).ReadOrZero(ctx)
	switch {
	case err != nil:
		return found, err
	case !c.lacks(spec.Identity):
		found.Spec = spec
	case len(found.Runs) == 0:
		return found, c.NoSuchJob(job)
	}
	return found, nil
}

// NoSuchJob returns the error for a name that is not one of the cluster's jobs.
func (c Cluster) NoSuchJob(job string) error {
	return fmt.Errorf("cluster %s has no job named %s; rayfleet status lists its jobs. For a job from ray job submit, use ray job logs", c.Docs.Name, job)
}

// Find returns the run with a number, or the latest if the number is 0. Its error says which runs there are.
func (r JobRuns) Find(number int) (fleet.Run, error) {
	if len(r.Runs) == 0 {
		return fleet.Run{}, fmt.Errorf("job %s has not run yet", r.Job)
	}
	last := r.Runs[len(r.Runs)-1].Number
	run, found := r.Runs.Find(cmp.Or(number, last))
	switch {
	case found:
		return run, nil
	case number > last:
		return run, fmt.Errorf("job %s has no run %d; its latest is run %d", r.Job, number, last)
	default:
		return run, fmt.Errorf("run %d of job %s is no longer kept; the oldest is run %d. To keep more runs, raise the job's keep_runs",
			number, r.Job, r.Runs[0].Number)
	}
}

// RunLog returns the log of one of a run's attempts. If attempt is 0, it returns that of the latest attempt that has one.
func (c Cluster) RunLog(ctx context.Context, runs JobRuns, run fleet.Run, attempt int) (JobLog, error) {
	record := fleet.JobRecord{RunID: run.RunID, DueAt: run.DueAt, Status: run.Status, Message: run.Message}
	if latest := runs.ledger.Jobs[runs.Job]; latest.RunID == run.RunID {
		record.AppliedPolicy, record.Purged = latest.AppliedPolicy, latest.Purged
	}
	i := len(run.Attempts) - 1
	if attempt > 0 {
		if i = slices.IndexFunc(run.Attempts, func(a fleet.RunAttempt) bool { return a.Number == attempt }); i < 0 {
			return JobLog{}, fmt.Errorf("run %d of job %s has no attempt %d in the store; rayfleet runs lists its attempts", run.Number, runs.Job, attempt)
		}
	}
	if i >= 0 {
		chosen := run.Attempts[i]
		record.Attempts, record.Status, record.Message, record.LogGap = chosen.Number, chosen.Status, chosen.Message, chosen.LogGap
	}
	spec := fleet.JobSpec{Identity: fleet.Identity{Name: runs.Job}, RunID: run.RunID}
	log, err := c.jobLog(ctx, spec, record)
	if err == nil && (log.Missing != nil || attempt > 0 && log.Attempt != 0 && log.Attempt != attempt) {
		what := fmt.Sprintf("run %d of job %s", run.Number, runs.Job)
		if attempt > 0 {
			what = fmt.Sprintf("attempt %d of %s", attempt, what)
		}
		log = JobLog{Missing: fmt.Errorf("%s has no log: %s", what, whyNoLog(spec, record))}
	}
	return log, err
}
