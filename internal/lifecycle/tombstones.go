package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// errSuperseded ends a delete that has nothing left to do, because another run has finished it or has created a new resource of that name.
var errSuperseded = errors.New("another run has deleted or replaced it")

// markDeleted turns a spec into its tombstone, with edit, unless the name belongs to a later resource.
func markDeleted[S any, P store.Spec[S]](ctx context.Context, document store.Document[S], spec S, edit func(tombstone *S, stored S)) (S, error) {
	own := P(&spec).Identify()
	own.Deleting, own.Creating = true, 0
	return document.Update(ctx, func(stored *S) error {
		if found := P(stored).Identify(); found.ClusterID != "" && !found.SameCreation(*own) {
			return errSuperseded
		}
		edit(&spec, *stored)
		*stored = spec
		return nil
	})
}

// checkTombstone fails with errSuperseded if the document is no longer the one that markDeleted wrote.
func checkTombstone[S any, P store.Spec[S]](ctx context.Context, document store.Document[S], own fleet.Identity) error {
	stored, _, err := document.ReadOrZero(ctx)
	if found := P(&stored).Identify(); err == nil && !found.SameCreation(own) {
		return errSuperseded
	}
	return err
}

// awaitDeletion is awaitAutoscaler, but it ends when stillOwn fails with errSuperseded, since the autoscaler then never reports on the tombstone.
func (c Cluster) awaitDeletion(ctx context.Context, whileStalled time.Duration, stillOwn func() error, isDone func(observation) bool) error {
	_, err := c.awaitAutoscaler(ctx, whileStalled, func(seen observation) bool { return isDone(seen) || errors.Is(stillOwn(), errSuperseded) })
	if err != nil {
		return err
	}
	return stillOwn()
}

func unlessSuperseded(err error) error {
	if errors.Is(err, errSuperseded) {
		return nil
	}
	return err
}
