package autoscale

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// Most of a small heap is the SDKs' tables, which Go's default would double for nothing.
	smallHeapGCPercent = 15
	// Under a large cluster, collecting that often would take a quarter of each tick.
	largeHeapGCPercent = 100
	largeHeapBytes     = 24 << 20
)

// PaceCollector fits the process's garbage collector to the size of its heap, until the context ends.
func PaceCollector(ctx context.Context) {
	live, current := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, 0
	for running := true; running; running = (systemClock{}).Pause(ctx, time.Second) {
		wanted := smallHeapGCPercent
		if metrics.Read(live); live[0].Value.Uint64() > largeHeapBytes {
			wanted = largeHeapGCPercent
		}
		if wanted != current {
			debug.SetGCPercent(wanted)
			current = wanted
		}
	}
}
