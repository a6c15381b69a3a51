package failover

import (
	"flag"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

var (
	seeds     = flag.Uint64("seeds", 100, "how many seeds TestRandomFaults runs")
	firstSeed = flag.Uint64("first-seed", 0, "the first of them")
)

// TestRandomFaults checks the world's guarantees under partitions, pauses, reboots and kills, and that the heads recover afterwards.
func TestRandomFaults(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			simulate(t, seed, func(w *world) {
				w.pair()
				for range 25 {
					if len(w.running()) == 0 {
						return
					}
					for range 1 + w.IntN(3) {
						w.injectFault()
						w.run(w.upTo(2 * time.Second))
					}
					w.run(w.upTo(25 * time.Second))
					w.replaceStandby()
				}
				w.await("one active head, with a standby in sync", 15*time.Minute, func() bool {
					w.replaceStandby()
					active := w.active()
					return len(w.running()) == 0 || active.rayRuns && active.agent.head.MayWrite() && w.record().StandbyInSync() && len(w.running()) == 2
				})
			})
		})
	}
}

// replaceStandby does what the active head's autoscaler would.
func (w *world) replaceStandby() {
	if active := w.active(); active.rayRuns && !active.paused() {
		record := w.record()
		others := slices.DeleteFunc(w.running(), func(v *vm) bool { return v == active })
		switch {
		case len(others) == 0:
			w.launch()
		case len(others) > 1 && record.Standby != nil && w.IntN(2) == 0:
			w.retire(others[w.IntN(len(others))])
		}
	}
}

func (w *world) retire(v *vm) {
	w.note("retiring %s", v.ID)
	edit(w, w.docs.Head(), func(record *fleet.HeadRecord) {
		if record.Retired = append(record.Retired, v.ID); record.Standby != nil && record.Standby.VM == v.ID {
			record.Standby = nil
		}
	})
	w.spawn(w.upTo(time.Minute), v.kill)
}

func (w *world) injectFault() {
	running := w.running()
	if len(running) == 0 {
		return
	}
	v := running[w.IntN(len(running))]
	until := time.Now().Add(w.upTo([]time.Duration{5 * time.Second, 15 * time.Second, time.Minute}[w.IntN(3)]))
	faults := []struct {
		name   string
		inject func()
	}{
		{"paused", func() { v.pausedUntil = later(v.pausedUntil, until) }},
		{"cut from its peers", func() { v.peers.cutUntil = until }},
		{"cut from the store", func() { v.store.cutUntil = until }},
		{"cut from the cloud", func() { v.cloud.cutUntil = until }},
		{"cut from its peers and the store", func() { v.peers.cutUntil, v.store.cutUntil = until, until }},
		{"cut from its peers and the store", func() { v.peers.cutUntil, v.store.cutUntil = until, until }},
		{"probes arrive late", func() { v.peers.lossyUntil = until }},
		{"writes arrive late", func() { v.store.lossyUntil = until }},
		{"replication is cut", func() { v.replicationCutUntil = until }},
		{"Valkey hangs", func() { v.valkeyDownUntil = until }},
		{"rebooted", v.reboot},
		{"killed, unless it is the last", func() {
			if len(running) > 1 {
				v.kill()
			}
		}},
		{"to be handed over to", func() { edit(w, w.docs.Head(), func(record *fleet.HeadRecord) { record.HandOverTo = v.ID }) }},
		{"joined by another standby", func() {
			if len(running) < 3 && w.active().rayRuns {
				w.launch()
			}
		}},
	}
	fault := faults[w.IntN(len(faults))]
	w.note("%s: %s, for %s", v.ID, fault.name, time.Until(until).Round(time.Millisecond))
	fault.inject()
}
