package standby

import (
	"cmp"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// The reasons for removing a head. The ledger stores these values.
const (
	EarlierEpoch  fleet.RemovalKind = "earlier_head"
	FormerHead    fleet.RemovalKind = "former_head"
	Surplus       fleet.RemovalKind = "surplus_head"
	NotConfigured fleet.RemovalKind = "standby_not_configured"
	HeadStopping  fleet.RemovalKind = "head_stopping"
	Outdated      fleet.RemovalKind = "outdated"
	Stopped       fleet.RemovalKind = "stopped"
	OutOfSync     fleet.RemovalKind = "out_of_sync"
)

var sentences = map[fleet.RemovalKind]string{
	EarlierEpoch:  "Terraform has launched a later head",
	FormerHead:    "another head has taken over from it",
	Surplus:       "it is neither the active head nor the standby",
	NotConfigured: "high_availability is switched off",
	HeadStopping:  "the head is about to be terminated, so it needs no standby",
	Outdated:      "the standby head lacks an edit of the cluster, or an upgrade of Rayfleet",
}

const (
	// A head has no boot_timeout. A set-up that is only slow gets twice as long after each failure.
	firstBootTimeout   = 30 * time.Minute
	longestBootTimeout = 2 * time.Hour
	// resyncTimeout is far longer than a busy replica lags, or than a full copy of Ray's state takes.
	resyncTimeout = 3 * time.Minute
)

// syncTimeout is how long the standby may be out of sync before it is replaced.
func (s *step) syncTimeout() time.Duration {
	if s.out.Heads.Standby.HasSynced {
		return resyncTimeout
	}
	return min(firstBootTimeout<<min(s.failedRounds(), 2), longestBootTimeout)
}

func removalEvent(kind fleet.EventKind, vm string, removal fleet.Removal) fleet.Event {
	return fleet.Event{Kind: kind, Group: fleet.HeadGroup, Node: vm, Reason: removal.Reason, Removal: removal.Kind}
}

func (s *step) record(vm string, removal fleet.Removal) {
	s.out.Heads.Removals = fleet.Merge(s.out.Heads.Removals, map[string]fleet.Removal{vm: removal})
}

// remove uses the kind's own sentence if the reason is empty.
func (s *step) remove(vm cloud.VM, kind fleet.RemovalKind, reason string) {
	removal := fleet.Removal{Kind: kind, Reason: cmp.Or(reason, sentences[kind]), At: s.c.Now}
	s.record(vm.ID, removal)
	s.out.Events = append(s.out.Events, removalEvent(fleet.EventTerminating, vm.ID, removal))
	if s.isStandby(vm.LaunchToken) {
		s.out.Heads.Standby, s.out.OutOfSyncSince = nil, time.Time{}
	}
}

// removeFailed removes the standby. One that has worked is replaced at once.
func (s *step) removeFailed(vm cloud.VM, kind fleet.RemovalKind, reason string) {
	failure := fleet.Backoff{Cause: reason}
	// A VM that the cloud would not run has written no log.
	if vm.StopReason.Kind == "" {
		failure.VM, s.out.Failed = vm.ID, append(s.out.Failed, vm.ID)
	}
	if !s.out.Heads.Standby.HasSynced {
		s.backOff(failure)
		s.note(fleet.EventLaunchFailed, vm.ID, reason)
	}
	s.remove(vm, kind, reason)
}

// removeOthers removes every head that is not the standby.
func (s *step) removeOthers() {
	for _, vm := range s.c.OtherHeads {
		switch _, removing := s.out.Heads.Removals[vm.ID]; {
		case removing:
		case vm.Epoch < s.c.Epoch:
			s.remove(vm, EarlierEpoch, "")
		case s.isStandby(vm.LaunchToken) || !s.recordIsOwn():
		case s.Record.Takeover != nil && s.Record.Takeover.From == vm.ID:
			s.remove(vm, FormerHead, "")
			s.out.Failed = append(s.out.Failed, vm.ID)
		default:
			s.remove(vm, Surplus, "")
		}
	}
}

func (s *step) listTerminations() {
	unanswered := s.out.Launches.Unanswered()
	for _, vm := range s.c.OtherHeads {
		_, removing := s.out.Heads.Removals[vm.ID]
		// A launch that is requested again could make a terminated VM a second time.
		repeated := slices.ContainsFunc(unanswered, func(launch fleet.Launch) bool { return launch.Token == vm.LaunchToken })
		switch {
		case !removing || vm.Ending || repeated:
		case vm.Epoch < s.c.Epoch:
			s.out.Terminations = append(s.out.Terminations, vm.ID)
		default:
			s.out.Retirements = append(s.out.Retirements, vm.ID)
		}
	}
}
