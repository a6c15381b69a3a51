package autoscale

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/clock"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const (
	// shortestPeriod is the length of the shortest period in the history, and how soon a change is stored. A steady load can wait for steadyInterval.
	shortestPeriod = 10 * time.Second
	steadyInterval = time.Minute
	backupInterval = 10 * time.Minute
	// storeRetry keeps a document that cannot be read or written from costing a call at every tick.
	storeRetry = 5 * time.Second
)

// historyRecorder keeps a cluster's events and history, and continues from what earlier autoscalers stored.
type historyRecorder struct {
	loaded bool
	// early are the events that came before the stored ones could be read.
	early   fleet.EventLog
	events  cachedDocument[fleet.EventLog]
	history cachedDocument[fleet.History]
	// spent is the history's total.
	spent fleet.Tally
	// loadChanged says that the load has changed within the last period. One in which it has not may grow to any length.
	loadChanged bool
	changedAt   time.Time

	failure  error
	failedAt time.Time
}

// cachedDocument is a document that this process has in memory, and stores from time to time.
// Its versions start as absent, so that its first write over an existing one checks the lease.
type cachedDocument[T any] struct {
	value                  T
	unsaved, backupStale   bool
	version, backupVersion store.Version
	savedAt, backedUpAt    time.Time
}

func (d *cachedDocument[T]) save(ctx context.Context, held *lease, docs store.WithBackup[T], now time.Time, interval time.Duration) error {
	if d.unsaved && now.Sub(d.savedAt) >= interval {
		version, err := writeOwned(ctx, held, docs.Main, d.value, d.version)
		if err != nil {
			return err
		}
		d.version, d.savedAt, d.unsaved, d.backupStale = version, now, false, true
	}
	if d.backupStale && now.Sub(d.backedUpAt) >= backupInterval {
		version, err := writeOwned(ctx, held, docs.Backup, d.value, d.backupVersion)
		if err != nil {
			return err
		}
		d.backupVersion, d.backedUpAt, d.backupStale = version, now, false
	}
	return nil
}

func (r *historyRecorder) note(event fleet.Event) {
	if !r.loaded {
		r.early.Add(event)
		return
	}
	r.events.value.Add(event)
	r.events.unsaved = true
}

// update takes the present load, or nil if it is not known, and stores what is due. With last set, everything is due.
func (r *historyRecorder) update(ctx context.Context, held *lease, docs store.Cluster, clock clock.Clock, load *fleet.Load, last bool) (err error) {
	now := clock.Now().UTC()
	waiting := r.failure != nil && !last && now.Sub(r.failedAt) < storeRetry
	if !r.loaded && !waiting {
		err = r.resume(ctx, docs, held.ledger, now)
	}
	if r.loaded {
		r.advance(now, load)
		r.history.value.Attempts.Limit(held.ledger.RunSeries)
	}
	if waiting {
		return r.failure
	}
	if r.loaded {
		interval := steadyInterval
		if last {
			interval = 0
		} else if r.changedAt.After(r.history.savedAt) {
			interval = shortestPeriod
		}
		err = errors.Join(r.events.save(ctx, held, docs.Events(), now, 0), r.history.save(ctx, held, docs.History(), now, interval))
	}
	r.failure, r.failedAt = err, clock.Now().UTC()
	return err
}

// resume reads what is stored. It starts afresh only where that is surely missing or damaged.
func (r *historyRecorder) resume(ctx context.Context, docs store.Cluster, ledger fleet.Ledger, now time.Time) error {
	events, eventsErr := docs.Events().Read(ctx)
	history, historyErr := docs.History().Read(ctx)
	head, _, headErr := docs.Head().ReadOrZero(ctx)
	for _, err := range []error{eventsErr, historyErr, headErr} {
		if err != nil && !errors.Is(err, store.ErrDamaged) {
			return err
		}
	}
	if events.ClusterID != ledger.ClusterID {
		events = fleet.EventLog{ClusterID: ledger.ClusterID}
	}
	if history.ClusterID != ledger.ClusterID {
		history = fleet.History{ClusterID: ledger.ClusterID}
	}
	// Under the same head, the VMs kept running while no autoscaler did, so that time counts. It is unknown when an earlier head's VMs stopped.
	if history.Epoch != ledger.Lease.Epoch || len(history.Periods) == 0 {
		history.Epoch, history.Last = ledger.Lease.Epoch, fleet.Load{}
		endBy(&history, now)
		history.Begin(now)
	}
	r.loaded, r.loadChanged, r.events.value, r.history.value, r.spent = true, true, events, history, history.Total()

	for _, event := range head.EarlierEvents {
		if r.events.value.Lacks(event) {
			r.note(event)
		}
	}
	started := fleet.Event{At: now, Kind: fleet.EventAutoscalerStarted, Group: fleet.HeadGroup, Reason: fmt.Sprintf("on the head of epoch %d", ledger.Lease.Epoch)}
	if len(r.early.Events) > 0 {
		started.At = r.early.Events[0].At
	}
	if eventsErr != nil || historyErr != nil {
		started.Reason += "; the stored events or history were damaged, so some may be missing"
	}
	for _, event := range append([]fleet.Event{started}, r.early.Events...) {
		r.note(event)
	}
	r.early = fleet.EventLog{}
	return nil
}

// endBy moves back a history that was written by a clock ahead of this one.
func endBy(history *fleet.History, now time.Time) {
	if len(history.Periods) == 0 {
		return
	}
	if ahead := history.Periods[len(history.Periods)-1].End.Sub(now); ahead > 0 {
		for i := range history.Periods {
			period := &history.Periods[i]
			period.Start, period.End = period.Start.Add(-ahead), period.End.Add(-ahead)
		}
	}
}

// advance counts the time since the last tick at that tick's load.
func (r *historyRecorder) advance(now time.Time, load *fleet.Load) {
	history := &r.history.value
	endBy(history, now)
	period := &history.Periods[len(history.Periods)-1]
	r.spent, r.history.unsaved = r.spent.Plus(history.Extend(now, history.Last)), true

	if load != nil {
		if !sameRates(*load, history.Last) {
			r.loadChanged, r.changedAt = true, now
		}
		history.Last = *load
	}
	if r.loadChanged && now.Sub(period.Start) >= shortestPeriod {
		history.Begin(now)
		r.loadChanged = false
	}
}

func sameRates(a, b fleet.Load) bool {
	return a.Pending == b.Pending && maps.Equal(a.Shares, b.Shares) && maps.Equal(a.Attempts, b.Attempts) &&
		slices.EqualFunc(a.Groups, b.Groups, func(a, b fleet.GroupLoad) bool { return a.Name == b.Name && a.Rate == b.Rate })
}
