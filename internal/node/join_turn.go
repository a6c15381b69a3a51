package node

import (
	"context"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const holdPoll = 250 * time.Millisecond

// awaitTurn returns when the node may start Ray, with the host's lock for that start if it has one.
// A worker waits while the autoscaler wants others to join first, but for no more than fleet.MaxJoinHold from when it could have started.
func (n *node) awaitTurn(ctx context.Context) (unlock func(), err error) {
	if unlock, err = n.Host.LockRayStart(ctx); err != nil || n.self.Tags.IsHead() {
		return unlock, err
	}
	holding, cancel := context.WithTimeout(ctx, fleet.MaxJoinHold)
	defer cancel()
	if !n.isHeld(holding) {
		return unlock, nil
	}
	if unlock != nil {
		unlock()
	}
	n.log.Info("letting smaller workers join Ray first", "at_most", fleet.MaxJoinHold)
	err = n.step("join order", func() error {
		for held := true; held; {
			held = pause(holding, holdPoll) == nil && n.isHeld(holding)
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	return n.Host.LockRayStart(ctx)
}

// isHeld is false if the holds cannot be read. An older autoscaler writes none.
func (n *node) isHeld(ctx context.Context) bool {
	holds, _, err := n.docs.JoinHolds().Read(ctx)
	return err == nil && slices.Contains(holds.LaunchTokens, n.self.Tags.LaunchToken)
}
