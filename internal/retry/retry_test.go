package retry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestDoStopsAndReturnsTheLastError(t *testing.T) {
	policy := Policy{MaxAttempts: 5, FirstDelay: time.Second, MaxDelay: 3 * time.Second}
	for name, test := range map[string]struct {
		succeedsAt, permanentAt int
		timeout, attemptTakes   time.Duration
		wantStarts              []float64
	}{
		"after a success":            {succeedsAt: 2, timeout: time.Hour, wantStarts: []float64{0, 1}},
		"after a permanent error":    {permanentAt: 3, timeout: time.Hour, wantStarts: []float64{0, 1, 3}},
		"after the last attempt":     {timeout: time.Hour, wantStarts: []float64{0, 1, 3, 6, 9}},
		"when the context ends":      {timeout: 2 * time.Second, wantStarts: []float64{0, 1}},
		"if the context had ended":   {wantStarts: []float64{0}},
		"however long attempts last": {succeedsAt: 2, timeout: 3 * time.Hour, attemptTakes: time.Hour, wantStarts: []float64{0, 3601}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), test.timeout)
				defer cancel()
				var (
					began  = time.Now()
					starts []float64
					last   error
				)
				err := policy.Do(ctx, func() (bool, error) {
					starts = append(starts, time.Since(began).Seconds())
					time.Sleep(test.attemptTakes)
					if last = fmt.Errorf("attempt %d failed", len(starts)); len(starts) == test.succeedsAt {
						last = nil
					}
					return len(starts) != test.permanentAt, last
				})
				if !errors.Is(err, last) || !slices.Equal(starts, test.wantStarts) {
					t.Errorf("got %v after attempts at %v; want %v after attempts at %v", err, starts, last, test.wantStarts)
				}
			})
		})
	}
}
