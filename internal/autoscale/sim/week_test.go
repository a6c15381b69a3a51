package sim

import (
	"runtime"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// TestAWeekGrowsNothing runs one autoscaler through a burst of work every four hours. Its logs have filled by the fourth day.
func TestAWeekGrowsNothing(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		w.tick = 10 * time.Second
		group := w.groupSpec("cpu")
		group.MaxReplicas = new(40)
		oneCPU := scheduling.Resources{scheduling.CPU: scheduling.One}
		(&user{world: w}).applyUntilDone("create", inTurn(putCluster(w.clusterSpec()), putNodeType(w.nodeTypeSpec("cpu", oneCPU)), putGroup(group)))
		live := func(days int) (heap, stored int) {
			for range days * 6 {
				w.sleep(4 * time.Hour)
				for range 40 {
					w.ray().add(&work{demand: scheduling.Demand{Resources: oneCPU, Count: 1}, length: 2 * time.Minute})
				}
				w.sleep(2 * time.Minute)
				w.onWorker(w.stop)
			}
			// The loop ticks so slowly here that the last burst's nodes can outlast one quiet period.
			for len(w.workers()) > 0 {
				w.sleep(quietPeriod)
			}
			w.sleep(time.Hour)
			// The cloud's memory of tokens is not the autoscaler's.
			clear(w.compute.launches)
			for _, object := range w.bucket.objects {
				stored += len(object.data)
			}
			// The second collection empties the pools that the first has only set aside.
			runtime.GC()
			runtime.GC()
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			return int(stats.HeapAlloc), stored
		}
		heapBefore, storedBefore := live(4)
		heap, stored := live(3)
		t.Logf("after %d launches the heap went from %d to %d bytes, and the store from %d to %d", w.launches["cpu"], heapBefore, heap, storedBefore, stored)
		if heap > heapBefore+heapBefore/10 || stored > storedBefore+storedBefore/10 {
			t.Error("one of them grew by more than a tenth")
		}
		log, err := w.docs().Events().Read(t.Context())
		if err != nil || len(log.Events) != fleet.MaxEvents || log.Events[0].Number < fleet.MaxEvents {
			t.Errorf("%d events are stored (%v), want the latest %d of many more", len(log.Events), err, fleet.MaxEvents)
		}
		if w.broken != "" || w.started != 1 {
			t.Errorf("%d autoscalers ran: %s", w.started, w.broken)
		}
	})
}
