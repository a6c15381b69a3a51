package autoscale

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/decide"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// ErrSuperseded means that this autoscaler may no longer act.
var ErrSuperseded = errors.New("this autoscaler no longer holds the cluster's lease")

var errAnotherHead = fmt.Errorf("%w: the cluster has another head", ErrSuperseded)

// ledgerCheckInterval is how often an idle autoscaler checks that its ledger is intact. The next autoscaler could not start from a damaged one.
const ledgerCheckInterval = time.Minute

// lease is this process's right to write the ledger, and so to act.
type lease struct {
	docs    store.Cluster
	mine    fleet.Lease
	ledger  fleet.Ledger
	version store.Version
	// writeUncertain is set after a write returned an error, because the store may have applied it anyway.
	writeUncertain bool
	checkedAt      time.Time
}

// acquireLease takes the ledger from any earlier autoscaler. It need not wait
// for that one to stop, because its next write, and so its next action, will fail.
func acquireLease(ctx context.Context, docs store.Cluster, config Config) (*lease, error) {
	head := config.Head.Tags
	record, _, err := docs.Head().Read(ctx)
	if err != nil {
		return nil, err
	}
	l := &lease{docs: docs, mine: fleet.Lease{
		Epoch: head.Epoch, Term: record.Term, Holder: fleet.NewID(), HeadAddress: config.Endpoints.Ray, HighAvailability: record.HighAvailability(),
	}}
	if l.ledger, l.version, err = docs.Ledger().ReadOrZero(ctx); err != nil {
		return nil, err
	}
	if holder := l.ledger.Lease; !head.IsActiveHeadOf(record) || holder.Epoch > head.Epoch || holder.Epoch == head.Epoch && holder.Term > record.Term {
		return nil, errAnotherHead
	}
	if _, err := docs.LeaseBackup().Write(ctx, l.mine, store.Overwrite); err != nil {
		return nil, err
	}
	taken := decide.Inherit(l.ledger, l.mine, config.Clock.Now(), inFlightTimeout)
	taken.ClusterID, l.checkedAt = head.Cluster.ID, config.Clock.Now()
	if err := l.record(ctx, taken, true); err != nil {
		return nil, err
	}
	return l, nil
}

// record writes the ledger if it has changed. Before an action it writes in any case, as proof of the lease.
func (l *lease) record(ctx context.Context, ledger fleet.Ledger, beforeAction bool) error {
	if !beforeAction && fleet.SameDocument(ledger, l.ledger) {
		l.ledger = ledger
		return nil
	}
	ledger.Revision++
	version, err := l.docs.Ledger().Write(ctx, ledger, l.version)
	if l.writeUncertain = err != nil; err == nil {
		l.ledger, l.version = ledger, version
	}
	if errors.Is(err, store.ErrConflict) {
		if _, _, lost := l.confirm(ctx); errors.Is(lost, ErrSuperseded) {
			return lost
		}
	}
	return err
}

// resync finds out whether a failed write was applied, so that the next decision starts from what others can read.
// It also rewrites a ledger that is damaged or missing.
func (l *lease) resync(ctx context.Context, now time.Time) error {
	if !l.writeUncertain && now.Sub(l.checkedAt).Abs() < ledgerCheckInterval {
		return nil
	}
	stored, version, err := l.confirm(ctx)
	if err != nil {
		return err
	}
	if l.version, l.writeUncertain, l.checkedAt = version, false, now; stored == nil {
		return l.record(ctx, l.ledger, true)
	}
	if stored.Revision != l.ledger.Revision {
		l.ledger = *stored
	}
	return nil
}

// confirm fails unless the lease is still ours. It returns no ledger if that is damaged or missing. It is safe for concurrent use.
func (l *lease) confirm(ctx context.Context) (stored *fleet.Ledger, _ store.Version, _ error) {
	ledger, version, err := l.docs.Ledger().Read(ctx)
	holder := ledger.Lease
	switch {
	case err == nil:
		stored = &ledger
	case errors.Is(err, store.ErrDamaged), errors.Is(err, store.ErrNotFound):
		holder, _, err = l.docs.LeaseBackup().ReadOrZero(ctx)
	}
	if err == nil && holder != l.mine {
		err = ErrSuperseded
	}
	return stored, version, err
}

// writeOwned writes a document that belongs to the lease's holder, and that this process last left at some version.
// What another has written there is replaced only if the lease is still ours after reading it.
func writeOwned[T any](ctx context.Context, held *lease, document store.Document[T], value T, last store.Version) (store.Version, error) {
	version, err := document.Write(ctx, value, last)
	if !errors.Is(err, store.ErrConflict) {
		return version, err
	}
	_, version, _ = document.Read(ctx)
	if _, _, err := held.confirm(ctx); err != nil {
		return store.Absent, err
	}
	return document.Write(ctx, value, version)
}
