package node

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// lockingHost has a lock for Ray's start, as the local cloud has.
type lockingHost struct {
	fakeHost
	lock chan struct{}
}

func (h lockingHost) LockRayStart(context.Context) (func(), error) {
	h.lock <- struct{}{}
	return func() { <-h.lock }, nil
}

// hungStore answers no read.
type hungStore struct{ store.Store }

func (hungStore) Get(ctx context.Context, _ string) ([]byte, store.Version, error) {
	<-ctx.Done()
	return nil, store.Absent, ctx.Err()
}

func (m *machine) hold(tokens ...string) {
	if _, err := m.docs.JoinHolds().Write(m.Context(), fleet.JoinHolds{LaunchTokens: tokens}, store.Overwrite); err != nil {
		m.Error(err)
	}
}

func TestHowLongAWorkerWaitsForItsTurn(t *testing.T) {
	for name, test := range map[string]struct {
		arrange func(*machine)
		want    time.Duration
	}{
		"an older autoscaler wrote no holds": {func(*machine) {}, 0},
		"another launch is held":             {func(m *machine) { m.hold("other") }, 0},
		"the autoscaler died":                {func(m *machine) { m.hold("own") }, fleet.MaxJoinHold},
		"the store hangs":                    {func(m *machine) { m.docs.Store = hungStore{m.docs.Store} }, fleet.MaxJoinHold},
		"the hold is lifted": {func(m *machine) {
			m.hold("own")
			time.AfterFunc(3*time.Second-time.Millisecond, func() { m.hold() })
		}, 3 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := newMachine(t, "2.54.0")
				m.self.Tags.LaunchToken = "own"
				test.arrange(m)
				started := time.Now()
				if _, err := m.awaitTurn(t.Context()); err != nil || time.Since(started) != test.want {
					t.Errorf("it waited %s, want %s (%v)", time.Since(started), test.want, err)
				}
			})
		})
	}
}

func TestAHeldWorkerLetsOthersHaveTheLockForRaysStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, lock := newMachine(t, "2.54.0"), make(chan struct{}, 1)
		m.Host, m.self.Tags.LaunchToken = lockingHost{lock: lock}, "own"
		m.hold("own")
		lockedWhileHeld := make(chan bool, 1)
		time.AfterFunc(time.Second-time.Millisecond, func() { lockedWhileHeld <- len(lock) > 0 })
		_, err := m.awaitTurn(t.Context())
		if before := <-lockedWhileHeld; err != nil || before || len(lock) == 0 {
			t.Errorf("it had the lock while held: %t, and afterwards: %t (%v)", before, len(lock) > 0, err)
		}
	})
}

func TestTheTimeInWhichOthersStartRayIsNoPartOfAHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, lock := newMachine(t, "2.54.0"), make(chan struct{}, 1)
		m.Host, m.self.Tags.LaunchToken = lockingHost{lock: lock}, "own"
		m.hold("own")
		time.AfterFunc(time.Second-time.Millisecond, func() {
			lock <- struct{}{}
			time.AfterFunc(time.Minute+time.Millisecond, func() { <-lock })
		})
		started := time.Now()
		if _, err := m.awaitTurn(t.Context()); err != nil || time.Since(started) != time.Minute+fleet.MaxJoinHold {
			t.Errorf("it waited %s (%v)", time.Since(started), err)
		}
	})
}
