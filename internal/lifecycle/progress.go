package lifecycle

import (
	"context"
	"time"
)

// progressInterval is how often an unchanged wait is reported again.
const progressInterval = 30 * time.Second

// Progress receives what a wait is for, and its current state.
type Progress func(ctx context.Context, cluster, awaited, state string, waited time.Duration)

// startWait begins a wait, and returns the function with which each poll reports the wait's state.
func (c Cluster) startWait(ctx context.Context, awaited string) func(state string) {
	var (
		reported   string
		reportedAt time.Time
	)
	began := time.Now()
	return func(state string) {
		if c.progress != nil && (state != reported || time.Since(reportedAt) >= progressInterval) {
			reported, reportedAt = state, time.Now()
			c.progress(ctx, c.Docs.Name, awaited, state, time.Since(began))
		}
	}
}
