package node

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// scriptedGCS answers by the time since the watch began. While the script gives an error, a call waits.
type scriptedGCS struct {
	began   time.Time
	latency time.Duration
	answer  func(at time.Duration) (alive bool, err error)
}

func (g scriptedGCS) IsAlive(ctx context.Context, _ string) (bool, error) {
	for err := pause(ctx, g.latency); ; err = pause(ctx, time.Second) {
		if err != nil {
			return false, err
		}
		if alive, err := g.answer(time.Since(g.began)); err == nil {
			return alive, nil
		}
	}
}

func TestAGCSThatAnswersEveryCallSlowlyHasNotFrozen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		slow := scriptedGCS{began: time.Now(), latency: 25 * time.Second, answer: func(time.Duration) (bool, error) { return true, nil }}
		if err := watchForFreeze(ctx, slow, rayRun{processes: []rayProcess{{kind: raylet}}}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the watch ended with %v", err)
		}
	})
}

func TestOnlyALongSilenceOrADeadRayletCountsAsAFreeze(t *testing.T) {
	for name, c := range map[string]struct {
		answer func(time.Duration) (bool, error)
		want   string
	}{
		"a GCS that is busy for 100 s in every 120": {func(at time.Duration) (bool, error) {
			if at%(2*time.Minute) < 100*time.Second {
				return false, context.DeadlineExceeded
			}
			return true, nil
		}, "context deadline exceeded"},
		"a raylet that has yet to register": {func(at time.Duration) (bool, error) { return at > time.Minute, nil }, "context deadline exceeded"},
		"a silent GCS":                      {func(time.Duration) (bool, error) { return false, context.DeadlineExceeded }, "has not answered for 2m"},
		"a raylet that is declared dead":    {func(at time.Duration) (bool, error) { return at < time.Minute, nil }, "the raylet of Ray froze"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			err := watchForFreeze(ctx, scriptedGCS{began: time.Now(), answer: c.answer}, rayRun{processes: []rayProcess{{kind: raylet}}})
			if !strings.Contains(err.Error(), c.want) {
				t.Errorf("with %s, the watch ended with %v", name, err)
			}
		})
	}
}

func TestAWorkerWaitsForItsHeadForABoundedTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lastAnswer = time.Hour
		began := time.Now()
		err := new(headWatch).follow(t.Context(), defaultHeadTimeout, func(context.Context) (string, error) {
			// The head is away for four minutes in every five, and then for good.
			if at := time.Since(began); at <= lastAnswer && at%(5*time.Minute) < time.Minute {
				return "session", nil
			}
			return "", errors.New("refused")
		})
		if waited := time.Since(began) - lastAnswer; waited != defaultHeadTimeout || !strings.Contains(err.Error(), "has not come back within 5m") {
			t.Errorf("the watch ended %s after the last answer, with %v", waited, err)
		}
	})
}

type startingHead struct{ hasNodes bool }

func (startingHead) Session(context.Context) (string, error) { return "new", nil }

func (h startingHead) HasNodes(context.Context) (bool, error) { return h.hasNodes, nil }

func TestANewSessionCountsOnceTheHeadHasJoinedIt(t *testing.T) {
	for _, joined := range []bool{false, true} {
		if session, err := startedSession(t.Context(), startingHead{joined}, "old"); (session == "new" && err == nil) != joined {
			t.Errorf("the head has joined: %t, and the session is %q (%v)", joined, session, err)
		}
	}
}
