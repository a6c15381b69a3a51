package failover

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// serve runs Ray whenever the lease is valid. It makes no call that the network can delay, so that it stops Ray in time.
func (h *Head) serve(ctx context.Context, record fleet.HeadRecord) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	held := &lease{began: h.Clock.Now(), rayStoppedAt: h.Clock.Now()}
	h.lease.Store(held)
	defer h.lease.Store(nil)
	h.Clock.Go(func() { (&recorder{Head: h, held: held}).run(ctx) })
	if takeover := record.Takeover; takeover != nil {
		h.Clock.Go(func() { h.terminate(ctx, takeover.From) })
	}

	running := false
	defer func() {
		if running {
			h.Ray.Stop()
		}
	}()
	for {
		var valid, wanted bool
		var ended error
		now := h.Clock.Now()
		held.locked(func() {
			valid, ended, record = held.valid(now), held.ended, held.record
			if wanted = valid && !held.handingOver; wanted {
				held.rayStoppedAt = time.Time{}
			}
		})
		switch {
		case ended != nil:
			return ended
		case wanted && !running:
			h.Log.Info("this is the active head", "term", record.Term)
			h.Ray.Start(record)
		case !wanted && running:
			if !valid {
				h.Log.Error("stopping Ray, because this head reaches neither the store nor its standby, which may take over")
			}
			h.Ray.Stop()
		}
		if running = wanted; !running {
			stoppedAt := h.Clock.Now()
			held.locked(func() {
				if held.rayStoppedAt.IsZero() {
					held.rayStoppedAt = stoppedAt
				}
			})
		}
		if !h.Clock.Pause(ctx, tick) {
			return context.Canceled
		}
	}
}

// terminate ends the earlier head. Ray does not wait for that, because the outage of a zone can hold it up.
func (h *Head) terminate(ctx context.Context, vm string) {
	var failed failures
	for ctx.Err() == nil {
		err := withTimeout(ctx, callTimeout, func(ctx context.Context) error { return h.Cloud.Terminate(ctx, []string{vm}) })
		if failed.note(h, "cannot terminate the earlier head "+vm+" yet", err); err == nil || !h.Clock.Pause(ctx, retryDelay) {
			return
		}
	}
}

// recorder keeps the head record up to date for the active head.
type recorder struct {
	*Head
	held *lease
	// seen is the record that was last read or written.
	seen            fleet.HeadRecord
	readAt, wroteAt time.Time
	handover        handover
}

func (r *recorder) run(ctx context.Context) {
	var failed failures
	for ctx.Err() == nil {
		var due, valid bool
		now := r.Clock.Now()
		r.held.locked(func() {
			r.handover.advance(r.held, r.seen, now)
			due, valid = r.held.needsWrite(r.seen, now) || r.handover.ready(r.held, r.seen, now), r.held.valid(now)
		})
		if due && r.since(r.wroteAt) >= writeGap || r.since(r.readAt) >= r.RecordPoll {
			timeout := callTimeout
			if valid {
				timeout = shortTimeout
			}
			err := withTimeout(ctx, timeout, r.update)
			if errors.Is(err, ErrNotNeeded) {
				r.held.locked(func() { r.held.ended = err })
				return
			}
			failed.note(r.Head, "cannot update the head record", err)
		}
		if !r.Clock.Pause(ctx, tick) {
			return
		}
	}
}

// update reads the record, and writes it if it must.
func (r *recorder) update(ctx context.Context) error {
	r.readAt = r.Clock.Now()
	record, version, err := r.docs.Head().Read(ctx)
	switch {
	case err != nil:
		return err
	case !r.Self.Tags.InEpochOf(record):
		// Terraform terminates this VM once the new head is launched, and restores the record if the cloud refuses that.
		r.wroteAt = r.Clock.Now()
		return errors.New("it is that of another epoch")
	case !r.Self.Tags.IsActiveHeadOf(record):
		return notNeeded("%s is the active head", record.VM())
	}
	r.seen = record

	var due, handOver bool
	now := r.Clock.Now()
	r.held.locked(func() {
		if handOver = r.handover.ready(r.held, record, now); !handOver && r.held.needsWrite(record, now) {
			due, record.Standby = true, r.held.wantedStandby(record, now)
			r.held.beginWrite(record, now)
		}
	})
	if handOver {
		return r.handOver(ctx, record, version)
	}
	if !due {
		return nil
	}
	record = r.withOwnFields(record)
	r.wroteAt = now
	if _, err := r.docs.Head().Write(ctx, record, version); err != nil {
		return err
	}
	if describe(record.Standby) != describe(r.seen.Standby) {
		r.Log.Info(describe(record.Standby))
	}
	r.seen = record
	r.held.locked(func() {
		r.held.wrote(record, now)
		r.handover.uncertain = false
	})
	return nil
}

// withOwnFields renews the lease in a record, and adds what only the active head knows.
func (r *recorder) withOwnFields(record fleet.HeadRecord) fleet.HeadRecord {
	record.Renewals++
	if record.IP = r.Self.IP; record.Listener == (fleet.Listener{}) {
		record.Listener = r.Listener
	}
	if record.VM() == "" {
		// Terraform was interrupted before it recorded the cloud's answer, or is slower than this VM.
		record.Launch.Unlisted, record.Launch.AnsweredAt = []string{r.Self.ID}, r.Clock.Now().UTC()
	}
	if record.Takeover != nil {
		done := *record.Takeover
		done.Pending, record.Takeover = false, &done
	}
	return record
}

// handOver writes the next term. Ray has stopped, and the replica has every write.
func (r *recorder) handOver(ctx context.Context, record fleet.HeadRecord, version store.Version) error {
	next := *record.Standby
	template, _, err := r.docs.Template(next.LaunchHash).Read(ctx)
	if err != nil {
		return err
	}
	r.handover.uncertain, r.wroteAt = true, r.Clock.Now()
	r.held.locked(func() { r.held.uncertain = true })
	record = nextTerm(record, next, template, fleet.Takeover{At: r.wroteAt.UTC(), Handover: true, KeepsSession: true})
	if _, err := r.docs.Head().Write(ctx, record, version); err != nil {
		return err
	}
	return notNeeded("it has handed over to %s", next.VM)
}

func describe(standby *fleet.Standby) string {
	switch {
	case standby == nil:
		return "there is no standby"
	case standby.InSync:
		return fmt.Sprintf("the standby %s is in sync", standby.VM)
	default:
		return fmt.Sprintf("the standby %s is not in sync", standby.VM)
	}
}
