package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray"
)

// headWatch follows the session of the head's Ray, for a worker.
type headWatch struct {
	// answer is nil until the first probe has ended.
	answer atomic.Pointer[headAnswer]
}

type headAnswer struct {
	askedAt time.Time
	// session is empty if the head did not answer.
	session string
}

// watch returns once the head has not answered for the timeout. Ray's own processes can take minutes to notice, or never exit.
func (h *headWatch) watch(ctx context.Context, address, token string, timeout time.Duration) error {
	var client *ray.Client
	disconnect := func() {
		if client != nil {
			_ = client.Close()
			client = nil
		}
	}
	defer disconnect()
	var known string
	return h.follow(ctx, timeout, func(ctx context.Context) (session string, err error) {
		if client == nil {
			if client, err = ray.Dial(address, token); err != nil {
				return "", err
			}
		}
		// A connection to a VM that has vanished would stay open for many minutes.
		if session, err = startedSession(ctx, client, known); err != nil {
			disconnect()
			return "", err
		}
		known = session
		return session, nil
	})
}

// sessionReader is the part of ray.Client that startedSession uses.
type sessionReader interface {
	Session(ctx context.Context) (string, error)
	HasNodes(ctx context.Context) (bool, error)
}

// startedSession fails for a new session until the head's own raylet has joined it.
// The GCS answers long before that, and workers that joined at once would slow the head's start, or make it fail.
func startedSession(ctx context.Context, head sessionReader, known string) (string, error) {
	session, err := head.Session(ctx)
	if err != nil || session == known {
		return session, err
	}
	started, err := head.HasNodes(ctx)
	if !started {
		return "", cmp.Or(err, errors.New("the head's raylet has not joined Ray"))
	}
	return session, nil
}

func (h *headWatch) follow(ctx context.Context, timeout time.Duration, ask func(context.Context) (string, error)) error {
	var silent time.Duration
	return probeEvery(ctx, func(ctx context.Context, elapsed time.Duration) error {
		askedAt := time.Now()
		session, err := ask(ctx)
		h.answer.Store(&headAnswer{askedAt: askedAt, session: session})
		if err == nil {
			silent = 0
		} else if silent += elapsed; silent >= timeout {
			return fmt.Errorf("the head's Ray is gone, and has not come back within %s: %w", timeout, err)
		}
		return nil
	})
}

// awaitSession returns the head's session, once the head has answered a question that was asked after some time.
func (h *headWatch) awaitSession(ctx context.Context, after time.Time) (string, error) {
	for {
		if answer := h.answer.Load(); answer != nil && answer.session != "" && answer.askedAt.After(after) {
			return answer.session, nil
		}
		if err := pause(ctx, rayPoll); err != nil {
			return "", err
		}
	}
}

// awaitSilence returns once the latest question to the head has had no answer.
func (h *headWatch) awaitSilence(ctx context.Context) error {
	for {
		if err := pause(ctx, rayPoll); err != nil {
			return err
		}
		if answer := h.answer.Load(); answer != nil && answer.session == "" {
			return nil
		}
	}
}
