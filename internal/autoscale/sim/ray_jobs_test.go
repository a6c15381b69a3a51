package sim

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// program is what a job's entrypoint does: it keeps a task for some time, and then succeeds or fails.
type program struct {
	length  time.Duration
	outcome fleet.JobStatus
	// timetable is nil unless the job has a schedule, and purges says that it deletes its own logs.
	timetable *timetable
	purges    bool
	// These count what has happened to it in every Ray.
	submissions []string
	succeeded   bool
	suspensions int
	retries     int
}

type job struct {
	fleet.RayJob
	// program is nil for a driver that the user started.
	program     *program
	task        *work
	submittedAt time.Time
	// lostDriver says that the job has ended with its head, and that Ray does not know yet.
	lostDriver bool
}

func (r *ray) run(j *job, length time.Duration, outcome fleet.JobStatus) {
	j.Status, j.StartedAt, j.Node = fleet.JobRunning, time.Now().Add(r.headSkew), r.head.node.id
	j.LogURL, j.submittedAt = "the log of "+j.SubmissionID, time.Now()
	j.task = &work{demand: scheduling.Demand{Resources: scheduling.Resources{scheduling.CPU: scheduling.One}, Count: 1}}
	r.jobs = append(r.jobs, j)
	r.add(j.task)
	r.after(length, func() { r.finish(j, outcome) })
}

func (r *ray) finish(j *job, outcome fleet.JobStatus) {
	if !j.Status.Finished() && !j.lostDriver {
		r.tracef("job %s has %s", j.SubmissionID, outcome)
		j.Status, j.Message = outcome, "it "+string(outcome)
		r.remove(j.task)
	}
}

func (r *ray) submitted(id string) *job {
	if i := slices.IndexFunc(r.jobs, func(j *job) bool { return j.SubmissionID == id }); i >= 0 {
		return r.jobs[i]
	}
	return nil
}

func (c rayClient) List(ctx context.Context) ([]fleet.RayJob, error) {
	return read(ctx, c.p, &c.rayService, func() (listed []fleet.RayJob, _ error) {
		for _, j := range c.jobs {
			listed = append(listed, j.RayJob)
		}
		return listed, nil
	})
}

func (c rayClient) Submit(ctx context.Context, id string, run fleet.JobRun, _ []byte) error {
	return do(ctx, c.p, &c.rayService, func() {
		if c.failJobsWithoutDriver(); c.submitted(id) == nil && c.head.runs() {
			j := &job{RayJob: fleet.RayJob{SubmissionID: id}, program: c.programs[run.Entrypoint]}
			c.submitting(c.ray, j)
			c.run(j, j.program.length, j.program.outcome)
		}
	})
}

func (c rayClient) Stop(ctx context.Context, id string) error {
	return do(ctx, c.p, &c.rayService, func() {
		if j := c.submitted(id); j != nil {
			c.finish(j, fleet.JobFailed)
		}
	})
}

func (c rayClient) Delete(ctx context.Context, id string) error {
	_, err := write(ctx, c.p, &c.rayService, func() (bool, error) {
		if c.submitted(id) == nil {
			return false, nil
		}
		if !c.submitted(id).Status.Finished() {
			return false, errors.New("the job is in a non-terminal state")
		}
		c.tracef("job %s is deleted from Ray", id)
		c.jobs = slices.DeleteFunc(c.jobs, func(j *job) bool { return j.SubmissionID == id })
		return true, nil
	})
	return err
}

func (c rayClient) OpenLog(ctx context.Context, logURL string) (fleet.JobLogStream, error) {
	return read(ctx, c.p, &c.rayService, func() (fleet.JobLogStream, error) {
		return fleet.JobLogStream{ReadCloser: io.NopCloser(strings.NewReader(logURL)), End: int64(len(logURL))}, nil
	})
}
