// Package clock is the time and the goroutines of a loop that a simulation must be able to run.
package clock

import (
	"context"
	"time"
)

// Clock is what a loop asks of its machine. The simulation brings its own, so that a run can be repeated.
type Clock interface {
	// Now may be far from other machines' clocks, but never jumps while the process runs.
	Now() time.Time
	Go(task func())
	// Pause waits for at least the length, and reports false if the context ends first.
	Pause(ctx context.Context, length time.Duration) bool
}

// System is the machine's own Clock.
type System struct{}

// Now implements Clock.
func (System) Now() time.Time { return time.Now() }

// Go implements Clock.
func (System) Go(task func()) { go task() }

// Pause implements Clock.
func (System) Pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}
