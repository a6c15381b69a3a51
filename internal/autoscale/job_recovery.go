package autoscale

import (
	"context"
	"fmt"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// recoveryGrace is how long a call to Ray may fail after a takeover before that is a problem.
const recoveryGrace = time.Minute

// jobRecovery has Ray watch its unfinished jobs again, once after each recovery of its control service.
//
// Ray's job manager fails a job whose driver has died. A new head starts that manager only at the next submission,
// and until then such a job stays running. A repeated submission starts the manager, and is then refused.
type jobRecovery struct {
	calls  *poller[struct{}]
	doneAt time.Time
}

func newJobRecovery(calls *background, jobs RayJobs) *jobRecovery {
	return &jobRecovery{calls: newPoller(calls, func(ctx context.Context) (struct{}, error) { return struct{}{}, startJobManager(ctx, jobs) })}
}

func startJobManager(ctx context.Context, jobs RayJobs) error {
	listed, err := jobs.List(ctx)
	if err != nil {
		return err
	}
	for _, job := range listed {
		// A job is deleted only after it has been finished for longer than this call can last, so this ID is still taken and the entrypoint never runs.
		if job.SubmissionID != "" && !job.Status.Finished() {
			return jobs.Submit(ctx, job.SubmissionID, fleet.JobRun{Entrypoint: "true"}, nil)
		}
	}
	return nil
}

// follow does not block. It returns an error while the calls keep failing.
func (r *jobRecovery) follow(recovery fleet.Recovery, now time.Time) error {
	if !r.doneAt.Before(recovery.At) {
		return nil
	}
	_, r.doneAt, _ = r.calls.latest(repeatAfter)
	if err := r.calls.failure(); err != nil && now.Sub(recovery.At) > recoveryGrace {
		return fmt.Errorf("jobs whose drivers were on the former head may stay listed as running: %w", err)
	}
	return nil
}
