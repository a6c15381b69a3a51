package sim

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const clusterName = "sim"

// world is one run: a cluster, all that it touches, and the record by which it is checked.
type world struct {
	*clock
	owner      cloud.Owner
	bucket     bucket
	compute    compute
	prices     priceList
	rayService service
	heads      heads
	// rays are keyed by the VMs of running heads.
	rays        map[string]*ray
	autoscalers []*process
	programs    map[string]*program
	// These number the autoscalers, the Ray nodes and the actors.
	started, joined, actors int

	orphansStop, headDied bool
	// resumesAt is when the last frozen autoscaler resumes.
	resumesAt time.Time
	// headSkew is how far the head's clock is off. A process sees a jump of it only when it starts.
	headSkew time.Duration
	// tick, unless it is zero, slows the loop to about one tick in that time, and further while nothing happens.
	tick      time.Duration
	changedAt time.Time
	ticks     int
	// pause, if set, waits between two ticks instead.
	pause func()

	checker
	// trace is nil unless it is wanted.
	trace *strings.Builder
}

// inWorld plays a run on virtual time, and returns when all its goroutines have ended.
func inWorld(t *testing.T, seed uint64, play func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			clock:  newClock(seed),
			owner:  cloud.Owner{StoreID: "store", Cluster: fleet.ClusterRef{Name: clusterName, ID: "1"}},
			bucket: bucket{service: service{latency: 30 * time.Millisecond}, objects: map[string]*object{}},
			compute: compute{
				service: service{latency: 500 * time.Millisecond}, launches: map[string][]*vm{}, noCapacityUntil: map[string]time.Time{},
				bootTime: 30 * time.Second, endTime: 20 * time.Second, quota: -1,
			},
			rayService: service{latency: 5 * time.Millisecond},
			rays:       map[string]*ray{}, programs: map[string]*program{},
		}
		w.heads = heads{network: service{latency: 20 * time.Millisecond}, sessions: map[int]*session{}, onChange: func() {}}
		w.checker = newChecker(w)
		defer w.running.Wait()
		defer func() {
			w.over = true
			w.wakeAgents(time.Now())
		}()
		play(t, w)
	})
}

// docs reads the store as it should be, with no delay and no fault.
func (w *world) docs() store.Cluster { return store.Cluster{Store: &w.bucket, Name: clusterName} }

// ray returns that of the newest running head, if there is one.
func (w *world) ray() (newest *ray) {
	for _, r := range w.rays {
		if newest == nil || r.head.Epoch > newest.head.Epoch {
			newest = r
		}
	}
	return newest
}

// noteChange records a change that the loop should see soon.
func (w *world) noteChange() { w.changedAt = time.Now() }

// slack is how long a tick may be put off, which saves the run from spending its time on ticks that find nothing.
func (w *world) slack() time.Duration {
	w.ticks++
	unchangedFor := time.Since(w.changedAt)
	switch {
	case w.tick == 0:
		return 0
	case unchangedFor < 3*w.tick:
		return w.between(0, 2*w.tick)
	// A long pause leaves the loop's reads stale, so quick ticks follow it.
	case w.ticks%3 == 0:
		return min(unchangedFor, 60*w.tick)
	default:
		return time.Second
	}
}

func (w *world) tracef(format string, args ...any) {
	if w.trace != nil && !w.over {
		fmt.Fprintf(w.trace, "%11.3f  %s\n", time.Since(w.began).Seconds(), fmt.Sprintf(format, args...))
	}
}
