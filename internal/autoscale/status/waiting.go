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
		return fmt.Sprintf("the group launches nothing, because node type %s %v", w.group.NodeType, w.group.Unusable)
	case fleet.WaitingBelowMinimum:
		return w.shortfall.Detail
	case fleet.WaitingForDepartures:
		return fmt.Sprintf("%d more will be launched when the departing VMs, which count against the limits, are gone", w.count)
	case fleet.WaitingForMeasurement:
		return "more nodes wait until the first has joined, because its memory may be too small for the work"
	case fleet.WaitingRollHalted:
		return fmt.Sprintf("the roll is halted with %d old nodes, until a new one joins", w.count)
	case fleet.WaitingRolling:
		return fmt.Sprintf("rolling: %d old nodes are left", w.count)
	default:
		return ""
	}
}
