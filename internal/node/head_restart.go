package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray"
)

// rayRestartDelay comes before the first restart in a row, and doubles for each later one.
var rayRestartDelay = time.Second

// keepRayRunning runs Ray on a head, and starts it again on the same address and ports whenever it dies or freezes.
// It calls onStart after each start. It gives up after fleet.MaxRayRestarts restarts in a row.
func (n *node) keepRayRunning(ctx context.Context, ready readyNode, onStart func()) error {
	// A standby that has taken over may listen at the former head's address, and not at the one that it booted with.
	client, err := ray.Dial(ready.start.Endpoints().Ray, ready.token)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	for {
		cause := n.runRay(ctx, ready, func(running context.Context, started rayRun) error {
			n.recordRestartDone(running)
			onStart()
			stable := time.AfterFunc(stableRunTime, func() { n.journal.update(func() { n.journal.log.Restart = nil }) })
			defer stable.Stop()
			return watchForFreeze(running, client, started)
		})
		// If Ray has never started, the fault is in the configuration, and an apply is waiting to show it.
		if ctx.Err() != nil || !n.hasBooted() || errors.Is(cause, errNotKilled) {
			return cause
		}
		if err := n.beginRestart(ctx, cause); err != nil {
			return err
		}
	}
}

// beginRestart records a restart, and waits for its back-off. It fails if the head has no restart left.
func (n *node) beginRestart(ctx context.Context, cause error) error {
	restart := fleet.RayRestart{Count: 1, Cause: n.output.masked(cause.Error()), Rebooted: errors.Is(cause, errRebooted)}
	if last := n.lastRestart(); last != nil {
		restart.Count += max(last.Count, 0)
	}
	if restart.Count > fleet.MaxRayRestarts {
		return fmt.Errorf("the head gave up after %d restarts of Ray in a row: %w", fleet.MaxRayRestarts, cause)
	}
	n.recordRestart(ctx, restart, fleet.EventRayRestarting, restart.String())
	return pause(ctx, rayRestartDelay<<(restart.Count-1))
}

func (n *node) recordRestartDone(ctx context.Context) {
	if last := n.lastRestart(); last != nil && !last.Done {
		done := *last
		done.Done = true
		n.recordRestart(ctx, done, fleet.EventRayRestarted, "the head started Ray again on the same VM")
	}
}

func (n *node) lastRestart() (restart *fleet.RayRestart) {
	n.journal.update(func() { restart = n.journal.log.Restart })
	return restart
}

func (n *node) recordRestart(ctx context.Context, restart fleet.RayRestart, kind fleet.EventKind, reason string) {
	n.journal.update(func() { n.journal.log.Restart = &restart })
	n.recordEvent(kind, reason)
	// Ray must restart even while the store does not answer. A write that fails is repeated by shipLog.
	go func() { _ = n.writeLog(ctx) }()
}
