package autoscale

import (
	"context"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// writtenHolds is the publisher's last write of the join holds.
type writtenHolds struct {
	value   fleet.JoinHolds
	version store.Version
	// failedAt is zero unless that write failed. It may have taken effect all the same.
	failedAt time.Time
}

// writeHolds tells the booting workers which of them should wait. A cluster that never holds one back gets no document.
// Holds that an earlier autoscaler left may stay, because they name only its launches, and each worker limits its own wait.
func (p *publisher) writeHolds(ctx context.Context, holds fleet.JoinHolds) error {
	last := p.holds
	if last.failedAt.IsZero() && slices.Equal(holds.LaunchTokens, last.value.LaunchTokens) || p.Clock.Now().Sub(last.failedAt) < storeRetry {
		return nil
	}
	version, err := writeOwned(ctx, p.lease, p.docs.JoinHolds(), holds, last.version)
	if p.holds = (writtenHolds{value: holds, version: version}); err != nil {
		p.holds.failedAt = p.Clock.Now()
	}
	return err
}
