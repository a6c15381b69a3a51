package autoscale

import (
	"context"
	"fmt"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func retirementKey(vm string) actionKey { return actionKey{"retire", vm} }
func handoverKey(vm string) actionKey   { return actionKey{"hand over", vm} }

// editHeadRecord edits the record only while it names this head. A takeover writes the same record, so one of the two fails.
func (e *executor) editHeadRecord(ctx context.Context, edit func(*fleet.HeadRecord)) error {
	_, err := e.docs.Head().Update(ctx, func(record *fleet.HeadRecord) error {
		if !e.Head.Tags.IsActiveHeadOf(*record) || record.Term != e.lease.mine.Term {
			return errAnotherHead
		}
		edit(record)
		return nil
	})
	return err
}

// retire terminates a head of the present epoch, once it can no longer take over.
func (e *executor) retire(ctx context.Context, vm string) error {
	if err := e.editHeadRecord(ctx, func(record *fleet.HeadRecord) { record.Retire(vm) }); err != nil {
		return fmt.Errorf("retiring the head %s: %w", vm, err)
	}
	return e.terminate(ctx, []string{vm})
}

// handOver asks this head's agent to make the standby the active head.
func (e *executor) handOver(ctx context.Context, vm string) error {
	err := e.editHeadRecord(ctx, func(record *fleet.HeadRecord) {
		if !record.IsRetired(vm) {
			record.HandOverTo = vm
		}
	})
	if err != nil {
		return fmt.Errorf("asking for a handover to %s: %w", vm, err)
	}
	return nil
}
