package autoscale

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/jobs"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	// logCopyInterval bounds what is lost of a job's log when its node is terminated without warning.
	logCopyInterval = 15 * time.Second
	// Logs of more than largeLogBytes are copied one at a time, so that memory does not grow with the number of jobs.
	largeLogBytes = 256 << 10
)

// errLogNotUploaded means that a VM has not put a job's log in the store. It may yet do so.
var errLogNotUploaded = errors.New("the VM has not uploaded the job's log")

// copyLog reads the stored log's version before it confirms the lease, so that it never replaces a later autoscaler's copy.
func (e *executor) copyLog(ctx context.Context, action jobs.Action) error {
	stored, err := e.docs.ListJobLogs(ctx, action.Job)
	if err == nil {
		_, _, err = e.lease.confirm(ctx)
	}
	if err != nil {
		return err
	}
	write := func(log fleet.JobLog) error {
		log.RunID, log.Attempt = action.RunID, action.Attempt
		return e.docs.WriteJobLog(ctx, action.Job, action.SubmissionID, log, stored.Version(action.SubmissionID))
	}
	if action.Verb == jobs.RecoverLog {
		return e.copyLogFromStore(ctx, action, write)
	}
	return e.copyLogFromRay(ctx, action, write)
}

func (e *executor) copyLogFromRay(ctx context.Context, action jobs.Action, write func(fleet.JobLog) error) error {
	stream, err := e.Jobs.OpenLog(ctx, action.LogURL)
	if err != nil {
		return err
	}
	defer stream.Close()
	// The lock is taken only now, so that a node which does not answer delays no other job's log.
	if stream.End-stream.Start > largeLogBytes {
		e.copyingLargeLog.Lock()
		defer e.copyingLargeLog.Unlock()
		// Without a collection here, the next copy would allocate its buffers before these are freed.
		defer runtime.GC()
	}
	log, err := stream.Compress()
	if err != nil {
		return err
	}
	return write(log)
}

func (e *executor) copyLogFromStore(ctx context.Context, action jobs.Action, write func(fleet.JobLog) error) error {
	left, _, err := e.docs.Log(action.VM).ReadOrZero(ctx)
	if err != nil {
		return err
	}
	log, found := left.JobLogs[action.SubmissionID]
	if !found {
		return errLogNotUploaded
	}
	return write(log)
}
