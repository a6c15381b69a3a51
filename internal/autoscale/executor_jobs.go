package autoscale

import (
	"context"
	"errors"
	"fmt"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/jobs"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// RayJobs is the part of Ray's Jobs API that the loop uses.
type RayJobs interface {
	List(ctx context.Context) ([]fleet.RayJob, error)
	// Submit succeeds if the ID has been submitted before. It fails with fleet.ErrJobRejected if it never can.
	Submit(ctx context.Context, id string, run fleet.JobRun, workingDir []byte) error
	// Stop succeeds if there is no such job.
	Stop(ctx context.Context, id string) error
	// Delete succeeds if there is no such job, and fails if the job has not finished. The ID can then be submitted again.
	Delete(ctx context.Context, id string) error
	// OpenLog fails with fleet.ErrNoJobLog if the log has been deleted.
	OpenLog(ctx context.Context, logURL string) (fleet.JobLogStream, error)
}

// jobKey is the same for submitting and stopping an attempt, so that a stop never overtakes its submission.
// The same holds for copying and saving its log.
func jobKey(action jobs.Action) actionKey {
	switch action.Verb {
	case jobs.Submit, jobs.Stop:
		return actionKey{"run", action.SubmissionID}
	case jobs.CopyLog, jobs.CopyLogOften, jobs.SaveLog, jobs.RecoverLog:
		return actionKey{"log", action.SubmissionID}
	default:
		return actionKey{string(action.Verb), action.Job}
	}
}

func (e *executor) actOnJob(ctx context.Context, action jobs.Action, spec fleet.JobSpec) (err error) {
	answer := jobs.Answer{Action: action}
	switch action.Verb {
	case jobs.Submit:
		err = e.submit(ctx, action, spec)
		if errors.Is(err, fleet.ErrJobRejected) || errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrDamaged) {
			answer.Rejection, err = err.Error(), nil
		}
	case jobs.Stop:
		err = e.Jobs.Stop(ctx, action.SubmissionID)
	case jobs.CopyLog, jobs.CopyLogOften, jobs.SaveLog, jobs.RecoverLog:
		if err = e.copyLog(ctx, action); errors.Is(err, errLogNotUploaded) {
			return nil
		}
		if errors.Is(err, fleet.ErrNoJobLog) {
			answer.Rejection, err = err.Error(), nil
		}
	case jobs.SaveRuns:
		err = e.saveRuns(ctx, action.Job)
	case jobs.DeleteSubmission:
		err = e.Jobs.Delete(ctx, action.SubmissionID)
	case jobs.Purge:
		err = e.docs.DeleteJobFiles(ctx, action.Job)
	}
	if err != nil {
		return fmt.Errorf("could not %s job %s: %w", action.Verb, action.Job, err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.inbox.Jobs = append(e.inbox.Jobs, answer)
	return nil
}

func (e *executor) submit(ctx context.Context, action jobs.Action, spec fleet.JobSpec) error {
	workingDir, err := e.download(ctx, jobKey(action), spec.Name, spec.Run.Package, e.docs.JobPackage)
	if err != nil {
		return err
	}
	// Ray may have restarted since the decision. The attempt then counts as lost, and would run beside its retry.
	switch session, err := e.Ray.Session(ctx); {
	case err != nil:
		return err
	case session != action.Session:
		return errors.New("the head has restarted Ray since the attempt began")
	}
	return e.Jobs.Submit(ctx, action.SubmissionID, spec.Run, workingDir)
}

// packageReader reads the package of a job or a service from the store.
type packageReader func(ctx context.Context, name string, digest fleet.Digest) ([]byte, error)

// download reads a package, if there is one, under the store's time limit, which fits the package's size, and not under the action's.
// An action whose time has run out must not reach Ray, so the package is kept for the action's next try.
func (e *executor) download(ctx context.Context, key actionKey, name string, digest fleet.Digest, read packageReader) ([]byte, error) {
	if digest == "" {
		return nil, nil
	}
	e.mu.Lock()
	kept := e.packages[key]
	e.mu.Unlock()
	if kept != nil && store.DigestOf(kept) == digest {
		return kept, nil
	}
	data, err := read(e.calls.ctx, name, digest)
	if err != nil {
		return nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.packages[key] = data
	if ctx.Err() != nil {
		return nil, fmt.Errorf("downloading its working_dir took more than %s", callTimeout)
	}
	return data, nil
}
