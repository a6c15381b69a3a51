package autoscale

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

var noCapacity = cloud.StopReason{Kind: cloud.NoCapacity, Message: "Server.InsufficientInstanceCapacity"}

func TestAWorkerStoppedForCapacityMovesToTheNextZone(t *testing.T) {
	for name, listingDelay := range map[string]time.Duration{"listed first": 0, "never listed": time.Minute} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.cloud.Remote = true
				r.cloud.Inject(cloudtest.Faults{ListingDelay: listingDelay, FailedStarts: map[string]cloud.StopReason{"a": noCapacity}})
				r.setMinimum("a", 2)
				r.start()
				r.after(cloudtest.StartTime+remoteIntervals.idleListing+2*remoteIntervals.busyListing, 2, 4)
				r.after(10*time.Minute, 2, 4)
				if vms, _ := r.cloud.VMs(); vms[0].Zone != "b" || vms[1].Zone != "b" {
					t.Errorf("the VMs are %+v", vms)
				}
				log, err := r.docs.Events().Read(r.Context())
				if err != nil || !slices.ContainsFunc(log.Events, func(event fleet.Event) bool {
					return event.Kind == fleet.EventLaunchRefused && strings.Contains(event.Reason, "vm-001") && strings.Contains(event.Reason, noCapacity.Message)
				}) {
					t.Errorf("the events are %+v (%v)", log.Events, err)
				}
			})
		})
	}
}
