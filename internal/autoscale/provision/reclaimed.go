package provision

import (
	"maps"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// reclaimedFor is how long spot launches avoid the instance type and zone of a lost spot VM.
const reclaimedFor = 30 * time.Minute

func reclaimedKey(template fleet.Template, zone string) string {
	return template.InstanceType + " " + zone
}

// WithReclaimed returns the back-offs with the ledger's recent losses, and those of the VMs that have just ended without the autoscaler's doing.
// The cloud has probably taken back those that were spot VMs, and is likely to take more of the same type and zone.
func (b Backoffs) WithReclaimed(c *view.Cluster, earlier map[string]time.Time, lost []cloud.VM) Backoffs {
	b.Reclaimed = fleet.Merge(earlier)
	maps.DeleteFunc(b.Reclaimed, func(_ string, at time.Time) bool { return c.Now.Sub(at) >= reclaimedFor })
	for _, vm := range lost {
		if g := c.Group(vm.Group); g != nil && vm.Market == fleet.Spot && g.TypeByHash(vm.LaunchHash) != nil {
			b.Reclaimed[reclaimedKey(g.TypeByHash(vm.LaunchHash).Template, vm.Zone)] = c.Now
		}
	}
	return b
}

func (b Backoffs) wasReclaimed(template fleet.Template, zone string) bool {
	return len(b.Reclaimed) > 0 && !b.Reclaimed[reclaimedKey(template, zone)].IsZero()
}
