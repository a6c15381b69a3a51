// Package standby decides about the head VMs other than the active one. It keeps one standby for a cluster with
// high availability, asks for a handover after an edit of the head, and removes every other head. It is pure.
//
// Any head of the present epoch may take over at any moment, whatever this tick has read. So none is terminated directly.
// The executor first retires it in the head record, by a compare-and-swap that fails if the VM has taken over.
package standby

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/provision"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// Program is the build of Rayfleet that the autoscaler runs.
type Program struct {
	Digest       fleet.Digest
	Architecture string
}

// Input is what a step depends on, beside the cluster.
type Input struct {
	// Ledger is the one that the last tick wrote, with only the launches of heads.
	Ledger fleet.Ledger
	// Record is the head record as of RecordReadAt. It is zero unless the active head was launched with high availability.
	Record       fleet.HeadRecord
	RecordReadAt time.Time
	Program      Program
	Answers      []provision.LaunchAnswer
	// ListedAt is when the listing of the VMs began, and ListingDelay how long the cloud may take to list a new VM.
	ListedAt     time.Time
	ListingDelay time.Duration
	// OutOfSyncSince is the last tick's.
	OutOfSyncSince time.Time
}

// Output is the outcome of a step.
type Output struct {
	Heads    fleet.OtherHeads
	Launches provision.Launches
	// Retirements are heads of the present epoch, and Terminations those of earlier ones, which can never take over.
	Retirements, Terminations []string
	// HandOverTo is the standby that should become the active head, until the head record says so.
	HandOverTo string
	// Failed are the VMs whose logs may say why they failed, and Gone the removed VMs that are no longer listed.
	Failed, Gone []string
	// OutOfSyncSince is when this process first saw the standby listed and not in sync. It is zero otherwise.
	OutOfSyncSince time.Time
	// Report is nil unless the cluster asks for high availability.
	Report *fleet.StandbyReport
	Events []fleet.Event
}

type step struct {
	Input
	c   *view.Cluster
	out Output
	// wanted is what a standby should boot with now. It is zero if unwanted says why there should be none.
	wanted   fleet.Order
	unwanted fleet.RemovalKind
}

// Step settles what has become of the other heads, removes those that are not needed, and launches a standby if there is none.
func Step(c *view.Cluster, in Input) Output {
	s := &step{Input: in, c: c, out: Output{Heads: in.Ledger.OtherHeads}}
	if c.Spec.HighAvailability != nil {
		s.out.Report = &fleet.StandbyReport{Generation: c.Spec.Generation, State: fleet.StandbyMissing}
	}
	if s.out.Heads.Generation != c.Spec.Generation {
		s.out.Heads.Backoff, s.out.Heads.Generation = nil, 0
	}
	s.chooseWanted()
	s.settleLaunches()
	s.settleRemovals()
	s.checkStandby()
	s.removeOthers()
	s.launch()
	s.listTerminations()
	s.report()
	return s.out
}

func (s *step) note(kind fleet.EventKind, vm, reason string) {
	s.out.Events = append(s.out.Events, fleet.Event{Kind: kind, Group: fleet.HeadGroup, Node: vm, Reason: reason})
}

func (s *step) obstruct(obstacle string) {
	if s.out.Report != nil {
		s.out.Report.Obstacle = obstacle
	}
}

func (s *step) chooseWanted() {
	template, err := s.c.Spec.HeadTemplate()
	switch {
	case s.c.Spec.HighAvailability == nil:
		s.unwanted = NotConfigured
	case !s.Ledger.Lease.HighAvailability:
		s.unwanted = NotConfigured
		s.obstruct("the running head was launched without high_availability; apply with suspend = true and then with suspend = false, which restarts Ray")
	case s.c.Spec.Suspension.On || s.c.HeadMustStop() && len(s.c.Workers) == 0:
		// A suspension is meant to stop the spending. After a job's clean-up the standby stays until the workers have been terminated.
		s.unwanted = HeadStopping
	case err != nil:
		s.unwanted = NotConfigured
		s.obstruct("the head's settings are not valid: " + err.Error())
	default:
		s.wanted = s.c.Spec.Order(template, fleet.Placement{}, s.agent())
	}
}

// agent returns the autoscaler's own program, so that a takeover never changes the release. A head of another architecture gets Terraform's build.
func (s *step) agent() fleet.Digest {
	if architecture := s.c.Spec.HeadInstanceTypeInfo.Architecture; architecture != "" && architecture != s.Program.Architecture {
		return s.c.Spec.HeadAgent
	}
	return s.Program.Digest
}

// recordIsOwn reports whether the head record, as last read, names this head. It does not while Terraform tries to launch another.
func (s *step) recordIsOwn() bool {
	lease := s.Ledger.Lease
	return lease.HighAvailability && s.Record.Epoch == lease.Epoch && s.Record.Term == lease.Term
}

func (s *step) settleLaunches() {
	// The launch that made this head is still open if it took over soon afterwards.
	own := s.Record.Launch.Token
	if kept := s.out.Heads.Standby; kept != nil && (kept.Token == own || kept.VM == s.c.Head.VM) {
		s.out.Heads.Standby = nil
	}
	launches := slices.DeleteFunc(slices.Clone(s.Ledger.Launches), func(launch fleet.Launch) bool { return launch.Token == own })
	settled := provision.SettleLaunches(s.c.WithHeadsAsWorkers(), provision.SettleInput{
		Launches: launches, Answers: s.Answers, ListedAt: s.ListedAt, ListingDelay: s.ListingDelay,
	})
	s.out.Launches = settled.Launches
	for _, failure := range settled.Events {
		s.out.Events = append(s.out.Events, failure)
		s.backOff(fleet.Backoff{Cause: failure.Reason, Permanent: slices.ContainsFunc(s.Answers, func(answer provision.LaunchAnswer) bool {
			return answer.Refusal != nil && answer.Refusal.Kind.Permanent() && answer.Refusal.Kind != cloud.OverQuota && s.isStandby(answer.Token)
		})})
	}
}

func (s *step) isStandby(token string) bool {
	return s.out.Heads.Standby != nil && s.out.Heads.Standby.Token == token
}

// standbyVM returns the listed VM of the standby's launch.
func (s *step) standbyVM() (cloud.VM, bool) {
	i := slices.IndexFunc(s.c.OtherHeads, func(vm cloud.VM) bool { return vm.Epoch == s.c.Epoch && s.isStandby(vm.LaunchToken) })
	if i < 0 {
		return cloud.VM{}, false
	}
	return s.c.OtherHeads[i], true
}

func (s *step) settleRemovals() {
	s.out.Heads.Removals = nil
	earlier, listed := s.Ledger.OtherHeads.Removals, cloud.IDs(s.c.OtherHeads)
	for _, id := range slices.Sorted(maps.Keys(earlier)) {
		switch {
		case slices.Contains(listed, id):
			s.record(id, earlier[id])
		case id == s.c.Head.VM:
			// It took over before the earlier autoscaler could retire it.
		default:
			s.out.Gone = append(s.out.Gone, id)
			s.out.Events = append(s.out.Events, removalEvent(fleet.EventTerminated, id, earlier[id]))
		}
	}
}

// checkStandby forgets a standby that is gone, removes one that is of no use, and hands over to one that has an edit of the head.
func (s *step) checkStandby() {
	if s.out.Heads.Standby == nil {
		return
	}
	kept := new(*s.out.Heads.Standby)
	s.out.Heads.Standby = kept
	vm, listed := s.standbyVM()
	if !listed {
		s.checkUnlisted(*kept)
		return
	}
	kept.VM = vm.ID
	inSync := s.recordIsOwn() && s.Record.IsSyncedStandby(vm.ID)
	if !inSync {
		s.out.OutOfSyncSince = cmp.Or(s.OutOfSyncSince, s.c.Now)
	}
	switch timeout := s.syncTimeout(); {
	case s.unwanted != "":
		s.remove(vm, s.unwanted, "")
	case vm.Stopped:
		s.removeFailed(vm, Stopped, vm.StopReason.Explain("the standby head has stopped"))
	case s.Record.IsRetired(vm.ID):
		s.remove(vm, Surplus, "")
	case kept.Hash != s.wanted.Template.Hash() || kept.Agent != s.wanted.Agent:
		s.remove(vm, Outdated, "")
	case !inSync && s.recordIsOwn() && s.RecordReadAt.Sub(s.out.OutOfSyncSince) > timeout:
		s.removeFailed(vm, OutOfSync, "the standby head has not been in sync for "+timeout.String())
	case inSync:
		s.useStandby(kept)
	}
}

func (s *step) checkUnlisted(kept fleet.StandbyLaunch) {
	if slices.ContainsFunc(s.out.Launches.Open, func(launch fleet.Launch) bool { return launch.Token == kept.Token && !launch.Abandoned }) {
		return
	}
	s.out.Heads.Standby = nil
	// A launch that made no VM has had its event.
	if kept.VM == "" || s.unwanted != "" {
		return
	}
	const cause = "the cloud no longer lists the standby head. It was preempted, shut itself down, or was terminated outside Rayfleet"
	s.note(fleet.EventLost, kept.VM, cause)
	s.out.Failed = append(s.out.Failed, kept.VM)
	if !kept.HasSynced {
		s.backOff(fleet.Backoff{Cause: cause, VM: kept.VM})
	}
}

func (s *step) useStandby(kept *fleet.StandbyLaunch) {
	if !kept.HasSynced {
		kept.HasSynced, s.out.Heads.Backoff, s.out.Heads.Generation = true, nil, 0
		s.note(fleet.EventStandbyInSync, kept.VM, "it holds a copy of Ray's state, and takes over if the head is lost")
	}
	if !s.Record.AwaitsHandover(s.c.Spec) || s.c.HeadMustStop() {
		return
	}
	if !kept.TakesOver {
		kept.TakesOver = true
		s.note(fleet.EventHandingOver, kept.VM, "the head has been edited, and this standby has the edit")
	}
	if s.Record.HandOverTo != kept.VM {
		s.out.HandOverTo = kept.VM
	}
}

func (s *step) report() {
	report := s.out.Report
	if report == nil {
		return
	}
	report.Backoff = s.out.Heads.Backoff
	kept := s.out.Heads.Standby
	if kept != nil {
		report.VM = kept.VM
	}
	switch {
	case kept == nil && s.c.HeadMustStop():
		report.State = fleet.StandbyNotNeeded
	case kept == nil:
	case kept.VM == "":
		report.State = fleet.StandbyLaunching
	case s.out.OutOfSyncSince.IsZero():
		report.State = fleet.StandbyInSync
	case kept.HasSynced || s.Record.Standby != nil && s.Record.Standby.VM == kept.VM:
		report.State = fleet.StandbySyncing
	default:
		report.State = fleet.StandbyBooting
	}
}
