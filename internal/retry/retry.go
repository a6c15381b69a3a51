// Package retry repeats failed I/O with exponential back-off.
//
// It wraps github.com/cenkalti/backoff to change two defaults. There is no time limit but the context's, because one attempt,
// such as a docker pull, can take long. And when the context ends, the caller gets the last attempt's error, which names the cause.
package retry

import (
	"cmp"
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Policy says how often, and after what delays, a call is repeated.
type Policy struct {
	// MaxAttempts includes the first attempt. Zero means no limit.
	MaxAttempts uint
	// Each delay after FirstDelay is Multiplier times the one before, up to MaxDelay. The defaults are 2 and one minute.
	FirstDelay, MaxDelay time.Duration
	Multiplier           float64
	// Jitter, from 0 to 1, is the fraction by which each delay is shortened or lengthened at random.
	Jitter float64
}

// Do calls attempt until it succeeds, its error is not retryable, the attempts are used up, or the context ends.
// It always makes one attempt, and returns the error of the last.
func (p Policy) Do(ctx context.Context, attempt func() (retryable bool, err error)) error {
	delays := &backoff.ExponentialBackOff{
		InitialInterval: p.FirstDelay, MaxInterval: cmp.Or(p.MaxDelay, time.Minute), Multiplier: cmp.Or(p.Multiplier, 2), RandomizationFactor: p.Jitter,
	}
	var last error
	_, _ = backoff.Retry(ctx, func() (struct{}, error) {
		var retryable bool
		if retryable, last = attempt(); !retryable {
			return struct{}{}, backoff.Permanent(last)
		}
		return struct{}{}, last
	}, backoff.WithBackOff(delays), backoff.WithMaxTries(p.MaxAttempts), backoff.WithMaxElapsedTime(0))
	return last
}
