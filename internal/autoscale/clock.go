package autoscale

import (
	"context"
	"sync"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/clock"
)

const (
	// callTimeout bounds every call that runs in the background.
	callTimeout = 2 * time.Minute
	// inFlightTimeout is how long after its tick began an action can still reach the cloud or Ray, even if the process was frozen meanwhile.
	inFlightTimeout = callTimeout + 10*time.Second
)

// background runs the calls that a tick does not wait for.
type background struct {
	clock.Clock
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
