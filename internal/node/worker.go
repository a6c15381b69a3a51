package node

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// defaultHeadTimeout is how long a worker's head may be silent before the worker terminates itself.
// It allows for a reboot, or for a freeze and a restart on a busy machine.
const defaultHeadTimeout = 5 * time.Minute

var (
	errNewSession = errors.New("the head has restarted Ray")
	errHeadSilent = errors.New("the head does not answer")
)

func headTimeout() time.Duration {
	// Tests that boot VMs against an emulator shorten the wait.
	if seconds, err := strconv.Atoi(os.Getenv("RAYFLEET_HEAD_SECONDS")); err == nil {
		return time.Duration(seconds) * time.Second
	}
	return defaultHeadTimeout
}

// runWorker runs Ray once for each session of the head. It leaves Ray alone while the head does not answer, because the same session may come back.
func (n *node) runWorker(ctx context.Context, ready readyNode, head *headWatch) error {
	session, err := head.awaitSession(ctx, time.Time{})
	if err != nil {
		return err
	}
	for {
		trying, abort := context.WithCancelCause(ctx)
		starting, joined := context.WithCancel(trying)
		if sharesMachine(ready.start.Settings) {
			// Without a GCS `ray start` waits for minutes, and the head needs this worker's lock to restart Ray.
			go func() {
				if head.awaitSilence(starting) == nil {
					abort(errHeadSilent)
				}
			}()
		}
		cause := n.runRay(trying, ready, func(running context.Context, started rayRun) error {
			joined()
			// The head may have restarted again while this node was starting.
			session = cmp.Or(started.raylet().flag("--session-name"), session)
			joinedAt := time.Now()
			// A write that fails is repeated by shipLog.
			_ = n.writeLog(running)
			return awaitOtherSession(running, head, session, joinedAt)
		})
		joined()
		abort(nil)
		if errors.Is(cause, errDrained) {
			// The node must take no work in a new session either. The autoscaler terminates it.
			<-ctx.Done()
		}
		if ctx.Err() != nil || errors.Is(cause, errNotKilled) {
			return cause
		}
		// A raylet also exits, and a start also fails, when the head is gone. Only the head's next answer shows whose fault it was.
		current, err := head.awaitSession(ctx, time.Now())
		switch {
		case err != nil:
			return err
		case current == session && errors.Is(context.Cause(trying), errHeadSilent):
			continue
		case current == session:
			return cause
		case n.reclaimed.Load():
			return errors.New("the head has restarted Ray, and this VM does not rejoin because it has had a spot interruption notice")
		}
		session = current
		n.recordEvent(fleet.EventRejoining, errNewSession.Error()+", so this worker restarts its own")
	}
}

func awaitOtherSession(ctx context.Context, head *headWatch, session string, after time.Time) error {
	for {
		current, err := head.awaitSession(ctx, after)
		if err != nil {
			return err
		}
		if current != session {
			return errNewSession
		}
		after = time.Now()
	}
}
