package autoscale

import (
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/decide"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

const (
	// The holders are read every holdersInterval, and later by perHolderDelay for each node and each executor, since a long list is slow for Ray to make.
	holdersInterval = 2 * time.Second
	perHolderDelay  = 3 * time.Millisecond
)

// holderReader reads what holds the nodes, in the background, and only while some worker is in use.
type holderReader struct {
	poller *poller[map[string]fleet.Holders]
	// neededSince is zero while no worker is in use. An earlier read is of work that has ended.
	neededSince time.Time
	readAt      time.Time
	delay       time.Duration
}

// latest returns nil until a read has succeeded. It never waits.
func (r *holderReader) latest(snapshot decide.Snapshot) map[string]fleet.Holders {
	inUse := func(node raystate.Node) bool {
		return node.VM != snapshot.HeadVM && (node.Status == raystate.Busy || node.Status == raystate.Draining)
	}
	if !slices.ContainsFunc(snapshot.Ray.Nodes, inUse) {
		r.neededSince = time.Time{}
		return nil
	}
	if r.neededSince.IsZero() {
		r.neededSince = snapshot.Now
	}
	holders, at, _ := r.poller.latest(holdersInterval + r.delay)
	if !at.Equal(r.readAt) {
		r.readAt, r.delay = at, time.Duration(len(holders))*perHolderDelay
		for _, holder := range slices.Concat(slices.Collect(maps.Values(holders))...) {
			r.delay += time.Duration(holder.Count) * perHolderDelay
		}
	}
	if at.Before(r.neededSince) || r.poller.failure() != nil {
		return nil
	}
	return holders
}
