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

// fixture is a cluster with a head and no autoscaler: the test writes the reports.
type fixture struct {
	*testing.T
	Cluster
	fake  *cloudtest.Fake
	group fleet.GroupSpec
}

func withFixture(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, fake: &cloudtest.Fake{}}
		f.Cluster = Backend{Store: dir.New(t.TempDir()), Cloud: f.fake}.Cluster(cloudtest.NewOwner())
		f.group = fleet.GroupSpec{
			Identity: fleet.Identity{ClusterID: f.Owner.Cluster.ID, Name: "a"}, UID: "u", NodeType: "t", Replicas: 2, IdleTimeout: "1s", DrainTimeout: "5m", BootTimeout: "5m",
		}
		write(f, f.Docs.Spec(), fleet.ClusterSpec{Identity: fleet.Identity{ClusterID: f.Owner.Cluster.ID, Name: f.Docs.Name}})
		write(f, f.Docs.Group("a"), f.group)
		f.must(f.launchHead())
		test(f)
	})
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func write[T any](f *fixture, document store.Document[T], value T) {
	_, err := document.Write(f.Context(), value, store.Overwrite)
	f.must(err)
}

func (f *fixture) launchHead() error {
	head, err := f.Head(f.Context())
	f.must(err)
	return f.LaunchHead(f.Context(), head, fleet.ClusterSpec{Zones: []fleet.Zone{{Name: "a"}, {Name: "b"}}}, "")
}

func (f *fixture) launchWorker() string {
	ids, err := f.fake.Launch(f.Context(), cloud.RequestFor(f.Owner, fleet.Lease{Epoch: 1}, fleet.Launch{Token: fleet.NewID(), Group: "a", Count: 1}))
	f.must(err)
	return ids[0]
}

func (f *fixture) report(report fleet.Report) {
	report.ClusterID, report.Epoch, report.At = f.Owner.Cluster.ID, 1, time.Now()
	write(f, f.Docs.Report(), report)
}

func (f *fixture) requireVMs(want int) {
	f.Helper()
	if vms, _ := f.fake.VMs(); len(vms) != want {
		f.Fatalf("there should be %d VMs: %+v", want, vms)
	}
}

func (f *fixture) requirePhase(want Phase) {
	f.Helper()
	if status, err := f.Status(f.Context()); status.Phase != want {
		f.Fatalf("the status is %+v (%v), want %s", status, err, want)
	}
}

func TestPhases(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.requirePhase(Starting)
		f.report(fleet.Report{})
		f.requirePhase(Ready)
		time.Sleep(autoscalerTimeout + time.Second)
		f.requirePhase(Degraded)
		f.report(fleet.Report{Stalled: "no Ray", HeadListed: true})
		f.requirePhase(Degraded)
		f.must(f.terminateMatching(f.Context(), cloud.VM.IsHead))
		f.requirePhase(Dead)
		// The old head's report says nothing about the new one.
		f.must(f.launchHead())
		f.requirePhase(Starting)
	})
}

func TestADamagedLedgerIsNamedAndReplacesNoAutoscaler(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.must(f.launchHead())
		key := "status/" + f.Docs.Name + "/ledger.json"
		_, err := f.Docs.Store.Put(f.Context(), key, []byte("{"), store.Overwrite)
		f.must(err)
		status, err := f.Status(f.Context())
		f.must(err)
		if len(status.Problems) != 1 || !strings.Contains(status.Problems[0], key) {
			f.Fatalf("the problems are %q", status.Problems)
		}
		if upgrading, launching := f.upgrade(), f.launchHead(); !errors.Is(upgrading, store.ErrDamaged) || !errors.Is(launching, store.ErrDamaged) {
			f.Fatalf("an upgrade gave %v, and a new head %v", upgrading, launching)
		}
		f.must(f.Destroy(f.Context()))
		f.requireVMs(0)
	})
}

func TestARefusedHeadLeavesTheOldOneRunning(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.launchWorker()
		f.report(fleet.Report{})
		f.fake.Inject(cloudtest.Faults{BeforeLaunch: func(context.Context) error { return cloud.Refuse(cloud.BadRequest, "no") }})
		if err := f.launchHead(); err == nil {
			f.Fatal("the launch succeeded")
		}
		f.requireVMs(2)
		f.requirePhase(Ready)
	})
}

func TestAShortfallSaysHowManyJoinedAndWhy(t *testing.T) {
	withFixture(t, func(f *fixture) {
		write(f, f.Docs.Log("vm-x"), fleet.NodeLog{Cause: "no disk", Tail: "first\n\nlast\n"})
		f.report(fleet.Report{
			Nodes:  []fleet.NodeReport{{ID: f.launchWorker(), Group: "a", State: fleet.NodeReady}},
			Groups: []fleet.GroupReport{{Name: "a", UID: "u", Backoff: &fleet.Backoff{Rounds: maxFailedRounds, Cause: "vm-x failed", VM: "vm-x"}}},
		})
		shortfall, _ := errors.AsType[*Shortfall](f.AwaitGroup(f.Context(), f.group))
		if shortfall == nil || shortfall.Joined != 1 || shortfall.Cause != "vm-x failed: no disk.\n\nThe log of vm-x ends:\n  first\n  last" {
			f.Fatalf("got %+v", shortfall)
		}

		// Failures from before an edit do not end the wait for it.
		f.group.Generation++
		ctx, cancel := context.WithTimeout(f.Context(), 10*time.Second)
		defer cancel()
		if err := f.AwaitGroup(ctx, f.group); err == nil || !strings.Contains(err.Error(), "timed out") {
			f.Fatalf("got %v", err)
		}
	})
}

func TestDeletingAGroupWaitsForALiveAutoscalerOnly(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.launchWorker()
		deleted := make(chan error)
		go func() { deleted <- f.DeleteGroup(f.Context(), f.group) }()
		for range 12 {
			f.report(fleet.Report{})
			time.Sleep(fleet.ReportInterval)
		}
		f.requireVMs(2)
		f.must(<-deleted)
		f.requireVMs(1)
		// The silent autoscaler may yet wake and launch, so the tombstone stays for as long as its head does.
		if spec, _, err := f.Docs.Group("a").Read(f.Context()); !spec.Deleting {
			f.Fatalf("the spec is %+v (%v)", spec, err)
		}
		f.report(fleet.Report{HeadListed: true})
		f.must(f.terminateMatching(f.Context(), cloud.VM.IsHead))
		f.must(f.DeleteGroup(f.Context(), f.group))
		if _, _, err := f.Docs.Group("a").Read(f.Context()); !errors.Is(err, store.ErrNotFound) {
			f.Fatalf("reading the spec gave %v", err)
		}
	})
}

func TestAHeadWhoseClockIsBehindDoesNotCountAsFrozen(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.fake.Remote = true
		time.Sleep(time.Hour)
		lateReport := func() {
			report := fleet.Report{ClusterID: f.Owner.Cluster.ID, Epoch: 1, At: time.Now().Add(-time.Hour)}
			_, err := f.Docs.Report().Write(f.Context(), report, store.Overwrite)
			f.must(err)
		}
		lateReport()
		time.AfterFunc(fleet.ReportInterval, lateReport)
		f.requirePhase(Degraded)
		f.requirePhase(Dead)
	})
}

func TestDestroyFindsVMsThatAreNotListedYet(t *testing.T) {
	withFixture(t, func(f *fixture) {
		time.Sleep(time.Minute)
		f.fake.Inject(cloudtest.Faults{ListingDelay: time.Minute})
		ledger := fleet.Ledger{Lease: fleet.Lease{Epoch: 1}, Launches: []fleet.Launch{
			{Token: "unanswered", Group: "a", Count: 2},
			{Token: "answered", AnsweredAt: time.Now(), Unlisted: []string{f.launchWorker()}},
		}}
		_, err := f.fake.Launch(f.Context(), cloud.RequestFor(f.Owner, ledger.Lease, ledger.Launches[0]))
		f.must(err)
		write(f, f.Docs.Ledger(), ledger)
		f.must(f.Destroy(f.Context()))
		f.requireVMs(0)
	})
}

func TestDestroyLeavesALaterClusterOfTheSameName(t *testing.T) {
	withFixture(t, func(f *fixture) {
		earlier := f.Cluster
		earlier.Owner.Cluster.ID = fleet.NewID()
		f.must(earlier.Destroy(f.Context()))
		f.requireVMs(1)
		f.requirePhase(Starting)
	})
}

func TestDestroyKeepsTheDocumentsOfAClusterThatAnApplyRestored(t *testing.T) {
	withFixture(t, func(f *fixture) {
		// The spec is not marked as deleting, as when an apply has written it while the VMs were being terminated.
		if err := f.removeVMsAndDocuments(f.Context(), true); err == nil || !strings.Contains(err.Error(), "applied the cluster again") {
			f.Fatalf("it ended with %v", err)
		}
		_, _, err := f.Docs.Group("a").Read(f.Context())
		f.must(err)
	})
}

func TestAHeadIsLaunchedInTheNextZoneAndIsNotDeadWhileUnlisted(t *testing.T) {
	withFixture(t, func(f *fixture) {
		time.Sleep(time.Hour)
		f.fake.Inject(cloudtest.Faults{ListingDelay: 2 * headStartTimeout, NoCapacity: []fleet.Placement{{Zone: fleet.Zone{Name: "a"}, Market: fleet.OnDemand}}})
		f.must(f.launchHead())
		if vms, _ := f.fake.VMs(); len(vms) != 1 || vms[0].Zone != "b" {
			f.Fatalf("the VMs are %+v", vms)
		}
		f.requirePhase(Starting)
		f.must(f.Destroy(f.Context()))
		f.requireVMs(0)
	})
}

func TestDestroyFindsAHeadWhoseLaunchWasNeverAnswered(t *testing.T) {
	withFixture(t, func(f *fixture) {
		time.Sleep(time.Hour)
		f.fake.Inject(cloudtest.Faults{ListingDelay: time.Minute, AfterLaunch: func(context.Context) error { return errors.New("timeout") }})
		if err := f.launchHead(); err == nil {
			f.Fatal("the launch succeeded")
		}
		f.requireVMs(2)
		f.fake.Inject(cloudtest.Faults{ListingDelay: time.Minute})
		f.must(f.Destroy(f.Context()))
		f.requireVMs(0)
	})
}

func TestAFrozenHeadIsDeadOnceItsWorkersAreTerminated(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.fake.Remote = true
		worker := f.launchWorker()
		f.report(fleet.Report{})
		time.Sleep(frozenHeadTimeout + time.Second)
		f.requirePhase(Degraded)
		f.must(f.fake.Terminate(f.Context(), []string{worker}))
		f.requirePhase(Dead)
	})
}

func TestAHeadGetsLongerForItsSetUpAfterAReboot(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.fake.Remote = true
		f.report(fleet.Report{})
		write(f, f.Docs.Log(f.headVM()), fleet.NodeLog{Restart: &fleet.RayRestart{Count: 1}})
		time.Sleep(frozenHeadTimeout + time.Second)
		f.requirePhase(Dead)
		write(f, f.Docs.Log(f.headVM()), fleet.NodeLog{Restart: &fleet.RayRestart{Count: 1, Rebooted: true}})
		f.requirePhase(Degraded)
		time.Sleep(longestHeadBoot)
		f.requirePhase(Dead)
	})
}

func TestDestroyTerminatesEveryVMDespiteAnUnresolvedLaunch(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.launchWorker()
		write(f, f.Docs.Ledger(), fleet.Ledger{Launches: []fleet.Launch{{Token: "unanswered", Group: "a", Count: 1}}})
		f.fake.Inject(cloudtest.Faults{BeforeLaunch: func(context.Context) error { return errors.New("timeout") }})
		if err := f.Destroy(f.Context()); err == nil {
			f.Fatal("destroy succeeded")
		}
		f.requireVMs(0)
		f.requirePhase(Deleting)
	})
}

func (f *fixture) wake() bool {
	launched, err := f.Wake(f.Context(), func(head Head) error {
		return f.LaunchHead(f.Context(), head, fleet.ClusterSpec{Zones: []fleet.Zone{{Name: "a"}}}, "")
	})
	if err != nil {
		f.Error(err)
	}
	return launched
}

func TestAJobThatArrivesAsTheHeadStopsGetsOneNewHead(t *testing.T) {
	withFixture(t, func(f *fixture) {
		ledger := fleet.Ledger{CleanUp: &fleet.CleanUp{Policy: fleet.DeleteCluster}, Stopping: &fleet.Stopping{Epoch: 1, Final: true}}
		write(f, f.Docs.Ledger(), ledger)
		if f.requirePhase(Sleeping); f.wake() {
			f.Fatal("a cluster with no work was woken")
		}

		ledger.Stopping.Final = false
		write(f, f.Docs.Ledger(), ledger)
		write(f, f.Docs.Job("j"), fleet.JobSpec{
			Identity: fleet.Identity{ClusterID: f.Owner.Cluster.ID, Name: "j"}, RunID: "run", Run: fleet.JobRun{Entrypoint: "true"},
		})
		launches := make(chan bool)
		for range 2 {
			go func() { launches <- f.wake() }()
		}
		time.Sleep(10 * time.Second)
		ledger.Stopping.Final = true
		write(f, f.Docs.Ledger(), ledger)
		if first, second := <-launches, <-launches; first == second {
			f.Fatalf("whether each caller launched: %t and %t", first, second)
		}
		if vms, made := f.fake.VMs(); len(vms) != 1 || made != 2 {
			f.Fatalf("%d heads were made, and these are left: %+v", made, vms)
		}
	})
}

func TestAFrozenHeadOfASuspendedClusterIsRemoved(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.fake.Remote = true
		f.report(fleet.Report{})
		write(f, f.Docs.Spec(), fleet.ClusterSpec{
			Identity: fleet.Identity{ClusterID: f.Owner.Cluster.ID, Name: f.Docs.Name}, Suspension: fleet.Suspension{On: true},
		})
		time.Sleep(frozenHeadTimeout + time.Second)
		if head, err := f.Head(f.Context()); !head.HasLeftoverVMs || f.wake() {
			f.Fatalf("the head is %+v (%v), or was launched again", head, err)
		}
		f.requireVMs(0)
	})
}
