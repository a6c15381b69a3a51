package autoscale

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/decide"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

const (
	// The work is read every workInterval, and later by perHolderDelay for each node and each actor, since a long list is slow for Ray to make.
	workInterval   = 2 * time.Second
	perHolderDelay = 3 * time.Millisecond
	// Ray lists every driver that it has ever had, so they are read this seldom unless a disruption is about to depend on them.
	driversInterval = time.Minute
)

// workReader reads what runs on the nodes, in the background, and only while some worker is in use or may be disrupted.
type workReader struct {
	nodes   *poller[map[string]raystate.NodeWork]
	drivers *poller[[]string]
	// neededSince is zero while nothing is read. An earlier read is of work that has ended.
	neededSince time.Time
	// last is the result of the read that began at readAt.
	last   map[string]raystate.NodeWork
	readAt time.Time
	delay  time.Duration
}

// latest leaves out what no read has returned yet. It never waits.
func (r *workReader) latest(snapshot decide.Snapshot) (work raystate.Work) {
	inUse, disrupting := workerInUse(snapshot), len(snapshot.Ledger.Disruptions) > 0
	var driversAt time.Time
	switch {
	case disrupting:
		work.Drivers, driversAt, _ = r.drivers.latest(workInterval + r.delay)
	case inUse || mayConsolidate(snapshot):
		work.Drivers, driversAt, _ = r.drivers.latest(driversInterval)
	}
	if !inUse && !disrupting {
		r.neededSince = time.Time{}
		return work
	}
	if r.neededSince.IsZero() {
		r.neededSince = snapshot.Now
	}
	if nodes, at, _ := r.nodes.latest(workInterval + r.delay); !at.Equal(r.readAt) {
		r.take(nodes, at)
	}
	if r.readAt.Before(r.neededSince) || r.nodes.failure() != nil {
		return work
	}
	if work.Nodes, work.ReadAt = r.last, r.readAt; driversAt.Before(r.readAt) {
		work.ReadAt = driversAt
	}
	return work
}

func (r *workReader) take(nodes map[string]raystate.NodeWork, at time.Time) {
	// Each tick compares its snapshot with the last decision's, which takes no time for the very same map.
	if !reflect.DeepEqual(nodes, r.last) {
		r.last = nodes
	}
	r.readAt, r.delay = at, 0
	for _, node := range nodes {
		r.delay += time.Duration(1+len(node.Actors)) * perHolderDelay
	}
}

func mayConsolidate(snapshot decide.Snapshot) bool {
	consolidates := func(group fleet.GroupSpec) bool { return group.Consolidation != nil }
	return len(snapshot.Listing.VMs) > 1 && slices.ContainsFunc(slices.Collect(maps.Values(snapshot.Specs.Groups)), consolidates)
}
