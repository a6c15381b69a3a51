package view

import (
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// measurementLife limits the effect of one node that happened to measure little memory. Without it, a task that fits other nodes would be refused for ever.
// A task that does not fit launches one node in this time.
const measurementLife = 24 * time.Hour

// Measurements are keyed by launch hash.
type Measurements struct {
	// Least is the least memory and object store that any node has had since the time in Since.
	Least map[string]scheduling.Resources
	Since map[string]time.Time
}

// measure adds the running nodes to the ledger's measurements.
// The least of only the running nodes would rise when a small one leaves, and a task too large for that one would launch it again.
func measure(now time.Time, workers []*Worker, ledger fleet.Ledger) Measurements {
	m := Measurements{Least: map[string]scheduling.Resources{}, Since: map[string]time.Time{}}
	for hash, resources := range ledger.Measured {
		since, dated := ledger.MeasuredAt[hash]
		if !dated {
			since = now
		}
		if now.Sub(since) < measurementLife {
			m.Least[hash], m.Since[hash] = resources, since
		}
	}
	for _, w := range workers {
		if !w.InRay() {
			continue
		}
		for _, name := range []string{scheduling.Memory, scheduling.ObjectStoreMemory} {
			if amount, least := w.Node.Total[name], m.Least[w.LaunchHash][name]; amount > 0 && (least == 0 || amount < least) {
				if m.Least[w.LaunchHash] == nil {
					m.Since[w.LaunchHash] = now
				}
				m.Least[w.LaunchHash] = fleet.Merge(m.Least[w.LaunchHash], scheduling.Resources{name: amount})
			}
		}
	}
	return m
}
