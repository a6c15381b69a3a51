package status

import (
	"fmt"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/provision"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// waiting is why a group does not launch all that it could, with the details that its sentence names.
type waiting struct {
	kind  fleet.WaitingKind
	group *view.Group
	// count is of the deferred launches, or of the outdated nodes.
	count     int
	shortfall provision.Shortfall
}

// waitingOf returns the first reason that applies. They are in the order in which the user would have to deal with them.
func waitingOf(g *view.Group, in Input) waiting {
	shortfall, isShort := in.Plan.Shortfalls[g.Name]
	roll, isRolling := in.Rolls[g.Name]
	switch {
	case g.Suspended != nil:
		return waiting{kind: fleet.WaitingSuspended, group: g}
	case g.Unusable != nil && !g.Deleting:
		return waiting{kind: fleet.WaitingForNodeType, group: g}
	case isShort:
		return waiting{kind: fleet.WaitingBelowMinimum, shortfall: shortfall}
	case in.Plan.Deferred[g.Name] > 0:
		return waiting{kind: fleet.WaitingForDepartures, count: in.Plan.Deferred[g.Name]}
	case in.Plan.Measuring[g.Name]:
		return waiting{kind: fleet.WaitingForMeasurement}
	case roll.Halted:
		return waiting{kind: fleet.WaitingRollHalted, count: roll.Outdated}
	case isRolling:
		return waiting{kind: fleet.WaitingRolling, count: roll.Outdated}
	default:
		return waiting{}
	}
}

// String is the sentence that the status command and a waiting apply show.
func (w waiting) String() string {
	switch w.kind {
	case fleet.WaitingSuspended:
		return w.group.Suspended.String()
	case fleet.WaitingForNodeType:
		return fmt.Sprintf("the group cannot launch nodes, because node type %s %v", w.group.NodeType, w.group.Unusable)
	case fleet.WaitingBelowMinimum:
		return w.shortfall.Detail
	case fleet.WaitingForDepartures:
		return fmt.Sprintf("VMs that are being removed still count against the limits, so %d more will launch once they have terminated", w.count)
	case fleet.WaitingForMeasurement:
		return "the pending work may need more memory than this node type has, so no more nodes launch until the first one joins Ray and reports its memory"
	case fleet.WaitingRollHalted:
		return fmt.Sprintf("replacing nodes is paused until a new node joins Ray, because the last one failed (outdated nodes left: %d)", w.count)
	case fleet.WaitingRolling:
		return fmt.Sprintf("replacing nodes, because the node type has changed (outdated nodes left: %d)", w.count)
	default:
		return ""
	}
}
