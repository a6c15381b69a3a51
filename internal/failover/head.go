package failover

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

var (
	// ErrNotNeeded means that the VM has no more work, although nothing on it has failed. It should delete itself.
	ErrNotNeeded = errors.New("this head is no longer needed")
	// ErrNoHead means that a standby has found no active head for a long time, and may not take over.
	ErrNoHead = errors.New("the standby found no head")

	errNotActive = errors.New("this is not the active head")
)

// Head is the agent of one head VM.
type Head struct {
	Config
	docs store.Cluster
	// lease is nil until this VM is the active head.
	lease atomic.Pointer[lease]
}

// New returns the agent. The VM must have finished its set-up.
func New(config Config) *Head {
	return &Head{Config: config, docs: store.Cluster{Store: config.Store, Name: config.Self.Tags.Cluster.Name}}
}

// Run is the standby until the head record names this VM, and then the active head.
// It returns ErrNotNeeded, ErrNoHead or context.Canceled, with Ray stopped.
func (h *Head) Run(ctx context.Context) error {
	record, err := h.standBy(ctx)
	if err != nil {
		return err
	}
	return h.serve(ctx, record)
}

// MayWrite reports whether Ray may write to Valkey at this instant. The caller must hold each write back until it may.
// That also fences a GCS that outlives its lease because this process was paused.
func (h *Head) MayWrite() bool {
	held := h.lease.Load()
	return held != nil && held.mayWrite(h.Clock.Now())
}

// Answer handles a standby's probe. It is safe for concurrent use.
func (h *Head) Answer(ctx context.Context, probe Probe) (Answer, error) {
	held := h.lease.Load()
	if held == nil || probe.Cluster != h.Self.Tags.Cluster || probe.Epoch != h.Self.Tags.Epoch {
		return Answer{}, errNotActive
	}
	stamp, active := held.probed(probe, h.Clock.Now())
	if !active {
		return Answer{}, errNotActive
	}
	// The standby must get its answer even if Valkey hangs.
	position, err := within(ctx, shortTimeout/2, h.Valkey.Position)
	if held.setValkeyDown(err != nil); err != nil {
		position = Position{}
	}
	return Answer{Stamp: stamp, Position: position}, nil
}

func (h *Head) since(moment time.Time) time.Duration { return h.Clock.Now().Sub(moment) }

// nextTerm returns the record in which a standby has become the active head.
func nextTerm(record fleet.HeadRecord, next fleet.Standby, template fleet.Template, takeover fleet.Takeover) fleet.HeadRecord {
	takeover.From, takeover.Pending = record.VM(), true
	launch := &record.Launch
	launch.Token, launch.Template, launch.Placement = next.LaunchToken, template, next.Placement
	launch.At, launch.AnsweredAt, launch.Unlisted = takeover.At, takeover.At, []string{next.VM}
	record.Term++
	record.Renewals++
	record.IP, record.Standby, record.HandOverTo, record.Takeover = next.IP, nil, "", &takeover
	record.AddEvents(takeoverEvent(takeover, next.VM))
	return record
}

func takeoverEvent(takeover fleet.Takeover, vm string) fleet.Event {
	event := fleet.Event{At: takeover.At, Kind: fleet.EventTookOver, Group: fleet.HeadGroup, Node: vm}
	switch {
	case takeover.Handover:
		event.Kind, event.Reason = fleet.EventHandedOver, takeover.From+" handed over to its standby, which keeps Ray's session"
	case takeover.KeepsSession:
		event.Reason = takeover.From + " stopped answering, so its standby took over, and keeps Ray's session"
	default:
		event.Reason = takeover.From + " stopped answering, so its standby took over; it was not in sync, so Ray starts a new session"
	}
	return event
}

func notNeeded(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrNotNeeded, fmt.Sprintf(format, args...))
}

func within[T any](ctx context.Context, timeout time.Duration, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return call(ctx)
}

func withTimeout(ctx context.Context, timeout time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return call(ctx)
}

// failures logs a repeated call's error only when it begins to fail.
type failures struct{ failing bool }

func (f *failures) note(h *Head, what string, err error) {
	if err != nil && !f.failing {
		h.Log.Warn(what, "cause", err)
	}
	f.failing = err != nil
}
