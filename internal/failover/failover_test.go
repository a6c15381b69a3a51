package failover

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func forever() time.Time { return time.Now().Add(time.Hour) }

func TestStandbyTakesOverFromALostHead(t *testing.T) {
	for name, lose := range map[string]func(*vm){
		"killed":   (*vm).kill,
		"frozen":   func(v *vm) { v.pausedUntil = time.Now().Add(5 * time.Minute) },
		"isolated": func(v *vm) { v.peers.cutUntil, v.store.cutUntil = forever(), forever() },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(w *world) {
				for term := 1; term <= 2; term++ {
					old, standby := w.pair()
					// The takeover must not wait for the termination.
					standby.cloud.cutUntil = time.Now().Add(time.Minute)
					lose(old)
					w.await("Ray on the standby", takeoverAfter+7*time.Second, func() bool { return standby.rayRuns })
					record := w.record()
					if want := (fleet.Takeover{From: old.ID, At: record.Takeover.At, KeepsSession: true}); *record.Takeover != want || record.Term != term {
						t.Errorf("term %d began with %+v, want term %d and %+v", record.Term, *record.Takeover, term, want)
					}
					if record.VM() != standby.ID || record.IP != standby.IP || record.Launch.Template.Hash() != standby.template.Hash() {
						t.Errorf("the record does not describe %s: %+v", standby.ID, record)
					}
					if event := record.EarlierEvents[term-1]; event.Kind != fleet.EventTookOver || event.Node != standby.ID {
						t.Errorf("the event is %+v", event)
					}
					w.await("the old head to be terminated", 3*time.Minute, func() bool { return old.dead })
				}
			})
		})
	}
}

func TestRayIsNotDisturbedByOneFault(t *testing.T) {
	for name, fault := range map[string]func(active, standby *vm){
		"the standby is lost":             func(_, standby *vm) { standby.kill() },
		"the heads are cut apart":         func(active, _ *vm) { active.peers.cutUntil = forever() },
		"the head is cut from the store":  func(active, _ *vm) { active.store.cutUntil = forever() },
		"the replication is cut":          func(_, standby *vm) { standby.replicationCutUntil = forever() },
		"the store fails with no standby": func(active, standby *vm) { standby.kill(); active.run(time.Minute); active.store.cutUntil = forever() },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(w *world) {
				active, standby := w.pair()
				fault(active, standby)
				w.run(5 * time.Minute)
				if !active.rayRuns || active.starts != 1 || !active.agent.head.MayWrite() || w.record().Term != 0 {
					t.Errorf("Ray was started %d times, runs: %t, term %d", active.starts, active.rayRuns, w.record().Term)
				}
			})
		})
	}
}

func TestIsolatedHeadStopsRayAndResumesIfNobodyTookOver(t *testing.T) {
	simulate(t, 1, func(w *world) {
		active, standby := w.pair()
		healed := time.Now().Add(time.Minute)
		active.peers.cutUntil, active.store.cutUntil, standby.store.cutUntil = healed, healed, healed.Add(time.Minute)
		w.await("Ray to stop", takeoverAfter, func() bool { return !active.rayRuns })
		w.await("Ray to run again", 2*time.Minute, func() bool { return active.rayRuns })
	})
}

func TestFrozenHeadEndsItselfWhenItResumes(t *testing.T) {
	simulate(t, 1, func(w *world) {
		old, standby := w.pair()
		old.pausedUntil, standby.cloud.cutUntil = time.Now().Add(time.Minute), forever()
		w.await("the old head to end", 65*time.Second, func() bool { return old.dead })
		if !errors.Is(old.result, ErrNotNeeded) {
			t.Errorf("it ended with %v", old.result)
		}
	})
}

func TestStaleReplicaStartsANewSession(t *testing.T) {
	for name, spoil := range map[string]func(*world, *vm){
		"it lags": func(w *world, standby *vm) {
			standby.replicationCutUntil = forever()
			w.run(2 * MaxLag)
		},
		"its VM has restarted": func(_ *world, standby *vm) { standby.reboot() },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(w *world) {
				old, standby := w.pair()
				spoil(w, standby)
				old.kill()
				w.await("Ray on the standby", time.Minute, func() bool { return standby.rayRuns })
				if w.record().Takeover.KeepsSession || len(standby.valkey.Writes) > 1 {
					t.Errorf("the standby kept %d writes: %+v", len(standby.valkey.Writes), w.record().Takeover)
				}
			})
		})
	}
}

func TestUnrecordedStandbyTakesOverOnlyFromAHeadThatTheCloudHasLost(t *testing.T) {
	simulate(t, 1, func(w *world) {
		old := w.active()
		w.await("Ray", time.Minute, func() bool { return old.rayRuns })
		old.peers.cutUntil = forever()
		unreachable := w.launch()
		w.await("the standby to give up", noHeadTimeout+time.Minute, func() bool { return unreachable.dead })
		if !errors.Is(unreachable.result, ErrNoHead) || old.starts != 1 || !old.rayRuns {
			t.Errorf("the standby ended with %v; the head started Ray %d times", unreachable.result, old.starts)
		}
		standby := w.launch()
		old.kill()
		w.await("Ray on the standby", 2*time.Minute, func() bool { return standby.rayRuns })
	})
}

func TestStandbyRevivesNoCluster(t *testing.T) {
	for name, end := range map[string]func(*world){
		"being destroyed": func(w *world) { edit(w, w.docs.Spec(), func(spec *fleet.ClusterSpec) { spec.Deleting = true }) },
		"destroyed":       func(w *world) { _ = w.docs.Spec().Delete(context.Background()) },
		"asleep": func(w *world) {
			edit(w, w.docs.Ledger(), func(ledger *fleet.Ledger) { ledger.Stopping = &fleet.Stopping{Epoch: 1, Final: true} })
		},
		"in a later epoch": func(w *world) { edit(w, w.docs.Head(), func(record *fleet.HeadRecord) { record.Epoch++ }) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(w *world) {
				old, standby := w.pair()
				end(w)
				w.asleep = true
				old.kill()
				w.await("the standby to end", time.Minute, func() bool { return standby.dead })
				if !errors.Is(standby.result, ErrNotNeeded) || standby.starts > 0 {
					t.Errorf("it ended with %v, and started Ray %d times", standby.result, standby.starts)
				}
			})
		})
	}
}

func TestStandbyTakesOverWhileASuspendedClusterFinishesItsWork(t *testing.T) {
	simulate(t, 1, func(w *world) {
		old, standby := w.pair()
		edit(w, w.docs.Spec(), func(spec *fleet.ClusterSpec) { spec.Suspension.On = true })
		old.kill()
		w.await("Ray on the standby", time.Minute, func() bool { return standby.rayRuns })
	})
}

func TestHandoverLosesNoWriteAndWaitsForNoLease(t *testing.T) {
	simulate(t, 1, func(w *world) {
		old, standby := w.pair()
		edit(w, w.docs.Head(), func(record *fleet.HeadRecord) { record.HandOverTo = standby.ID })
		w.await("Ray to stop", 20*time.Second, func() bool { return !old.rayRuns })
		w.await("Ray on the standby", takeoverAfter/2, func() bool { return standby.rayRuns })
		record := w.record()
		if !record.Takeover.Handover || record.HandOverTo != "" || record.Launch.Template.Hash() != standby.template.Hash() || !errors.Is(old.result, ErrNotNeeded) {
			t.Errorf("the old head ended with %v, and the record is %+v", old.result, record)
		}
	})
}

func TestHeadResumesIfTheStandbyIsLostDuringAHandover(t *testing.T) {
	simulate(t, 1, func(w *world) {
		active, standby := w.pair()
		edit(w, w.docs.Head(), func(record *fleet.HeadRecord) { record.HandOverTo = standby.ID })
		w.await("Ray to stop", 20*time.Second, func() bool { return !active.rayRuns })
		standby.kill()
		w.await("Ray to run again", handoverTimeout, func() bool { return active.rayRuns })
	})
}

func TestTakeoverThatIsWrittenLateWaitsForThePromisesMadeSince(t *testing.T) {
	simulate(t, 1, func(w *world) {
		old, standby := w.pair()
		old.peers.cutUntil, old.store.cutUntil, standby.cloud.cutUntil, standby.delaysNextTerm = forever(), forever(), forever(), true
		w.await("the write", time.Minute, func() bool { return standby.delayedWrite != nil })
		old.peers.cutUntil = time.Time{}
		w.await("Ray on the old head", time.Minute, func() bool { return old.rayRuns })
		if _, err := standby.delayedWrite(); err != nil {
			t.Fatal(err)
		}
		standby.store.cutUntil = time.Time{}
		w.await("Ray on the standby", time.Minute, func() bool { return standby.rayRuns })
		w.run(takeoverAfter)
	})
}

func TestRayStaysStoppedWhileAHandoverMayStillBeWritten(t *testing.T) {
	simulate(t, 1, func(w *world) {
		old, standby := w.pair()
		old.delaysNextTerm = true
		edit(w, w.docs.Head(), func(record *fleet.HeadRecord) { record.HandOverTo = standby.ID })
		w.await("the write", time.Minute, func() bool { return old.delayedWrite != nil })
		w.run(2 * handoverTimeout)
		if _, err := old.delayedWrite(); err != nil || old.rayRuns {
			t.Fatalf("the write returned %v, and Ray runs on the old head: %t", err, old.rayRuns)
		}
		w.await("Ray on the standby", time.Minute, func() bool { return standby.rayRuns })
	})
}

func TestIdleHeadsOnlyReadTheRecord(t *testing.T) {
	simulate(t, 1, func(w *world) {
		w.pair()
		before, calls := w.record().Renewals, w.storeCalls
		w.run(10 * time.Minute)
		if writes, calls := w.record().Renewals-before, w.storeCalls-calls; writes > 0 || calls > 85 {
			t.Errorf("in ten minutes the heads made %d calls to the store, of which %d were writes", calls, writes)
		}
	})
}
