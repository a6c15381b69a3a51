package node

import (
	"context"
	"errors"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

const rayPoll = 200 * time.Millisecond

// rayNode returns Ray's ID for this VM, or "" if it has not joined.
func (n *node) rayNode(ctx context.Context) (string, error) {
	state, err := n.client.State(ctx)
	for _, joined := range state.Nodes {
		if joined.VM == n.self.ID && joined.Status != raystate.Dead {
			return joined.ID, nil
		}
	}
	return "", err
}

// drainOnNotice tells Ray when the cloud is about to reclaim this spot VM. The autoscaler sees the drain, and launches a replacement.
func (n *node) drainOnNotice(ctx context.Context) error {
	deadline, err := n.Host.AwaitNotice(ctx)
	if err != nil {
		return err
	}
	n.reclaimed.Store(true)
	n.log.Warn("the cloud will reclaim this spot VM", "at", deadline)
	for accepted := false; !accepted; {
		id, err := n.rayNode(ctx)
		if id == "" && err == nil {
			return errors.New("the cloud sent a spot interruption notice before the VM had joined Ray")
		}
		if err == nil {
			accepted, _ = n.client.Drain(ctx, raystate.Drain{VM: n.self.ID, RayNode: id, Reason: "spot notice", Deadline: deadline})
		}
		if err := pause(ctx, rayPoll); err != nil {
			return err
		}
	}
	return nil
}

// reportRebalance puts the cloud's rebalance recommendation in this VM's log. The autoscaler reads it there, and launches a replacement.
func (n *node) reportRebalance(ctx context.Context) error {
	if err := n.Host.AwaitRebalance(ctx); err != nil {
		return err
	}
	n.recordEvent(fleet.EventRebalance, "the cloud says that this spot VM is at a raised risk of being reclaimed")
	return nil
}
