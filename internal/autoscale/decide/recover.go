package decide

import (
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// unreliableFor is how long Ray's use of the nodes is not trusted after its control service has started from Valkey. It was wrong for under a second in tests.
const unreliableFor = 5 * time.Second

// allowForRecovery returns the snapshot with what Ray loses when a standby takes over, or when a head restarts Ray from its Valkey.
// It also updates the ledger's Recovery. Without it, a takeover could make needed workers look idle.
func allowForRecovery(s Snapshot) Snapshot {
	if !s.Ledger.Lease.HighAvailability {
		s.Ledger.Recovery = fleet.Recovery{}
		return s
	}
	recovery := s.Ledger.Recovery
	if s.Ledger.Session != s.Ray.Session {
		recovery = fleet.Recovery{}
	}
	// Ray lists the head's earlier node beside the new one for some seconds.
	known := recovery.HeadNodes
	recovery.HeadNodes = nil
	for _, node := range s.Ray.Nodes {
		if node.VM == s.HeadVM && node.Status != raystate.Dead {
			recovery.HeadNodes = append(recovery.HeadNodes, node.ID)
		}
	}
	// The first node that is seen counts too, because Ray may have restarted before any autoscaler had read it.
	if slices.ContainsFunc(recovery.HeadNodes, func(id string) bool { return !slices.Contains(known, id) }) {
		recovery.At = s.Now
	}
	// Ray keeps only the last request, which may be Ray Data's.
	if s.Ray.CapacityWasCleared || s.Ray.DataIsActive || len(s.Ray.CapacityConstraints) > 0 {
		recovery.CapacityConstraints = s.Ray.CapacityConstraints
	}
	s.Ledger.Recovery, s.Ray.CapacityConstraints = recovery, recovery.CapacityConstraints
	if recovery.At.IsZero() {
		return s
	}
	// A worker may be idle only because drivers could not reach the head, so its idle time begins again.
	s.Ray.Nodes = slices.Clone(s.Ray.Nodes)
	for i := range s.Ray.Nodes {
		node := &s.Ray.Nodes[i]
		node.IdleFor = min(node.IdleFor, s.Now.Sub(recovery.At))
		if node.Status == raystate.Idle && isRecovering(recovery, s.Now) {
			node.Status, node.IdleFor = raystate.Busy, 0
		}
	}
	if isRecovering(recovery, s.Work.ReadAt) {
		s.Work = raystate.Work{}
	}
	return s
}

func isRecovering(recovery fleet.Recovery, at time.Time) bool {
	return !recovery.At.IsZero() && at.Before(recovery.At.Add(unreliableFor))
}
