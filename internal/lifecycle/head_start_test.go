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

func (f *fixture) requireLastEvent(what fleet.EventKind, reason string) {
	f.Helper()
	events, err := f.Events(f.Context())
	f.must(err)
	if len(events) == 0 || events[len(events)-1].Kind != what || !strings.Contains(events[len(events)-1].Reason, reason) {
		f.Fatalf("the events are %+v, want %q for %s", events, what, reason)
	}
}

func TestAHeadStoppedForCapacityIsLaunchedInTheNextZone(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.fake.Inject(cloudtest.Faults{FailedStarts: map[string]cloud.StopReason{"a": noCapacity}})
		f.must(f.launchHead())
		if vms, made := f.fake.VMs(); len(vms) != 1 || vms[0].Zone != "b" || made != 3 {
			f.Fatalf("of %d VMs these are left: %+v", made, vms)
		}
		f.requirePhase(Starting)
		f.requireLastEvent(fleet.EventBootFailed, noCapacity.Message)
	})
}

func TestAHeadThatTheCloudWillNotStartLeavesTheOldOneRunning(t *testing.T) {
	for reason, zonesTried := range map[cloud.StopReason]int{noCapacity: 2, badKey: 1} {
		withFixture(t, func(f *fixture) {
			f.fake.Inject(cloudtest.Faults{FailedStarts: map[string]cloud.StopReason{"a": reason, "b": reason}})
			err := f.launchHead()
			if _, made := f.fake.VMs(); err == nil || !strings.Contains(err.Error(), reason.Message) || made != 1+zonesTried {
				f.Fatalf("%d zones were tried, want %d; the error is %v", made-1, zonesTried, err)
			}
			f.requireVMs(1)
			f.report(fleet.Report{})
			f.requirePhase(Ready)
		})
	}
}

func TestAHeadThatDiesWhileBootingIsExplainedByTheCloud(t *testing.T) {
	shutDown := cloud.StopReason{Message: "Client.InstanceInitiatedShutdown"}
	for reason, blamesStore := range map[cloud.StopReason]bool{noCapacity: false, shutDown: true} {
		withFixture(t, func(f *fixture) {
			f.fake.Remote = true
			f.fake.End("vm-001", reason)
			// It is too new to be missed, so only the cloud's record says that it is dead.
			if status, err := f.Status(f.Context()); status.Phase != Dead || !strings.Contains(status.Detail, reason.Message) {
				f.Fatalf("the status is %+v (%v)", status, err)
			}
			err := f.AwaitHead(f.Context())
			if err == nil || !strings.Contains(err.Error(), reason.Message) || strings.Contains(err.Error(), "reached the store") != blamesStore {
				f.Fatalf("the wait ended with %v", err)
			}
			f.must(f.launchHead())
			f.requireLastEvent(fleet.EventHeadDied, reason.Message)
		})
	}
}
