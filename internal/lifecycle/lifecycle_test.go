package lifecycle

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/dir"
)

// rig is a cluster with a head and no autoscaler: the test writes the reports.
type rig struct {
	*testing.T
	Cluster
	fake  *cloudtest.Fake
	group fleet.GroupSpec
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, fake: &cloudtest.Fake{}}
		r.Cluster = Backend{Store: dir.New(t.TempDir()), Cloud: r.fake}.Cluster(cloudtest.NewOwner())
		r.group = fleet.GroupSpec{
			Identity: fleet.Identity{ClusterID: r.Owner.Cluster.ID, Name: "a"}, UID: "u", NodeType: "t", Replicas: 2, IdleTimeout: "1s", DrainTimeout: "5m", BootTimeout: "5m",
		}
		write(r, r.Docs.Spec(), fleet.ClusterSpec{Identity: fleet.Identity{ClusterID: r.Owner.Cluster.ID, Name: r.Docs.Name}})
		write(r, r.Docs.Group("a"), r.group)
		r.must(r.launchHead())
		test(r)
	})
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func write[T any](r *rig, document store.Document[T], value T) {
	_, err := document.Write(r.Context(), value, store.Overwrite)
	r.must(err)
}

func (r *rig) launchHead() error {
	head, err := r.Head(r.Context())
	r.must(err)
	return r.LaunchHead(r.Context(), head, fleet.ClusterSpec{Zones: []fleet.Zone{{Name: "a"}, {Name: "b"}}}, "")
}

func (r *rig) launchWorker() string {
	ids, err := r.fake.Launch(r.Context(), cloud.RequestFor(r.Owner, fleet.Lease{Epoch: 1}, fleet.Launch{Token: fleet.NewID(), Group: "a", Count: 1}))
	r.must(err)
	return ids[0]
}

func (r *rig) report(report fleet.Report) {
	report.ClusterID, report.Epoch, report.At = r.Owner.Cluster.ID, 1, time.Now()
	write(r, r.Docs.Report(), report)
}

func (r *rig) requireVMs(want int) {
	r.Helper()
	if vms, _ := r.fake.VMs(); len(vms) != want {
		r.Fatalf("there should be %d VMs: %+v", want, vms)
	}
}

func (r *rig) requirePhase(want Phase) {
	r.Helper()
	if status, err := r.Status(r.Context()); status.Phase != want {
		r.Fatalf("the status is %+v (%v), want %s", status, err, want)
	}
}

func TestPhases(t *testing.T) {
	withRig(t, func(r *rig) {
		r.requirePhase(Starting)
		r.report(fleet.Report{})
		r.requirePhase(Ready)
		time.Sleep(autoscalerTimeout + time.Second)
		r.requirePhase(Degraded)
		r.report(fleet.Report{Stalled: "no Ray", HeadListed: true})
		r.requirePhase(Degraded)
		r.must(r.terminateMatching(r.Context(), cloud.VM.IsHead))
		r.requirePhase(Dead)
		// The old head's report says nothing about the new one.
		r.must(r.launchHead())
		r.requirePhase(Starting)
	})
}

func TestADamagedLedgerIsNamedAndReplacesNoAutoscaler(t *testing.T) {
	withRig(t, func(r *rig) {
		r.must(r.launchHead())
		key := "status/" + r.Docs.Name + "/ledger.json"
		_, err := r.Docs.Store.Put(r.Context(), key, []byte("{"), store.Overwrite)
		r.must(err)
		status, err := r.Status(r.Context())
		r.must(err)
		if len(status.Problems) != 1 || !strings.Contains(status.Problems[0], key) {
			r.Fatalf("the problems are %q", status.Problems)
		}
		if upgrading, launching := r.upgrade(), r.launchHead(); !errors.Is(upgrading, store.ErrDamaged) || !errors.Is(launching, store.ErrDamaged) {
			r.Fatalf("an upgrade gave %v, and a new head %v", upgrading, launching)
		}
		r.must(r.Destroy(r.Context()))
		r.requireVMs(0)
	})
}

func TestARefusedHeadLeavesTheOldOneRunning(t *testing.T) {
	withRig(t, func(r *rig) {
		r.launchWorker()
		r.report(fleet.Report{})
		r.fake.Inject(cloudtest.Faults{BeforeLaunch: func(context.Context) error { return cloud.Refuse(cloud.BadRequest, "no") }})
		if err := r.launchHead(); err == nil {
			r.Fatal("the launch succeeded")
		}
		r.requireVMs(2)
		r.requirePhase(Ready)
	})
}

func TestAShortfallSaysHowManyJoinedAndWhy(t *testing.T) {
	withRig(t, func(r *rig) {
		write(r, r.Docs.Log("vm-x"), fleet.NodeLog{Cause: "no disk", Tail: "first\n\nlast\n"})
		r.report(fleet.Report{
			Nodes:  []fleet.NodeReport{{ID: r.launchWorker(), Group: "a", State: fleet.NodeReady}},
			Groups: []fleet.GroupReport{{Name: "a", UID: "u", Backoff: &fleet.Backoff{Rounds: maxFailedRounds, Cause: "vm-x failed", VM: "vm-x"}}},
		})
		shortfall, _ := errors.AsType[*Shortfall](r.AwaitGroup(r.Context(), r.group))
		if shortfall == nil || shortfall.Joined != 1 || shortfall.Cause != "vm-x failed: no disk.\n\nThe log of vm-x ends:\n  first\n  last" {
			r.Fatalf("got %+v", shortfall)
		}

		// Failures from before an edit do not end the wait for it.
		r.group.Generation++
		ctx, cancel := context.WithTimeout(r.Context(), 10*time.Second)
		defer cancel()
		if err := r.AwaitGroup(ctx, r.group); err == nil || !strings.Contains(err.Error(), "timed out") {
			r.Fatalf("got %v", err)
		}
	})
}

func TestDeletingAGroupWaitsForALiveAutoscalerOnly(t *testing.T) {
	withRig(t, func(r *rig) {
		r.launchWorker()
		deleted := make(chan error)
		go func() { deleted <- r.DeleteGroup(r.Context(), r.group) }()
		for range 12 {
			r.report(fleet.Report{})
			time.Sleep(fleet.ReportInterval)
		}
		r.requireVMs(2)
		r.must(<-deleted)
		r.requireVMs(1)
		// The silent autoscaler may yet wake and launch, so the tombstone stays for as long as its head does.
		if spec, _, err := r.Docs.Group("a").Read(r.Context()); !spec.Deleting {
			r.Fatalf("the spec is %+v (%v)", spec, err)
		}
		r.report(fleet.Report{HeadListed: true})
		r.must(r.terminateMatching(r.Context(), cloud.VM.IsHead))
		r.must(r.DeleteGroup(r.Context(), r.group))
		if _, _, err := r.Docs.Group("a").Read(r.Context()); !errors.Is(err, store.ErrNotFound) {
			r.Fatalf("reading the spec gave %v", err)
		}
	})
}

func TestAHeadWhoseClockIsBehindIsNotTakenForFrozen(t *testing.T) {
	withRig(t, func(r *rig) {
		r.fake.Remote = true
		time.Sleep(time.Hour)
		lateReport := func() {
			report := fleet.Report{ClusterID: r.Owner.Cluster.ID, Epoch: 1, At: time.Now().Add(-time.Hour)}
			_, err := r.Docs.Report().Write(r.Context(), report, store.Overwrite)
			r.must(err)
		}
		lateReport()
		time.AfterFunc(fleet.ReportInterval, lateReport)
		r.requirePhase(Degraded)
		r.requirePhase(Dead)
	})
}

func TestDestroyFindsVMsThatAreNotListedYet(t *testing.T) {
	withRig(t, func(r *rig) {
		time.Sleep(time.Minute)
		r.fake.Inject(cloudtest.Faults{ListingDelay: time.Minute})
		ledger := fleet.Ledger{Lease: fleet.Lease{Epoch: 1}, Launches: []fleet.Launch{
			{Token: "unanswered", Group: "a", Count: 2},
			{Token: "answered", AnsweredAt: time.Now(), Unlisted: []string{r.launchWorker()}},
		}}
		_, err := r.fake.Launch(r.Context(), cloud.RequestFor(r.Owner, ledger.Lease, ledger.Launches[0]))
		r.must(err)
		write(r, r.Docs.Ledger(), ledger)
		r.must(r.Destroy(r.Context()))
		r.requireVMs(0)
	})
}

func TestDestroyLeavesALaterClusterOfTheSameName(t *testing.T) {
	withRig(t, func(r *rig) {
		earlier := r.Cluster
		earlier.Owner.Cluster.ID = fleet.NewID()
		r.must(earlier.Destroy(r.Context()))
		r.requireVMs(1)
		r.requirePhase(Starting)
	})
}

func TestDestroyKeepsTheDocumentsOfAClusterThatWasTakenBack(t *testing.T) {
	withRig(t, func(r *rig) {
		// The spec is not marked as deleting, as when an apply has written it during the sweep.
		if err := r.removeVMsAndDocuments(r.Context(), true); err == nil || !strings.Contains(err.Error(), "took the cluster back") {
			r.Fatalf("it ended with %v", err)
		}
		_, _, err := r.Docs.Group("a").Read(r.Context())
		r.must(err)
	})
}

func TestAHeadGoesToTheNextZoneAndIsNotDeadWhileUnlisted(t *testing.T) {
	withRig(t, func(r *rig) {
		time.Sleep(time.Hour)
		r.fake.Inject(cloudtest.Faults{ListingDelay: 2 * headStartTimeout, SoldOut: []fleet.Placement{{Zone: fleet.Zone{Name: "a"}, Market: fleet.OnDemand}}})
		r.must(r.launchHead())
		if vms, _ := r.fake.VMs(); len(vms) != 1 || vms[0].Zone != "b" {
			r.Fatalf("the VMs are %+v", vms)
		}
		r.requirePhase(Starting)
		r.must(r.Destroy(r.Context()))
		r.requireVMs(0)
	})
}

func TestDestroyFindsAHeadWhoseLaunchWasNeverAnswered(t *testing.T) {
	withRig(t, func(r *rig) {
		time.Sleep(time.Hour)
		r.fake.Inject(cloudtest.Faults{ListingDelay: time.Minute, AfterLaunch: func(context.Context) error { return errors.New("timeout") }})
		if err := r.launchHead(); err == nil {
			r.Fatal("the launch succeeded")
		}
		r.requireVMs(2)
		r.fake.Inject(cloudtest.Faults{ListingDelay: time.Minute})
		r.must(r.Destroy(r.Context()))
		r.requireVMs(0)
	})
}

func TestAFrozenHeadIsDeadOnceItsWorkersHaveGone(t *testing.T) {
	withRig(t, func(r *rig) {
		r.fake.Remote = true
		worker := r.launchWorker()
		r.report(fleet.Report{})
		time.Sleep(frozenHeadTimeout + time.Second)
		r.requirePhase(Degraded)
		r.must(r.fake.Terminate(r.Context(), []string{worker}))
		r.requirePhase(Dead)
	})
}

func TestALaunchThatCannotBeResolvedSparesNoVM(t *testing.T) {
	withRig(t, func(r *rig) {
		r.launchWorker()
		write(r, r.Docs.Ledger(), fleet.Ledger{Launches: []fleet.Launch{{Token: "unanswered", Group: "a", Count: 1}}})
		r.fake.Inject(cloudtest.Faults{BeforeLaunch: func(context.Context) error { return errors.New("timeout") }})
		if err := r.Destroy(r.Context()); err == nil {
			r.Fatal("destroy succeeded")
		}
		r.requireVMs(0)
		r.requirePhase(Deleting)
	})
}

func (r *rig) wake() bool {
	launched, err := r.Wake(r.Context(), func(head Head) error {
		return r.LaunchHead(r.Context(), head, fleet.ClusterSpec{Zones: []fleet.Zone{{Name: "a"}}}, "")
	})
	if err != nil {
		r.Error(err)
	}
	return launched
}

func TestAJobThatArrivesAsTheHeadGoesGetsOneNewHead(t *testing.T) {
	withRig(t, func(r *rig) {
		ledger := fleet.Ledger{Hold: &fleet.Hold{Policy: fleet.DeleteCluster}, Stopping: &fleet.Stopping{Epoch: 1, Final: true}}
		write(r, r.Docs.Ledger(), ledger)
		if r.requirePhase(Sleeping); r.wake() {
			r.Fatal("a cluster with no work was woken")
		}

		ledger.Stopping.Final = false
		write(r, r.Docs.Ledger(), ledger)
		write(r, r.Docs.Job("j"), fleet.JobSpec{
			Identity: fleet.Identity{ClusterID: r.Owner.Cluster.ID, Name: "j"}, RunID: "run", Run: fleet.JobRun{Entrypoint: "true"},
		})
		launches := make(chan bool)
		for range 2 {
			go func() { launches <- r.wake() }()
		}
		time.Sleep(10 * time.Second)
		ledger.Stopping.Final = true
		write(r, r.Docs.Ledger(), ledger)
		if first, second := <-launches, <-launches; first == second {
			r.Fatalf("whether each caller launched: %t and %t", first, second)
		}
		if vms, made := r.fake.VMs(); len(vms) != 1 || made != 2 {
			r.Fatalf("%d heads were made, and these are left: %+v", made, vms)
		}
	})
}

func TestAFrozenHeadOfASuspendedClusterIsRemoved(t *testing.T) {
	withRig(t, func(r *rig) {
		r.fake.Remote = true
		r.report(fleet.Report{})
		write(r, r.Docs.Spec(), fleet.ClusterSpec{
			Identity: fleet.Identity{ClusterID: r.Owner.Cluster.ID, Name: r.Docs.Name}, Suspension: fleet.Suspension{On: true},
		})
		time.Sleep(frozenHeadTimeout + time.Second)
		if head, err := r.Head(r.Context()); !head.HasLeftoverVMs || r.wake() {
			r.Fatalf("the head is %+v (%v), or was launched again", head, err)
		}
		r.requireVMs(0)
	})
}
