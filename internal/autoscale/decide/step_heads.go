package decide

import (
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/standby"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// splitLaunches returns the snapshot without the launches of heads, which must not count as workers, and those launches.
func splitLaunches(s Snapshot) (_ Snapshot, ofHeads []fleet.Launch) {
	all := s.Ledger.Launches
	s.Ledger.Launches = nil
	for _, launch := range all {
		if launch.Group == fleet.HeadGroup {
			ofHeads = append(ofHeads, launch)
		} else {
			s.Ledger.Launches = append(s.Ledger.Launches, launch)
		}
	}
	return s, ofHeads
}

// stepHeads keeps the standby, and removes every other head but the active one.
func stepHeads(c *view.Cluster, s Snapshot, launches []fleet.Launch) standby.Output {
	s.Ledger.Launches = launches
	return standby.Step(c, standby.Input{
		Ledger: s.Ledger, Record: s.HeadRecord, RecordReadAt: s.HeadRecordReadAt, Program: s.Program, Answers: s.Answers.Launches,
		ListedAt: s.Listing.At, ListingDelay: s.ListingDelay, OutOfSyncSince: s.State.standbyOutOfSyncSince,
	})
}

// withoutKept returns the VMs whose logs can be deleted.
func withoutKept(gone, keptLogs []string) []string {
	return slices.DeleteFunc(slices.Clone(gone), func(vm string) bool { return slices.Contains(keptLogs, vm) })
}
