package node

import (
	"context"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const holdPoll = 250 * time.Millisecond

// awaitTurn returns when the node may start Ray, with the host's lock for that start if it has one.
// A worker waits while the autoscaler wants others to join first, but for no more than fleet.MaxJoinHold.
// The time in which another node has the lock does not count, because the worker could not have started then.
func (n *node) awaitTurn(ctx context.Context) (unlock func(), err error) {
	if n.self.Tags.IsHead() {
		return n.Host.LockRayStart(ctx)
	}
	left := fleet.MaxJoinHold
	// try takes the lock, and keeps it unless the worker is held.
	try := func() (held bool) {
		if unlock, err = n.Host.LockRayStart(ctx); err != nil || left <= 0 {
			return false
		}
		started := time.Now()
		holding, cancel := context.WithTimeout(ctx, left)
		defer cancel()
		if !n.isHeld(holding) {
			return false
		}
		if unlock != nil {
			unlock()
		}
		_ = pause(holding, holdPoll)
		left -= time.Since(started)
		return true
	}
	if !try() {
		return unlock, err
	}
	n.log.Info("letting smaller workers join Ray first", "at_most", fleet.MaxJoinHold)
	err = n.step("join order", func() error {
		for try() {
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
		return err
	})
	return unlock, err
}

// isHeld is false if the holds cannot be read. An older autoscaler writes none.
func (n *node) isHeld(ctx context.Context) bool {
	holds, _, err := n.docs.JoinHolds().Read(ctx)
	return err == nil && slices.Contains(holds.LaunchTokens, n.self.Tags.LaunchToken)
}
