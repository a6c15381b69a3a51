package node

import (
	"context"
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
	return h.follow(ctx, timeout, func(ctx context.Context) (session string, err error) {
		if client == nil {
			if client, err = ray.Dial(address, token); err != nil {
				return "", err
			}
		}
		// A connection to a VM that has vanished would stay open for many minutes.
		if session, err = client.Session(ctx); err != nil {
			disconnect()
		}
		return session, err
	})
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
