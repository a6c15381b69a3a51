package gcs

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/googleapis/gax-go/v2"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/retry"
)

// writeInterval is the least time that Cloud Storage allows between two writes of one object.
const writeInterval = time.Second

var retryPolicy = retry.Policy{MaxAttempts: 5, FirstDelay: 125 * time.Millisecond, Jitter: 1}

// pacer keeps this process's writes of each key writeInterval apart. Writes by other processes cause a 429, which is retried.
type pacer struct {
	mu      sync.Mutex
	written map[string]time.Time
}

func (p *pacer) wait(ctx context.Context, key string) error {
	p.mu.Lock()
	last := p.written[key]
	p.mu.Unlock()
	return gax.Sleep(ctx, time.Until(last.Add(writeInterval)))
}

func (p *pacer) note(key string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.written == nil {
		p.written = map[string]time.Time{}
	}
	maps.DeleteFunc(p.written, func(_ string, at time.Time) bool { return time.Since(at) > writeInterval })
	p.written[key] = time.Now()
}

// retryWithin is retryTransient with a time limit on each attempt.
func retryWithin(ctx context.Context, timeout time.Duration, call func(context.Context) error) error {
	return retryTransient(ctx, func() error {
		bounded, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return call(bounded)
	})
}

// retryTransient repeats a call while its error is transient.
func retryTransient(ctx context.Context, call func() error) error {
	var err error
	return retryPolicy.Do(ctx, func() (bool, error) {
		// A throttled write cannot succeed until the interval has passed, so that is added to the policy's delay.
		if statusOf(err) == http.StatusTooManyRequests && gax.Sleep(ctx, writeInterval) != nil {
			return false, err
		}
		err = call()
		return Transient(err), err
	})
}

// Transient reports whether a call of one of Google's APIs may succeed if it is repeated.
func Transient(err error) bool {
	if status := statusOf(err); status != 0 {
		return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
	}
	_, network := errors.AsType[*net.OpError](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, context.DeadlineExceeded)
}
