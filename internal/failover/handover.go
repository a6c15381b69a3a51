package failover

import (
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	// handoverTimeout is how long Ray stays stopped for a handover that does not succeed.
	handoverTimeout = 15 * time.Second
	// handoverRetryDelay lets Ray work between two tries.
	handoverRetryDelay = 2 * time.Minute
)

// handover is the active head's progress in handing over. Its methods need the lease's lock.
type handover struct {
	// beganAt is when the latest try began.
	beganAt time.Time
	// uncertain says that a write of the next term may yet be applied. The new head would not wait for the lease, so Ray must stay stopped.
	uncertain bool
}

func handoverAsked(record fleet.HeadRecord) bool {
	return record.IsSyncedStandby(record.HandOverTo) && !record.IsRetired(record.HandOverTo)
}

// advance begins a handover that the record asks for, and gives up one that is no longer asked for or takes too long.
func (o *handover) advance(held *lease, record fleet.HeadRecord, now time.Time) {
	switch {
	case !held.handingOver && handoverAsked(record) && now.Sub(o.beganAt) >= handoverRetryDelay:
		held.handingOver, o.beganAt = true, now
	case held.handingOver && !o.uncertain && (!handoverAsked(record) || now.Sub(o.beganAt) >= handoverTimeout):
		held.handingOver = false
	}
}

// ready reports whether Ray has stopped, and the standby has lately shown that it has every write.
func (o *handover) ready(held *lease, record fleet.HeadRecord, now time.Time) bool {
	replicatedAt := held.prober(record.HandOverTo).replicatedAt
	return held.handingOver && handoverAsked(record) && !held.rayStoppedAt.IsZero() &&
		replicatedAt.After(held.rayStoppedAt) && now.Sub(replicatedAt) < MaxLag
}
