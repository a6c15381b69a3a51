package disrupt

import (
	"fmt"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// The reasons for removing a worker. The ledger stores these values.
const (
	EarlierHead     fleet.RemovalKind = "earlier_head"
	StoppedByCloud  fleet.RemovalKind = "stopped_by_cloud"
	StoppedBooting  fleet.RemovalKind = "stopped_booting"
	BootTimedOut    fleet.RemovalKind = "boot_timed_out"
	RejoinTimedOut  fleet.RemovalKind = "rejoin_timed_out"
	Stopped         fleet.RemovalKind = "stopped"
	RayNodeDied     fleet.RemovalKind = "ray_node_died"
	DrainedByOthers fleet.RemovalKind = "drained_by_others"
	GroupGone       fleet.RemovalKind = "group_gone"
	GroupDeleting   fleet.RemovalKind = "group_deleting"
	Suspended       fleet.RemovalKind = "suspended"
	SuspensionEnded fleet.RemovalKind = "suspension_ended"
	HeadStopping    fleet.RemovalKind = "head_stopping"
	AboveMaximum    fleet.RemovalKind = "above_maximum"
	AboveLimit      fleet.RemovalKind = "above_limit"
	Outdated        fleet.RemovalKind = "outdated"
	Idle            fleet.RemovalKind = "idle"
	RoomForMinimum  fleet.RemovalKind = "room_for_minimum"
	Consolidated    fleet.RemovalKind = "consolidated"
	Requested       fleet.RemovalKind = "requested"
	Rebalanced      fleet.RemovalKind = "rebalanced"
)

// reason is a kind, with the details that its sentence names.
type reason struct {
	kind       fleet.RemovalKind
	stop       cloud.StopReason
	timeout    fleet.Duration
	suspension *view.Suspension
	maximum    int
	// limit is the name of one of the cluster's limits.
	limit string
	// saving is an hourly cost.
	saving float64
}

// String is the sentence that events, the status command and Ray show.
func (r reason) String() string {
	switch r.kind {
	case EarlierHead:
		return "it was launched by an earlier head"
	case StoppedByCloud:
		return r.stop.Explain("the cloud stopped it before it joined Ray")
	case StoppedBooting:
		return r.stop.Explain("it stopped before it joined Ray")
	case BootTimedOut:
		return fmt.Sprintf("it did not join Ray within its boot_timeout of %s", r.timeout.Length())
	case RejoinTimedOut:
		return fmt.Sprintf("it did not join Ray within %s after the head restarted Ray", r.timeout.Length())
	case Stopped:
		return r.stop.Explain("the VM stopped")
	case RayNodeDied:
		return "its Ray node died"
	case DrainedByOthers:
		return "something other than the autoscaler asked Ray to drain it, such as a spot interruption notice"
	case GroupGone:
		return "its group was deleted while it was being launched"
	case GroupDeleting:
		return "the group is being deleted"
	case Suspended:
		return r.suspension.String()
	case SuspensionEnded:
		return "it began to drain during a suspension, and Ray cannot cancel a drain"
	case HeadStopping:
		return "the head is shutting down"
	case AboveMaximum:
		return fmt.Sprintf("the group has more nodes than its maximum of %d", r.maximum)
	case AboveLimit:
		return "the cluster exceeds its " + r.limit
	case Outdated:
		return "its node type has changed"
	case Idle:
		return fmt.Sprintf("it has been idle for its idle_timeout of %s", r.timeout)
	case RoomForMinimum:
		return "it is idle, and max_workers is keeping another group below its minimum"
	case Consolidated:
		return "consolidation saves " + fleet.Money(r.saving) + " an hour"
	case Requested:
		return "the drain command asked for it"
	case Rebalanced:
		return "the cloud is likely to reclaim this spot VM soon"
	default:
		return string(r.kind)
	}
}
