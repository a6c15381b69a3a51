package autoscale

import (
	"context"
	"sync"
	"time"
)

const (
	// callTimeout bounds every call that runs in the background.
	callTimeout = 2 * time.Minute
	// inFlightTimeout is how long after its tick began an action can still reach the cloud or Ray, even if the process was frozen meanwhile.
	inFlightTimeout = callTimeout + 10*time.Second
)

// Clock is what the loop asks of its machine. The simulation brings its own, so that a run can be repeated.
type Clock interface {
	// Now may be far from other machines' clocks, but never jumps while the process runs.
	Now() time.Time
	Go(task func())
	// Pause waits for at least the length, and reports false if the context ends first.
	Pause(ctx context.Context, length time.Duration) bool
}

type systemClock struct{}

func (systemClock) Now() time.Time { return time.Now() }

func (systemClock) Go(task func()) { go task() }

func (systemClock) Pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}

// background runs the calls that a tick does not wait for.
type background struct {
	Clock
	ctx     context.Context
	running sync.WaitGroup
}

// call counts the timeout from a time before now.
func (b *background) call(from time.Time, call func(context.Context)) {
	b.running.Add(1)
	b.Go(func() {
		defer b.running.Done()
		ctx, cancel := context.WithTimeout(b.ctx, callTimeout-b.Now().Sub(from))
		defer cancel()
		call(ctx)
	})
}
