package sim

import (
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

var (
	seeds       = flag.Uint64("seeds", 100, "how many seeds to run")
	firstSeed   = flag.Uint64("seed", 1, "the first seed; with -seeds 1, its whole trace is printed")
	standbyOnly = flag.Bool("standby", false, "give every seed high availability, in place of a quarter of them")
	onlyFault   = flag.String("fault", "", "inject only the kind of fault with this name")
	until       = flag.String("until", "", "stop at the first seed that breaks this rule, or by default any")
)

const (
	// longestActivity bounds the part of a run in which faults, edits and work arrive.
	longestActivity = 4 * time.Minute
	longestFault    = 90 * time.Second
)

// randomRun plays a random history of a cluster, from create to destroy.
func randomRun(w *world) {
	w.tick = pick(w.clock, time.Second, 2*time.Second, 2*time.Second, 3*time.Second)
	w.orphansStop, w.compute.bootTime = w.chance(0.5), w.between(5*time.Second, 40*time.Second)
	w.addForeignVMs()
	u := &user{world: w, killing: pick(w.clock, 0, 0.3), hasStandby: w.chance(0.25) || *standbyOnly}
	// A few kinds of fault, often, find more than all of them now and then.
	var kinds []fault
	for range 2 + w.IntN(5) {
		kinds = append(kinds, pick(w.clock, faults...))
	}
	for u.hasStandby && (len(kinds) < 7 || w.chance(0.5)) {
		kinds = append(kinds, pick(w.clock, headFaults...))
	}
	if *onlyFault != "" {
		kinds = slices.DeleteFunc(slices.Concat(faults, headFaults), func(kind fault) bool { return kind.name != *onlyFault })
	}
	inject := func() {
		kind, length := pick(w.clock, kinds...), w.between(time.Second, longestFault)
		w.tracef("FAULT for %s: %s", length.Round(time.Second), kind.name)
		w.wakeAgents(time.Now().Add(length))
		kind.inject(w, time.Now().Add(length))
	}
	if w.chance(0.2) {
		inject()
	}
	u.create()
	if u.hasStandby && w.chance(0.8) {
		// Both heads get time to boot.
		w.sleep(2 * w.compute.bootTime)
	}

	activityEndsAt, hasJobs, destroysEarly := time.Now().Add(w.between(time.Minute, longestActivity)), w.chance(0.4), w.chance(0.15)
	w.onLedger = func(before, after fleet.Ledger) {
		switch launching := len(after.Launches) > len(before.Launches); {
		case time.Now().After(activityEndsAt):
		case launching && destroysEarly && u.applying == 0 && w.chance(0.4):
			u.destroying = true
			w.spawn(func() { u.destroy() })
		case after.Stopping != nil && (before.Stopping == nil || *before.Stopping != *after.Stopping) && w.chance(0.5):
			w.after(w.between(0, 5*time.Second), pick(w.clock, u.addJob, u.addJob, u.addScheduledJob))
		case (launching || len(after.Removals) > len(before.Removals)) && w.chance(0.2):
			inject()
		}
	}
	steps := []func(){u.addWork, u.addWork, u.addWork, u.edit, u.edit, inject, inject, inject}
	if w.chance(0.3) {
		steps = append(steps, w.moveSpotPrices)
	}
	if hasJobs {
		steps = append(steps, u.addJob, u.editJob, pick(w.clock, u.addJob, u.addScheduledJob))
		// A schedule that starts now has most of the faults still ahead of it.
		if w.chance(0.4) {
			u.addScheduledJob()
		}
	}
	if w.chance(0.25) {
		steps = append(steps, u.editService, u.editService, u.editService, u.useServeByHand)
	}
	if u.hasStandby {
		steps = append(steps, u.withHighAvailability(activityEndsAt, inject)...)
	}
	for time.Now().Before(activityEndsAt) && w.broken == "" {
		w.sleep(w.between(0, 12*time.Second))
		pick(w.clock, steps...)()
	}
	w.tracef("no more faults, edits or work")
	w.sleep(longestFault)
	for u.killing = 0; u.applying > 0; {
		w.sleep(10 * time.Second)
	}
	if u.destroying || w.broken != "" {
		return
	}
	w.awaitPriceRefresh()
	w.awaitRest(func() {
		u.clearRequest()
		u.endSchedules()
		// Only a head that has died is a reason to apply again, or one that the cloud did not start. The provider's wait for the head reports that.
		if (w.headDied || slices.Contains(cloud.IDs(w.compute.failedStarts), w.heads.record.VM())) && w.ray() == nil {
			u.applyUntilDone("repair", wake)
		}
	})
	if w.chance(0.3) {
		u.consolidateAtRest()
	}
	if w.chance(0.1) {
		u.liftDeadlineAtRest()
	}
	w.requireSharesAddUp()
	u.destroy()
}

// liftDeadlineAtRest suspends a busy group with a grace period, and then without one. Random edits seldom do that within one drain.
func (u *user) liftDeadlineAtRest() {
	workers := u.workers()
	busy := slices.IndexFunc(workers, func(v *vm) bool { return v.Owner == u.owner && v.node != nil && v.node.bundles > 0 })
	if busy < 0 {
		return
	}
	for _, options := range []*fleet.SuspendOptions{{GracePeriod: "1h"}, nil} {
		if group, exists := u.specs().Groups[workers[busy].Group]; exists && u.broken == "" {
			group.Generation++
			group.Suspension = fleet.Suspension{On: true, Options: options}
			u.applyUntilDone("suspend "+group.Name, putGroup(group))
			u.awaitRest(func() {})
		}
	}
}

func (u *user) destroy() {
	u.destroying = true
	u.applying++
	u.applyUntilDone("destroy", destroy)
	u.requireNothingLeft()
	u.applying--
}

// play returns the first rule that a seed breaks, and its trace if that is wanted.
func play(t *testing.T, seed uint64, traced bool) (broken, trace string) {
	inWorld(t, seed, func(_ *testing.T, w *world) {
		if traced {
			w.trace = &strings.Builder{}
			defer func() { trace = w.trace.String() + fmt.Sprintln(w.ticks, "ticks and", w.wakes, "steps") }()
		}
		randomRun(w)
		broken = w.broken
	})
	return broken, trace
}

func TestMain(m *testing.M) {
	// A run keeps little, so the default would collect many times a second.
	debug.SetGCPercent(2000)
	m.Run()
}

func TestSeeds(t *testing.T) {
	var (
		next    atomic.Uint64
		found   atomic.Bool
		players sync.WaitGroup
	)
	for range runtime.GOMAXPROCS(0) {
		players.Go(func() {
			for i := next.Add(1) - 1; i < *seeds && !found.Load(); i = next.Add(1) - 1 {
				broken, trace := play(t, *firstSeed+i, *seeds == 1)
				if fmt.Print(trace); broken != "" {
					found.CompareAndSwap(false, strings.HasPrefix(broken, *until))
					t.Errorf("%s: %s", replayCommand(*firstSeed+i), broken)
				}
			}
		})
	}
	players.Wait()
}

func replayCommand(seed uint64) string {
	if *standbyOnly || *onlyFault != "" {
		return fmt.Sprintf("go test ./internal/autoscale/sim -run TestSeeds -standby=%t -fault %q -seed %d -seeds 1", *standbyOnly, *onlyFault, seed)
	}
	return fmt.Sprintf("make soak SEED=%d SEEDS=1", seed)
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(20) {
		_, first := play(t, seed, true)
		_, second := play(t, seed, true)
		if diff := cmp.Diff(first, second); diff != "" {
			t.Fatalf("seed %d gave two traces:\n%s", seed, diff)
		}
	}
}
