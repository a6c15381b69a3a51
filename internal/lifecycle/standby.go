package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// StandbyStatus is the standby head of a cluster with high availability.
type StandbyStatus struct {
	State fleet.StandbyState `json:"state"`
	// ID, IP and Zone are empty until the cloud lists the VM.
	ID   string `json:"id"`
	IP   string `json:"ip"`
	Zone string `json:"zone"`
	// Detail says why there is no standby, or that it is about to become the head. It may be empty.
	Detail string `json:"detail"`
}

// FailoverAlert is how long a failover fails the check. A new standby can be in sync so soon that a periodic check would otherwise miss it.
const FailoverAlert = 15 * time.Minute

// Failover is a takeover from a lost head.
type Failover struct {
	At     time.Time `json:"at"`
	Detail string    `json:"detail"`
	// Recent is set for FailoverAlert.
	Recent bool `json:"recent"`
}

// possibleSuccessor returns a running head that may take over, preferably the recorded standby. It returns the zero VM if there is none.
func (o observation) possibleSuccessor() (successor cloud.VM) {
	for _, vm := range o.otherHeads {
		if vm.Epoch == o.record.Epoch && !vm.Stopped && !o.record.IsRetired(vm.ID) && (o.record.IsStandby(vm.ID) || successor.ID == "") {
			successor = vm
		}
	}
	return successor
}

// withSuccessor lets a standby stand in for a head that is gone, so that no apply launches a head while a takeover can still save the work.
// It does not once the cluster has been silent for so long that the standby must be frozen too.
func (c Cluster) withSuccessor(ctx context.Context, seen observation) (observation, error) {
	if seen.headRuns() || seen.stoppedItself() || !seen.record.HighAvailability() {
		return seen, nil
	}
	err := c.awaitListedStandby(ctx, &seen)
	successor := seen.possibleSuccessor()
	if err != nil || successor.ID == "" {
		return seen, err
	}
	if seen.reported() && time.Since(seen.report.At) > frozenHeadTimeout {
		if silent, err := c.staysSilent(ctx, seen.report); silent || err != nil {
			return seen, err
		}
	}
	seen.lostHead, seen.head = seen.head.ID, successor
	seen.otherHeads = slices.DeleteFunc(seen.otherHeads, func(vm cloud.VM) bool { return vm.ID == successor.ID })
	return seen, nil
}

// awaitListedStandby waits for a recorded standby that the cloud has never listed, because it may only be too new.
// It measures the wait itself, because the launch's time is by the head's clock.
func (c Cluster) awaitListedStandby(ctx context.Context, seen *observation) error {
	standby := seen.record.Standby
	if standby == nil || withID(seen.otherHeads, standby.VM).ID != "" ||
		!slices.ContainsFunc(seen.ledger.Launches, func(launch fleet.Launch) bool { return launch.Token == standby.LaunchToken }) {
		return nil
	}
	started, progress := time.Now(), c.startWait(ctx, "the cloud to list the standby head")
	return c.poll(ctx, func() (bool, error) {
		vms, err := c.VMs(ctx)
		if vm := withID(vms, standby.VM); vm.ID != "" {
			seen.otherHeads = append(seen.otherHeads, vm)
			return true, nil
		}
		progress(standby.VM + " is in the head record")
		return time.Since(started) > c.Cloud.Traits().ListingDelay, err
	})
}

// takeover describes a takeover that has not yet led to a report from the new head. It is empty otherwise.
func (o observation) takeover() string {
	switch {
	case o.lostHead != "":
		return fmt.Sprintf("the head %s is gone, and the standby %s is taking over", o.lostHead, o.head.ID)
	case o.reported() && o.report.Term < o.record.Term:
		return o.head.ID + " has taken over as the head, and is starting Ray"
	default:
		return ""
	}
}

// standbyStatus trusts the cloud and the head record over the report, which can be seconds older.
func (c Cluster) standbyStatus(ctx context.Context, spec fleet.ClusterSpec, seen observation) StandbyStatus {
	if seen.report.Standby == nil || seen.takeover() != "" {
		return StandbyStatus{State: fleet.StandbyMissing, Detail: "the head launches one once it runs Ray"}
	}
	report := *seen.report.Standby
	vm := withID(seen.otherHeads, report.VM)
	status := StandbyStatus{State: report.State, ID: vm.ID, IP: vm.IP, Zone: vm.Zone, Detail: report.Obstacle}
	switch {
	case report.VM != "" && (vm.ID == "" || vm.Stopped || seen.record.IsRetired(vm.ID)):
		status = StandbyStatus{State: fleet.StandbyMissing, Detail: report.VM + " is gone, and will be replaced"}
	case status.State == fleet.StandbyInSync && !seen.record.IsSyncedStandby(vm.ID):
		status.State = fleet.StandbySyncing
	}
	if failure := report.Backoff; failure != nil && status.Detail == "" {
		status.Detail = "the last try failed: " + withCause(failure.Cause, c.logOf(ctx, failure.VM))
	}
	if status.Detail == "" && seen.record.AwaitsHandover(spec) && !spec.Suspension.On {
		status.Detail = "the head has been edited, so the standby becomes the head once it is in sync"
	}
	return status
}

// addStandby adds the standby of a cluster whose head runs. A standby that cannot be had is a problem, and one that is on its way is not.
func (c Cluster) addStandby(ctx context.Context, status *Status, spec fleet.ClusterSpec, seen observation) {
	if spec.HighAvailability == nil {
		return
	}
	status.Standby = new(c.standbyStatus(ctx, spec, seen))
	if event := seen.record.LastFailover(); !event.At.IsZero() {
		// The head's clock may be ahead of this one.
		status.LastFailover = &Failover{At: event.At, Detail: event.Reason, Recent: time.Since(event.At).Abs() < FailoverAlert}
	}
	if report := seen.report.Standby; report != nil && report.State != fleet.StandbyNotNeeded && (report.Obstacle != "" || report.Backoff != nil) {
		status.Problems = append(status.Problems, "the cluster has no standby head that is in sync: "+status.Standby.Detail)
	}
}

// AwaitStandby returns when the active head has the spec's head settings and a standby that is in sync, or needs none because it is about to stop.
// It fails with the cause if standbys keep failing. The autoscaler then keeps trying.
func (c Cluster) AwaitStandby(ctx context.Context, spec fleet.ClusterSpec) error {
	if spec.HighAvailability == nil || spec.Suspension.On {
		return nil
	}
	var (
		seen   observation
		status StandbyStatus
	)
	progress := c.startWait(ctx, "a standby head that is in sync")
	unfinished := func() string {
		if seen.record.AwaitsHandover(spec) {
			return "the edit of the head is stored, but the old head still runs, because no standby with the edit is in sync"
		}
		return "the head runs, but has no standby that is in sync"
	}
	err := c.poll(ctx, func() (bool, error) {
		latest, err := c.observe(ctx)
		if err != nil {
			return false, err
		}
		if seen = latest; seen.stoppedItself() {
			return true, nil
		}
		if !seen.headRuns() {
			return false, errors.New(c.explainDeadHead(ctx, "the head stopped before a standby was in sync", seen.head))
		}
		status = c.standbyStatus(ctx, spec, seen)
		progress(cmp.Or(seen.takeover(), seen.report.Stalled, status.Describe()))
		report := seen.report.Standby
		switch {
		case report == nil || report.Generation < spec.Generation || seen.takeover() != "":
			return false, nil
		case report.Backoff != nil && (report.Backoff.Permanent || report.Backoff.Rounds >= max(maxFailedRounds, len(spec.Zones))):
			return false, errors.New(c.explain(ctx, unfinished()+". The autoscaler keeps trying. "+
				fmt.Sprintf("Its try number %d failed: %s", report.Backoff.Rounds, report.Backoff.Cause), report.Backoff.VM))
		default:
			return status.State == fleet.StandbyNotNeeded || status.State == fleet.StandbyInSync && !seen.record.AwaitsHandover(spec), nil
		}
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New(c.explain(ctx, unfinished()+" ("+status.Describe()+"). If the standby is only slow, raise the cluster's timeouts", status.ID))
	}
	return err
}

// AwaitNoStandby returns when the autoscaler has terminated the standby of a cluster that no longer asks for one. It returns at once if the autoscaler is dead.
func (c Cluster) AwaitNoStandby(ctx context.Context) error {
	progress := c.startWait(ctx, "the autoscaler to terminate the standby head")
	done, err := c.awaitAutoscaler(ctx, 0, func(seen observation) bool {
		progress(nameVMs(seen.otherHeads))
		launching := slices.ContainsFunc(seen.ledger.Launches, func(launch fleet.Launch) bool { return launch.Group == fleet.HeadGroup })
		return seen.report.Standby == nil && !launching && !slices.ContainsFunc(seen.otherHeads, func(vm cloud.VM) bool { return !vm.Ending })
	})
	if err != nil || done {
		return err
	}
	if seen, err := c.observe(ctx); err != nil || len(seen.otherHeads) == 0 {
		return err
	}
	return errors.New("the autoscaler is not scaling, and terminates the standby head only when it does; see rayfleet status " + c.Docs.Name)
}

// Describe puts the status in words, such as "vm-1 in us-east-1b is in sync".
func (s StandbyStatus) Describe() string {
	text := map[fleet.StandbyState]string{
		fleet.StandbyMissing: "none", fleet.StandbyNotNeeded: "none, because the head is about to be terminated", fleet.StandbyLaunching: "launching",
		fleet.StandbyBooting: "is booting", fleet.StandbySyncing: "is not in sync", fleet.StandbyInSync: "is in sync",
	}[s.State]
	if s.ID != "" {
		text = s.ID + " in " + s.Zone + " " + text
	}
	if s.Detail != "" {
		text += "; " + s.Detail
	}
	return text
}
