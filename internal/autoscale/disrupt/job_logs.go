package disrupt

import (
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/jobs"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// JobLogs says which workers must stay until a job's log has been saved from them.
type JobLogs struct {
	// Nodes are the Ray nodes that are known to have such a log.
	Nodes []string
	// Attempting says that some job has an attempt that has not ended.
	Attempting bool
	// Listing is nil unless Ray's jobs were read lately.
	Listing *jobs.Listing
}

// mayBeOn reports whether an idle worker has a log that is not saved yet, or may have run a job since the jobs were listed.
func (l JobLogs) mayBeOn(now time.Time, w *view.Worker) bool {
	listedWhileIdle := l.Listing != nil && now.Sub(l.Listing.At) <= w.Node.IdleFor
	return slices.Contains(l.Nodes, w.Node.ID) || l.Attempting && w.Node.IdleFor < jobs.LogTimeout && !listedWhileIdle
}

// isUploading reports whether a drained worker still needs time to put a job's log in the store.
// Ray stops serving the log the moment that the job ends, because the node then has no work left.
func (l JobLogs) isUploading(now time.Time, w *view.Worker, removal fleet.Removal) bool {
	return w.Is(raystate.Dead) && !w.Stopped && slices.Contains(l.Nodes, w.Node.ID) && beforeDeadline(now, removal)
}
