package lifecycle

import (
	"slices"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

var heldByActor = fleet.Holders{{Kind: fleet.HeldByActors, Class: "Cache", Name: "shared", Count: 1}}

func (f *fixture) reportDraining(removal fleet.Removal, holders fleet.Holders) (vm string) {
	vm = f.launchWorker()
	write(f, f.Docs.Ledger(), fleet.Ledger{Removals: map[string]fleet.Removal{vm: removal}})
	f.report(fleet.Report{
		Groups: []fleet.GroupReport{{Name: "a", UID: f.group.UID}},
		Nodes:  []fleet.NodeReport{{ID: vm, Group: "a", State: fleet.NodeDraining, HeldBy: holders}},
	})
	return vm
}

func TestADrainWithNoDeadlineIsAWarningAndThenAProblem(t *testing.T) {
	heldByTasks := fleet.Holders{{Kind: fleet.HeldByTasks}}
	for name, test := range map[string]struct {
		holders                  fleet.Holders
		waited                   time.Duration
		hasDeadline              bool
		warnings, problems, held int
	}{
		"an empty node":       {},
		"tasks":               {holders: heldByTasks, warnings: 1},
		"an actor":            {holders: heldByActor, warnings: 1, held: 1},
		"tasks, for long":     {holders: heldByTasks, waited: time.Hour, problems: 1, held: 1},
		"unknown, for long":   {waited: time.Hour, problems: 1, held: 1},
		"a deadline, one day": {holders: heldByActor, waited: time.Hour, hasDeadline: true},
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, func(f *fixture) {
				removal := fleet.Removal{At: time.Now().Add(-test.waited)}
				if test.hasDeadline {
					removal.Deadline = time.Now().Add(24 * time.Hour)
				}
				f.reportDraining(removal, test.holders)
				status, err := f.Status(f.Context())
				f.must(err)
				if len(status.Warnings) != test.warnings || len(status.Problems) != test.problems || len(status.HeldVMs) != test.held ||
					!slices.Equal(status.Nodes[0].HeldBy, test.holders) || status.Nodes[0].HeldBy == nil {
					f.Fatalf("the status is %+v", status)
				}
			})
		})
	}
}

func TestASuspensionSaysWhatKeepsRunning(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.must(f.CheckGroupSuspended(f.Context(), f.group))

		vm := f.reportDraining(fleet.Removal{At: time.Now(), Suspended: true}, heldByActor)
		f.requireError(f.CheckGroupSuspended(f.Context(), f.group), vm+` (a) is held by actor "shared" (Cache)`, "grace_period")
		f.reportDraining(fleet.Removal{At: time.Now(), Suspended: true, Deadline: time.Now().Add(time.Hour)}, heldByActor)
		f.must(f.CheckGroupSuspended(f.Context(), f.group))

		f.requireError(f.CheckSuspended(f.Context()), "has not confirmed")
		f.report(fleet.Report{Stalled: "Ray is frozen"})
		f.requireError(f.CheckSuspended(f.Context()), "not scaling", "Ray is frozen")
		write(f, f.Docs.Ledger(), fleet.Ledger{SuspendedSince: time.Now()})
		f.report(fleet.Report{HeadJobsListed: true, HeadHeldBy: fleet.Holders{{Kind: fleet.HeldByDrivers, Count: 2}}})
		f.requireError(f.CheckSuspended(f.Context()), "(head) is held by 2 drivers")
	})
}

func TestASuspendedClusterWithLeftoverVMsHasAProblem(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.must(f.EditSpec(f.Context(), func(spec *fleet.ClusterSpec) { spec.Suspension.On = true }))
		write(f, f.Docs.Ledger(), fleet.Ledger{Stopping: &fleet.Stopping{Epoch: 1, Final: true}})
		time.Sleep(frozenHeadTimeout + time.Second)
		if status, err := f.Status(f.Context()); status.Phase != Suspended || len(status.Problems) != 1 {
			f.Fatalf("the status is %+v (%v)", status, err)
		}
	})
}
