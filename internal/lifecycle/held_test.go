package lifecycle

import (
	"slices"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

var heldByActor = fleet.Holders{{Kind: fleet.HeldByActors, Class: "Cache", Name: "shared", Count: 1}}

func (r *rig) reportDraining(removal fleet.Removal, holders fleet.Holders) (vm string) {
	vm = r.launchWorker()
	write(r, r.Docs.Ledger(), fleet.Ledger{Removals: map[string]fleet.Removal{vm: removal}})
	r.report(fleet.Report{
		Groups: []fleet.GroupReport{{Name: "a", UID: r.group.UID}},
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
			withRig(t, func(r *rig) {
				removal := fleet.Removal{At: time.Now().Add(-test.waited)}
				if test.hasDeadline {
					removal.Deadline = time.Now().Add(24 * time.Hour)
				}
				r.reportDraining(removal, test.holders)
				status, err := r.Status(r.Context())
				r.must(err)
				if len(status.Warnings) != test.warnings || len(status.Problems) != test.problems || len(status.HeldVMs) != test.held ||
					!slices.Equal(status.Nodes[0].HeldBy, test.holders) || status.Nodes[0].HeldBy == nil {
					r.Fatalf("the status is %+v", status)
				}
			})
		})
	}
}

func TestASuspensionSaysWhatKeepsRunning(t *testing.T) {
	withRig(t, func(r *rig) {
		r.must(r.CheckGroupSuspended(r.Context(), r.group))

		vm := r.reportDraining(fleet.Removal{At: time.Now(), Suspended: true}, heldByActor)
		r.requireError(r.CheckGroupSuspended(r.Context(), r.group), vm+` (a) is held by actor "shared" (Cache)`, "grace_period")
		r.reportDraining(fleet.Removal{At: time.Now(), Suspended: true, Deadline: time.Now().Add(time.Hour)}, heldByActor)
		r.must(r.CheckGroupSuspended(r.Context(), r.group))

		r.requireError(r.CheckSuspended(r.Context()), "has not confirmed")
		r.report(fleet.Report{Stalled: "Ray is frozen"})
		r.requireError(r.CheckSuspended(r.Context()), "not scaling", "Ray is frozen")
		write(r, r.Docs.Ledger(), fleet.Ledger{SuspendedSince: time.Now()})
		r.report(fleet.Report{HeadJobsListed: true, HeadHeldBy: fleet.Holders{{Kind: fleet.HeldByDrivers, Count: 2}}})
		r.requireError(r.CheckSuspended(r.Context()), "(head) is held by 2 drivers")
	})
}

func TestASuspendedClusterWhoseVMsLingerHasAProblem(t *testing.T) {
	withRig(t, func(r *rig) {
		r.must(r.EditSpec(r.Context(), func(spec *fleet.ClusterSpec) { spec.Suspension.On = true }))
		write(r, r.Docs.Ledger(), fleet.Ledger{Stopping: &fleet.Stopping{Epoch: 1, Final: true}})
		time.Sleep(frozenHeadTimeout + time.Second)
		if status, err := r.Status(r.Context()); status.Phase != Suspended || len(status.Problems) != 1 {
			r.Fatalf("the status is %+v (%v)", status, err)
		}
	})
}
