package autoscale

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const (
	// shortestPeriod is the finest grain of the history, and how soon a change is stored. A steady load can wait for steadyInterval.
	shortestPeriod = 10 * time.Second
	steadyInterval = time.Minute
	backupInterval = 10 * time.Minute
	// chronicleRetry keeps a document that cannot be read or written from costing a call at every tick.
	chronicleRetry = 5 * time.Second
)

// chronicle keeps a cluster's events and history, and goes on from what earlier autoscalers stored.
type chronicle struct {
	loaded bool
	// early are the events that came before the stored ones could be read.
	early   fleet.EventLog
	events  kept[fleet.EventLog]
	history kept[fleet.History]
	// spent is the history's total.
	spent fleet.Tally
	// mixed says that the load has changed within the last period. One in which it has not may grow to any length.
	mixed     bool
	changedAt time.Time

	failure  error
	failedAt time.Time
}

// kept is a document that this process has in memory, and stores from time to time.
// Its versions start as absent, so that its first write over an existing one checks the lease.
type kept[T any] struct {
	value                  T
	unsaved, backupStale   bool
	version, backupVersion store.Version
	savedAt, backedUpAt    time.Time
}

func (k *kept[T]) save(ctx context.Context, held *lease, docs store.WithBackup[T], now time.Time, interval time.Duration) error {
	if k.unsaved && now.Sub(k.savedAt) >= interval {
		version, err := writeOwned(ctx, held, docs.Main, k.value, k.version)
		if err != nil {
			return err
		}
		k.version, k.savedAt, k.unsaved, k.backupStale = version, now, false, true
	}
	if k.backupStale && now.Sub(k.backedUpAt) >= backupInterval {
		version, err := writeOwned(ctx, held, docs.Backup, k.value, k.backupVersion)
		if err != nil {
			return err
		}
		k.backupVersion, k.backedUpAt, k.backupStale = version, now, false
	}
	return nil
}

func (c *chronicle) note(event fleet.Event) {
	if !c.loaded {
		c.early.Add(event)
		return
	}
	c.events.value.Add(event)
	c.events.unsaved = true
}

// update takes the present load, or nil if it is not known, and stores what is due. With last set, everything is due.
func (c *chronicle) update(ctx context.Context, held *lease, docs store.Cluster, clock Scheduler, load *fleet.Load, last bool) (err error) {
	now := clock.Now().UTC()
	waiting := c.failure != nil && !last && now.Sub(c.failedAt) < chronicleRetry
	if !c.loaded && !waiting {
		err = c.resume(ctx, docs, held.ledger, now)
	}
	if c.loaded {
		c.advance(now, load)
	}
	if waiting {
		return c.failure
	}
	if c.loaded {
		interval := steadyInterval
		if last {
			interval = 0
		} else if c.changedAt.After(c.history.savedAt) {
			interval = shortestPeriod
		}
		err = errors.Join(c.events.save(ctx, held, docs.Events(), now, 0), c.history.save(ctx, held, docs.History(), now, interval))
	}
	c.failure, c.failedAt = err, clock.Now().UTC()
	return err
}

// resume reads what is stored. It starts afresh only where that is surely missing or damaged.
func (c *chronicle) resume(ctx context.Context, docs store.Cluster, ledger fleet.Ledger, now time.Time) error {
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
	// Under one head the VMs have run on while no autoscaler did. Nobody knows how long an earlier head's lasted.
	if history.Epoch != ledger.Lease.Epoch || len(history.Periods) == 0 {
		history.Epoch, history.Last = ledger.Lease.Epoch, fleet.Load{}
		endBy(&history, now)
		history.Begin(now)
	}
	c.loaded, c.mixed, c.events.value, c.history.value, c.spent = true, true, events, history, history.Total()

	for _, event := range head.EarlierEvents {
		if c.events.value.Lacks(event) {
			c.note(event)
		}
	}
	started := fleet.Event{At: now, What: "autoscaler started", Group: fleet.HeadGroup, Reason: fmt.Sprintf("on head number %d", ledger.Lease.Epoch)}
	if len(c.early.Events) > 0 {
		started.At = c.early.Events[0].At
	}
	if eventsErr != nil || historyErr != nil {
		started.Reason += "; the stored events or history were damaged, so some may be missing"
	}
	for _, event := range append([]fleet.Event{started}, c.early.Events...) {
		c.note(event)
	}
	c.early = fleet.EventLog{}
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
func (c *chronicle) advance(now time.Time, load *fleet.Load) {
	history := &c.history.value
	endBy(history, now)
	period := &history.Periods[len(history.Periods)-1]
	c.spent, c.history.unsaved = c.spent.Plus(period.Extend(now, history.Last)), true

	if load != nil {
		if !sameRates(*load, history.Last) {
			c.mixed, c.changedAt = true, now
		}
		history.Last = *load
	}
	if c.mixed && now.Sub(period.Start) >= shortestPeriod {
		history.Begin(now)
		c.mixed = false
	}
}

func sameRates(a, b fleet.Load) bool {
	return a.Pending == b.Pending && slices.EqualFunc(a.Groups, b.Groups, func(a, b fleet.GroupLoad) bool { return a.Name == b.Name && a.Rate == b.Rate })
}
