package autoscale

import (
	"context"
	"fmt"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const deadActorsInterval = 10 * time.Second

// actorRecovery ends the processes of dead actors that are older than the last recovery of Ray's control service, because Ray does not.
type actorRecovery struct {
	background  *background
	ray         Ray
	recoveredAt time.Time
	calls       *poller[struct{}]
}

// follow does not block. It returns an error while the calls keep failing.
func (r *actorRecovery) follow(recovery fleet.Recovery, now time.Time) error {
	if recovery.At.IsZero() {
		return nil
	}
	if !recovery.At.Equal(r.recoveredAt) {
		r.recoveredAt = recovery.At
		r.calls = newPoller(r.background, func(ctx context.Context) (struct{}, error) { return struct{}{}, r.ray.EndDeadActors(ctx, recovery.At) })
	}
	_, succeededAt, _ := r.calls.latest(deadActorsInterval)
	if err := r.calls.failure(); err != nil && now.Sub(succeededAt) > recoveryGrace && now.Sub(recovery.At) > recoveryGrace {
		return fmt.Errorf("dead actors from before the last takeover may still hold their nodes: %w", err)
	}
	return nil
}
