package lifecycle

import (
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

var (
	noCapacity = cloud.StopReason{Kind: cloud.NoCapacity, Message: "Server.InsufficientInstanceCapacity"}
	badKey     = cloud.StopReason{Kind: cloud.Forbidden, Message: "Client.InvalidKMSKey.InvalidState"}
)

func (r *rig) requireLastEvent(what fleet.EventKind, reason string) {
	r.Helper()
	events, err := r.Events(r.Context())
	r.must(err)
	if len(events) == 0 || events[len(events)-1].Kind != what || !strings.Contains(events[len(events)-1].Reason, reason) {
		r.Fatalf("the events are %+v, want %q for %s", events, what, reason)
	}
}

func TestAHeadStoppedForCapacityIsLaunchedInTheNextZone(t *testing.T) {
	withRig(t, func(r *rig) {
		r.fake.Inject(cloudtest.Faults{FailedStarts: map[string]cloud.StopReason{"a": noCapacity}})
		r.must(r.launchHead())
		if vms, made := r.fake.VMs(); len(vms) != 1 || vms[0].Zone != "b" || made != 3 {
			r.Fatalf("of %d VMs these are left: %+v", made, vms)
		}
		r.requirePhase(Starting)
		r.requireLastEvent(fleet.EventBootFailed, noCapacity.Message)
	})
}

func TestAHeadThatTheCloudWillNotStartLeavesTheOldOneRunning(t *testing.T) {
	for reason, zonesTried := range map[cloud.StopReason]int{noCapacity: 2, badKey: 1} {
		withRig(t, func(r *rig) {
			r.fake.Inject(cloudtest.Faults{FailedStarts: map[string]cloud.StopReason{"a": reason, "b": reason}})
			err := r.launchHead()
			if _, made := r.fake.VMs(); err == nil || !strings.Contains(err.Error(), reason.Message) || made != 1+zonesTried {
				r.Fatalf("%d zones were tried, want %d; the error is %v", made-1, zonesTried, err)
			}
			r.requireVMs(1)
			r.report(fleet.Report{})
			r.requirePhase(Ready)
		})
	}
}

func TestAHeadThatDiesWhileBootingIsExplainedByTheCloud(t *testing.T) {
	shutDown := cloud.StopReason{Message: "Client.InstanceInitiatedShutdown"}
	for reason, blamesStore := range map[cloud.StopReason]bool{noCapacity: false, shutDown: true} {
		withRig(t, func(r *rig) {
			r.fake.Remote = true
			r.fake.End("vm-001", reason)
			// It is too new to be missed, so only the cloud's record says that it is dead.
			if status, err := r.Status(r.Context()); status.Phase != Dead || !strings.Contains(status.Detail, reason.Message) {
				r.Fatalf("the status is %+v (%v)", status, err)
			}
			err := r.AwaitHead(r.Context())
			if err == nil || !strings.Contains(err.Error(), reason.Message) || strings.Contains(err.Error(), "reached the store") != blamesStore {
				r.Fatalf("the wait ended with %v", err)
			}
			r.must(r.launchHead())
			r.requireLastEvent(fleet.EventHeadDied, reason.Message)
		})
	}
}
