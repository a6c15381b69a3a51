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

var errNewSession = errors.New("the head has restarted Ray")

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
		cause := n.runRay(ctx, ready, func(running context.Context, started rayRun) error {
			// The head may have restarted again while this node was starting.
			session = cmp.Or(started.raylet().flag("--session-name"), session)
			joinedAt := time.Now()
			// A write that fails is repeated by shipLog.
			_ = n.writeLog(running)
			return awaitOtherSession(running, head, session, joinedAt)
		})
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
