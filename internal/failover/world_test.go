package failover

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/failover/failovertest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const step = 200 * time.Millisecond

var cluster = fleet.ClusterRef{Name: "c", ID: "0123456789abcdef"}

// world is a cluster's heads, store and cloud in a synctest bubble. No two goroutines wake at once, so a seed repeats a run.
type world struct {
	t *testing.T
	*rand.Rand
	began time.Time
	wakes int
	tasks sync.WaitGroup
	// turn is held by the goroutine that runs, which shows the race detector that they take turns.
	turn  sync.Mutex
	trace strings.Builder

	objects objects
	docs    store.Cluster
	vms     []*vm
	// decoded is the head record that was last encoded so. Decoding it at every step would be most of the test's time.
	encoded []byte
	decoded fleet.HeadRecord
	// session holds the times of the writes that Ray has made since it last started from nothing.
	session failovertest.Writes
	// reachableSince is, for each standby, since when it has been able to probe the active head.
	reachableSince map[*vm]time.Time
	storeCalls     int
	// asleep says that no head may become active any more.
	asleep bool
}

// simulate runs a script in a world whose first head is booting.
func simulate(t *testing.T, seed uint64, script func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, Rand: rand.New(rand.NewPCG(seed, 0)), began: time.Now(), objects: objects{}, reachableSince: map[*vm]time.Time{}}
		w.docs = store.Cluster{Store: w.objects, Name: cluster.Name}
		w.turn.Lock()
		defer w.finish()
		edit(w, w.docs.Spec(), func(spec *fleet.ClusterSpec) {
			spec.Identity = fleet.Identity{ClusterID: cluster.ID, Name: cluster.Name}
		})
		first := w.launch()
		edit(w, w.docs.Head(), func(record *fleet.HeadRecord) {
			*record = fleet.HeadRecord{ClusterID: cluster.ID, Epoch: 1, Launch: fleet.Launch{Token: first.Tags.LaunchToken}}
		})
		script(w)
	})
}

func (w *world) finish() {
	for _, v := range w.vms {
		v.kill()
	}
	w.turn.Unlock()
	if w.tasks.Wait(); w.t.Failed() {
		w.t.Log(w.trace.String())
	}
}

func edit[T any](w *world, document store.Document[T], change func(*T)) {
	_, err := document.Update(context.Background(), func(value *T) error {
		change(value)
		return nil
	})
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) note(format string, args ...any) {
	fmt.Fprintf(&w.trace, "%9.3f %s\n", time.Since(w.began).Seconds(), fmt.Sprintf(format, args...))
}

func (w *world) Write(line []byte) (int, error) {
	w.note("%s", strings.TrimSpace(string(line)))
	return len(line), nil
}

func (w *world) violated(format string, args ...any) {
	w.note("VIOLATED: "+format, args...)
	w.t.Errorf(format, args...)
}

// alone lengthens a wait so that it ends on a nanosecond of the millisecond that no other has.
func (w *world) alone(length time.Duration) time.Duration {
	w.wakes++
	return time.Until(time.Now().Add(length).Truncate(time.Millisecond).Add(time.Millisecond + time.Duration(w.wakes)%time.Millisecond))
}

func (w *world) sleep(length time.Duration) {
	length = w.alone(length)
	w.turn.Unlock()
	time.Sleep(length)
	w.turn.Lock()
}

func (w *world) spawn(after time.Duration, task func()) {
	w.tasks.Add(1)
	time.AfterFunc(w.alone(after), func() {
		defer w.tasks.Done()
		w.turn.Lock()
		defer w.turn.Unlock()
		task()
	})
}

func (w *world) upTo(most time.Duration) time.Duration { return time.Duration(w.Int64N(int64(most))) }

func (w *world) record() fleet.HeadRecord {
	if stored := w.objects["heads/"+cluster.Name+"/head.json"]; !bytes.Equal(stored, w.encoded) {
		record, _, err := w.docs.Head().Read(context.Background())
		if err != nil {
			w.t.Fatal(err)
		}
		w.encoded, w.decoded = stored, record
	}
	return w.decoded
}

func (w *world) find(matches func(*vm) bool) *vm {
	if i := slices.IndexFunc(w.vms, matches); i >= 0 {
		return w.vms[i]
	}
	return nil
}

func (w *world) active() *vm {
	token := w.record().Launch.Token
	return w.find(func(v *vm) bool { return v.Tags.LaunchToken == token })
}

func (w *world) running() []*vm {
	return slices.DeleteFunc(slices.Clone(w.vms), func(v *vm) bool { return v.dead })
}

func (w *world) launch() *vm {
	id := "vm" + strconv.Itoa(len(w.vms))
	template := fleet.Template{HighAvailability: true, InstanceType: id}
	if err := w.docs.PutTemplate(context.Background(), template); err != nil {
		w.t.Fatal(err)
	}
	v := &vm{world: w, template: template, skew: w.upTo(48*time.Hour) - 24*time.Hour, rate: 0.97 + 0.06*w.Float64(), valkey: failovertest.Valkey{Stream: id}}
	v.Identity = cloud.Identity{ID: id, IP: "ip-" + id}
	v.Tags = cloud.Tags{Owner: cloud.Owner{Cluster: cluster}, Group: fleet.HeadGroup, Epoch: 1, LaunchToken: "token-" + id, LaunchHash: template.Hash()}
	w.vms = append(w.vms, v)
	w.note("launching %s", id)
	v.boot()
	return v
}

// pair returns once a standby is in sync.
func (w *world) pair() (active, standby *vm) {
	standby = w.launch()
	w.await("a standby in sync", 30*time.Second, func() bool { return w.record().StandbyInSync() && w.record().Standby.VM == standby.ID })
	return w.active(), standby
}

func (w *world) await(what string, limit time.Duration, done func() bool) {
	w.t.Helper()
	for end := time.Now().Add(limit); !done(); w.run(step) {
		if time.Now().After(end) {
			w.t.Fatalf("waited %s for %s", limit, what)
		}
	}
}

// run lets Ray write and Valkey replicate, and checks that there are never two active heads.
func (w *world) run(length time.Duration) {
	for end := time.Now().Add(length); time.Now().Before(end); w.sleep(step) {
		var writers, serving []string
		for _, v := range w.running() {
			if v.replicate(); !v.rayRuns {
				continue
			}
			// Only a paused agent fails to stop its GCS.
			if time.Since(v.pausedUntil) > 2*tick {
				serving = append(serving, v.ID)
			}
			if !v.paused() && v.agent.head.MayWrite() {
				writers = append(writers, v.ID)
				if !time.Now().Before(v.valkeyDownUntil) {
					w.session = v.valkey.Write()
				}
			}
		}
		if len(writers) > 1 || len(serving) > 1 {
			w.violated("two active heads: %v may write, and %v run Ray", writers, serving)
			w.t.FailNow()
		}
		w.trackReach()
	}
}

func (w *world) trackReach() {
	active := w.active()
	for _, v := range w.running() {
		reaches := !v.paused() && !active.dead && !active.paused() && v.linkedTo(active) && active.agent.answers()
		if _, known := w.reachableSince[v]; !reaches {
			delete(w.reachableSince, v)
		} else if !known {
			w.reachableSince[v] = time.Now()
		}
	}
}

// vm is a head VM, with its Valkey and its faults.
type vm struct {
	*world
	cloud.Self
	template fleet.Template
	skew     time.Duration
	rate     float64

	agent   *process
	dead    bool
	result  error
	rayRuns bool
	starts  int

	valkey failovertest.Valkey

	pausedUntil, valkeyDownUntil, replicationCutUntil time.Time
	peers, store, cloud                               link
	// delaysNextTerm cuts the VM from the store as it writes the next term. The script then decides when that write arrives.
	delaysNextTerm bool
	delayedWrite   func() (store.Version, error)
}

// link is the way from a VM to something else. Until these times calls fail, or take effect late and seem to fail.
type link struct{ cutUntil, lossyUntil time.Time }

func (v *vm) paused() bool { return time.Now().Before(v.pausedUntil) }

func (v *vm) linkedTo(other *vm) bool {
	return !slices.ContainsFunc([]time.Time{v.peers.cutUntil, v.peers.lossyUntil, other.peers.cutUntil}, time.Now().Before)
}

func (v *vm) replicate() {
	primary := v.find(func(other *vm) bool { return other.IP == v.valkey.Primary && !other.dead })
	if primary != nil && v.linkedTo(primary) && !slices.ContainsFunc([]time.Time{v.replicationCutUntil, v.valkeyDownUntil, primary.valkeyDownUntil}, time.Now().Before) {
		v.valkey.CopyFrom(primary.valkey)
	}
}

func (v *vm) boot() {
	p := &process{vm: v}
	p.head = New(Config{
		Self: v.Self, Template: v.template, RecordPoll: 15 * time.Second, Store: p, Cloud: cloudOf{p}, Valkey: p, Ray: p, Peer: p, Clock: p,
		Log: hclog.New(&hclog.LoggerOptions{Name: v.ID, Output: v.world, DisableTime: true}),
	})
	v.agent = p
	v.spawn(v.upTo(2*time.Second), func() {
		if err := p.head.Run(context.Background()); !p.killed {
			v.note("%s ends itself: %v", v.ID, err)
			v.result = err
			v.kill()
		}
	})
}

func (v *vm) kill() { v.dead, v.agent.killed, v.rayRuns = true, true, false }

// reboot keeps Valkey's data, but not its replication.
func (v *vm) reboot() {
	v.agent.killed, v.rayRuns = true, false
	v.valkey.Detach(fmt.Sprint(v.ID, "-", v.Uint32()))
	v.boot()
}

var (
	errKilled   = errors.New("the process was killed")
	errNoAnswer = errors.New("no answer came")
)
