package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cron"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

var (
	// ErrJobFailed is the end of a wait for a job that ran and failed.
	ErrJobFailed = errors.New("failed")
	// ErrSuspended is the end of a wait for a job that cannot start until its cluster is resumed.
	ErrSuspended = errors.New("the cluster is suspended, so the job runs when it is resumed")
)

// JobStatus is a job that Rayfleet manages. Those from `ray job submit` are not among them.
type JobStatus struct {
	Name     string          `json:"name"`
	Status   fleet.JobStatus `json:"status"`
	Message  string          `json:"message"`
	Attempts int             `json:"attempts"`
	// LogTail is the last lines of a finished job's log.
	LogTail string `json:"log_tail"`
	// LogWarning says why those may not be the last lines that the job printed.
	LogWarning string `json:"log_warning,omitzero"`
	// Run is the number of the run that the rest describes. It is zero before that run has begun.
	Run int `json:"run"`
	// NextRunAt is the schedule's next due time, in RFC 3339 and the schedule's zone. It is empty without a schedule, or while that is suspended.
	NextRunAt string `json:"next_run_at,omitzero"`
}

// job returns the status of a job's latest run.
func (o observation) job(spec fleet.JobSpec) JobStatus {
	return o.statusOf(spec, recordOf(o.ledger, spec))
}

// statusOf returns a run's status. After the head has died the ledger still says running, so this predicts what the next head will record.
func (o observation) statusOf(spec fleet.JobSpec, record fleet.JobRecord) JobStatus {
	status := JobStatus{Name: spec.Name, Run: record.Number, Status: record.Status, Message: record.Message, Attempts: record.Attempts}
	lost := o.headLost(record)
	switch {
	case record.Status.Finished():
	case lost && record.Attempt.Succeeded:
		status.Status, status.Message = fleet.JobSucceeded, ""
	case spec.Suspend && (record.Attempt == nil || lost):
		status.Status = fleet.JobSuspended
	case spec.Schedule != nil && record.Number == 0:
		status.Status = fleet.JobScheduled
	case lost && record.Failures < spec.MaxRetries:
		status.Status, status.Message = fleet.JobPending, "its head was lost, and the next head will retry it"
	case lost:
		status.Status, status.Message = fleet.JobFailed, "its head was lost"
	}
	return status
}

func (c Cluster) jobStatuses(ctx context.Context, specs fleet.Specs, seen observation) []JobStatus {
	statuses := []JobStatus{}
	for _, name := range slices.Sorted(maps.Keys(specs.Jobs)) {
		if specs.Jobs[name].Deleting {
			continue
		}
		status := seen.job(specs.Jobs[name])
		if status.Status.Finished() {
			status.LogTail, status.LogWarning = c.jobLogEnd(ctx, specs.Jobs[name], seen, "")
		}
		if specs.Cluster != nil && !specs.Cluster.Suspension.On {
			status.NextRunAt = seen.nextRun(specs.Jobs[name])
		}
		statuses = append(statuses, status)
	}
	return statuses
}

func (o observation) nextRun(spec fleet.JobSpec) string {
	if !spec.HasActiveSchedule() {
		return ""
	}
	calendar, err := cron.Parse(spec.Schedule.Cron, spec.Schedule.TimeZone)
	if err != nil {
		// The autoscaler reports a schedule that it cannot read.
		return ""
	}
	after := spec.Schedule.HandledUntil(o.ledger.RunSeries[spec.Name])
	if now := time.Now(); now.After(after) {
		after = now
	}
	return calendar.Next(after).Format(time.RFC3339)
}

// AwaitJob returns when a run has succeeded. If it fails, the error is ErrJobFailed with the end of its log.
func (c Cluster) AwaitJob(ctx context.Context, spec fleet.JobSpec) error {
	progress := c.startWait(ctx, "job "+spec.Name+" to finish")
	return c.poll(ctx, func() (bool, error) {
		seen, err := c.observe(ctx)
		if err != nil {
			return false, err
		}
		switch status := seen.job(spec); {
		case status.Status == fleet.JobSucceeded:
			return true, nil
		case status.Status == fleet.JobFailed:
			err := fmt.Errorf("job %s %w: %s", spec.Name, ErrJobFailed, status.Message)
			lines, warning := c.jobLogEnd(ctx, spec, seen, "  ")
			if warning != "" {
				err = fmt.Errorf("%w\n\nNote: %s", err, warning)
			}
			if lines != "" {
				err = fmt.Errorf("%w\n\nIts log ends:\n%s", err, lines)
			}
			return true, err
		case seen.headRuns():
			progress(strings.TrimSuffix(fmt.Sprintf("%s: %s", status.Status, status.Message), ": "))
			return false, nil
		}
		cluster, _, err := c.Docs.Spec().Read(ctx)
		if err == nil && cluster.Suspension.On {
			return true, ErrSuspended
		}
		return true, errors.Join(err, errors.New(c.explainDeadHead(ctx, "the head is dead, and the next apply will repair it", seen.head)))
	})
}

// DeleteJob stops a job and deletes its spec and working directory. Its runs are kept, because Terraform may be replacing the job.
// It never waits for, or wakes, an absent head. A later job of the same name is left alone.
func (c Cluster) DeleteJob(ctx context.Context, spec fleet.JobSpec) error {
	document := c.Docs.Job(spec.Name)
	mark := func() error {
		_, err := markDeleted(ctx, document, spec, func(*fleet.JobSpec, fleet.JobSpec) {})
		return err
	}
	marked, err := c.markOrWait(ctx, mark, jobIsIdle(spec.Name))
	if err == nil && !marked {
		err = c.deleteJobUnmarked(ctx, spec.Name, mark)
	}
	if err != nil || !marked {
		return unlessSuperseded(err)
	}
	stillOwn := func() error { return checkTombstone(ctx, document, spec.Identity) }
	progress := c.startWait(ctx, "job "+spec.Name+" to stop")
	stopped, unconfirmed := false, needsNoConfirmation(jobIsIdle(spec.Name))
	err = c.awaitDeletion(ctx, 0, stillOwn, func(seen observation) bool {
		progress(string(seen.job(spec).Status))
		stopped = slices.Contains(seen.report.Withdrawn, spec.RunID)
		return stopped || unconfirmed(seen)
	})
	if err != nil {
		return unlessSuperseded(fmt.Errorf("waiting for job %s to stop: %w", spec.Name, err))
	}
	if err := c.Docs.DeleteJobPackage(ctx, spec.Name); err != nil {
		return err
	}
	return unlessSuperseded(c.dropTombstone(ctx, stopped, stillOwn, document.Delete))
}
