package autoscale

import (
	"context"
	"errors"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// saveRuns brings a job's history up to date from the stored ledger, and deletes the logs of the runs that are no longer kept.
//
// It reads the ledger last. So every log that it has listed belongs to an attempt that the ledger or the history knows,
// and it never replaces a later autoscaler's history.
func (e *executor) saveRuns(ctx context.Context, job string) error {
	logs, err := e.docs.ListJobLogs(ctx, job)
	if err != nil {
		return err
	}
	document := e.docs.RunHistory(job)
	stored, version, err := document.ReadOrZero(ctx)
	if errors.Is(err, store.ErrDamaged) {
		e.Log.Warn("the job's history of runs starts again", "job", job, "error", err)
	} else if err != nil {
		return err
	}
	ledger, _, err := e.lease.confirm(ctx)
	if err != nil {
		return err
	}
	if ledger == nil {
		return errors.New("the ledger is damaged or missing, and has not been rewritten yet")
	}
	history := ledger.HistoryOf(job, stored)
	if len(history.Runs) == 0 {
		err = document.Delete(ctx)
	} else {
		_, err = document.Write(ctx, history, version)
	}
	if err != nil {
		return err
	}
	return logs.DeleteExcept(ctx, history.Runs)
}
