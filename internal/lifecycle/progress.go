package lifecycle

import (
	"context"
	"time"
)

// progressInterval is how often a wait that stands still says so again.
const progressInterval = 30 * time.Second

// Progress is reported what a wait is for, and how it stands.
type Progress func(ctx context.Context, cluster, awaited, state string, waited time.Duration)

// startWait begins a wait, and returns the function that each of its rounds tells how it stands.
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
