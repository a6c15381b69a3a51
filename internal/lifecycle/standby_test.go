package lifecycle

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// haFixture is a cluster with high availability, whose test stands in for the autoscaler and the heads' agents.
type haFixture struct {
	*fixture
	spec fleet.ClusterSpec
}

func withHAFixture(t *testing.T, test func(*haFixture)) {
	withFixture(t, func(f *fixture) {
		ha := &haFixture{fixture: f, spec: fleet.ClusterSpec{
			Identity: fleet.Identity{ClusterID: f.Owner.Cluster.ID, Name: f.Docs.Name}, Zones: []fleet.Zone{{Name: "a"}}, HighAvailability: &fleet.HighAvailability{},
		}}
		write(f, f.Docs.Spec(), ha.spec)
		f.must(f.LaunchHead(f.Context(), ha.head(), ha.spec, ""))
		test(ha)
	})
}

func (f *haFixture) head() Head {
	head, err := f.Head(f.Context())
	f.must(err)
	return head
}

func (f *haFixture) editRecord(edit func(*fleet.HeadRecord)) fleet.HeadRecord {
	record, err := f.Docs.Head().Update(f.Context(), func(record *fleet.HeadRecord) error { edit(record); return nil })
	f.must(err)
	return record
}

func (f *haFixture) reportStandby(standby fleet.StandbyReport) {
	record, _, err := f.Docs.Head().Read(f.Context())
	f.must(err)
	write(f.fixture, f.Docs.Report(), fleet.Report{
		ClusterID: record.ClusterID, Epoch: record.Epoch, Term: record.Term, At: time.Now(), HeadListed: true,
		Endpoints: fleet.Endpoints{Ray: record.VM() + ":6379"}, Standby: &standby,
	})
}

// launchStandby returns the launch of a standby that is in sync.
func (f *haFixture) launchStandby() fleet.Launch {
	template, err := f.spec.HeadTemplate()
	f.must(err)
	launch := fleet.Launch{Token: fleet.NewID(), Group: fleet.HeadGroup, Count: 1, At: time.Now(), AnsweredAt: time.Now(), Order: fleet.Order{Template: template}}
	launch.Unlisted, err = f.fake.Launch(f.Context(), cloud.RequestFor(f.Owner, fleet.Lease{Epoch: 2}, launch))
	f.must(err)
	f.editRecord(func(record *fleet.HeadRecord) { record.Standby = &fleet.Standby{VM: launch.Unlisted[0], InSync: true} })
	f.reportStandby(fleet.StandbyReport{State: fleet.StandbyInSync, VM: launch.Unlisted[0]})
	return launch
}

func (f *haFixture) takeOver(launch fleet.Launch) {
	f.editRecord(func(record *fleet.HeadRecord) {
		record.Takeover = &fleet.Takeover{From: record.VM()}
		record.Launch, record.Term, record.Standby = launch, record.Term+1, nil
	})
}

func (f *haFixture) killHead() { f.must(f.fake.Terminate(f.Context(), []string{f.headVM()})) }

func (f *haFixture) requireRepair(want RepairReason) {
	f.Helper()
	if state, err := f.Refresh(f.Context(), ""); err != nil || state.Repair != want {
		f.Fatalf("the repair is %q (%v), want %q", state.Repair, err, want)
	}
}

func (f *haFixture) status() Status {
	status, err := f.Status(f.Context())
	f.must(err)
	return status
}

func TestNoHeadIsRepairedWhileItsStandbyLives(t *testing.T) {
	withHAFixture(t, func(f *haFixture) {
		launch := f.launchStandby()
		standby := launch.Unlisted[0]
		if status := f.status(); status.Standby.State != fleet.StandbyInSync || status.Standby.ID != standby || len(status.Nodes) > 0 {
			f.Fatalf("the status is %+v, with %+v", status, status.Standby)
		}
		for _, step := range []func(){f.killHead, func() { f.takeOver(launch) }} {
			step()
			f.requireRepair("")
			launched, err := f.Wake(f.Context(), func(Head) error { return nil })
			if status := f.status(); launched || err != nil || status.Phase != Degraded || status.HeadID != standby || status.HeadAddress != "" {
				f.Fatalf("launched = %v (%v), and the status is %+v", launched, err, status)
			}
		}
		f.reportStandby(fleet.StandbyReport{State: fleet.StandbyLaunching})
		if status := f.status(); status.Phase != Ready || status.HeadAddress != standby+":6379" {
			f.Fatalf("the status is %+v", status)
		}
		f.killHead()
		f.requireRepair(repairHead)
	})
}

func TestNoHeadIsRepairedWhileItsStandbyIsTooNewToBeListed(t *testing.T) {
	for name, tookOver := range map[string]bool{"before the takeover": false, "after the takeover": true} {
		t.Run(name, func(t *testing.T) {
			withHAFixture(t, func(f *haFixture) {
				f.killHead()
				f.fake.Inject(cloudtest.Faults{ListingDelay: time.Minute})
				launch := f.launchStandby()
				f.editRecord(func(record *fleet.HeadRecord) { record.Standby.LaunchToken = launch.Token })
				write(f.fixture, f.Docs.Ledger(), fleet.Ledger{ClusterID: f.Owner.Cluster.ID, Launches: []fleet.Launch{launch}})
				if tookOver {
					f.takeOver(launch)
				}
				f.requireRepair("")
			})
		})
	}
}

func TestAStandbyThatCannotTakeOverDoesNotPreventARepair(t *testing.T) {
	for name, disable := range map[string]func(f *haFixture, standby string){
		"retired": func(f *haFixture, standby string) {
			f.editRecord(func(record *fleet.HeadRecord) { record.Retire(standby) })
		},
		"frozen": func(*haFixture, string) { time.Sleep(frozenHeadTimeout + time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			withHAFixture(t, func(f *haFixture) {
				standby := f.launchStandby().Unlisted[0]
				f.killHead()
				disable(f, standby)
				f.requireRepair(repairHead)
				f.must(f.LaunchHead(f.Context(), f.head(), f.spec, ""))
				f.requireVMs(1)
			})
		})
	}
}

func TestARepairYieldsToATakeover(t *testing.T) {
	withHAFixture(t, func(f *haFixture) {
		f.fake.Inject(cloudtest.Faults{ListingDelay: time.Minute})
		launch := f.launchStandby()
		f.killHead()
		dead := f.head()
		f.takeOver(launch)
		if err := f.LaunchHead(f.Context(), dead, f.spec, ""); !dead.Missing || !errors.Is(err, store.ErrConflict) {
			f.Fatalf("the repair of %+v gave %v", dead, err)
		}
	})
}

func TestDestroyTerminatesAStandbyThatIsNotListedYet(t *testing.T) {
	withHAFixture(t, func(f *haFixture) {
		time.Sleep(time.Hour)
		f.fake.Inject(cloudtest.Faults{ListingDelay: time.Minute})
		launch := f.launchStandby()
		launch.AnsweredAt, launch.Unlisted = time.Time{}, nil
		write(f.fixture, f.Docs.Ledger(), fleet.Ledger{Lease: fleet.Lease{Epoch: 2}, Launches: []fleet.Launch{launch}})
		f.must(f.Destroy(f.Context()))
		f.requireVMs(0)
	})
}

func TestApplyWaitsForTheHandoverAndTheNextStandby(t *testing.T) {
	withHAFixture(t, func(f *haFixture) {
		f.launchStandby()
		f.spec.Head = &fleet.Machine{InstanceType: "large"}
		edited := f.launchStandby()
		time.AfterFunc(time.Minute, func() { f.takeOver(edited) })
		time.AfterFunc(2*time.Minute, func() { f.launchStandby() })
		started := time.Now()
		f.must(f.AwaitStandby(f.Context(), f.spec))
		if waited := time.Since(started); waited < 2*time.Minute {
			f.Fatalf("the wait ended after %s", waited)
		}
	})
}

func TestApplySaysWhyThereIsNoStandby(t *testing.T) {
	withHAFixture(t, func(f *haFixture) {
		write(f.fixture, f.Docs.Log("vm-9"), fleet.NodeLog{Cause: "a set-up command failed", Tail: "no such package"})
		failure := &fleet.Backoff{Rounds: 1, Cause: "the standby head has stopped", VM: "vm-9"}
		f.reportStandby(fleet.StandbyReport{State: fleet.StandbyMissing, Backoff: failure})
		if problems := f.status().Problems; len(problems) != 1 || !strings.Contains(problems[0], "a set-up command failed") {
			f.Fatalf("the problems are %q", problems)
		}
		brief, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		if err := f.AwaitStandby(brief, f.spec); err == nil || !strings.Contains(err.Error(), "raise the cluster's timeouts") {
			f.Fatalf("the wait ended with %v", err)
		}
		failure.Rounds = maxFailedRounds
		f.reportStandby(fleet.StandbyReport{State: fleet.StandbyMissing, Backoff: failure})
		if err := f.AwaitStandby(f.Context(), f.spec); err == nil || !strings.Contains(err.Error(), "no such package") {
			f.Fatalf("the wait ended with %v", err)
		}
	})
}

func TestAHeadThatAnInterruptedChangeOfRayLeftNeedsRepair(t *testing.T) {
	withHAFixture(t, func(f *haFixture) {
		f.editSpec(func(spec *fleet.ClusterSpec) { spec.Ray = fleet.RayVersion{Version: "2.53.0"} })
		f.requireRepair("")
		launched := fleet.RayVersion{Version: "2.54.0", Required: true}
		f.must(f.LaunchHead(f.Context(), f.head(), fleet.ClusterSpec{Identity: f.spec.Identity, Zones: f.spec.Zones, Ray: launched}, ""))
		f.requireRepair(repairRay)
		for wanted, replaced := range map[fleet.RayVersion]bool{{}: true, {Version: "2.53.0", Required: true}: true, launched: false} {
			if got, err := f.changesRay(f.Context(), PriorCluster{NeedsRepair: true}, wanted); err != nil || got != replaced {
				f.Errorf("for %+v, whether the head is replaced is %t: %v", wanted, got, err)
			}
		}
	})
}

func TestGarbageCollectionTerminatesBothHeads(t *testing.T) {
	withGarbageFixture(t, func(f *fixture) {
		standby := fleet.Launch{Token: fleet.NewID(), Group: fleet.HeadGroup, Count: 1}
		_, err := f.fake.Launch(f.Context(), cloud.RequestFor(f.Owner, fleet.Lease{Epoch: 1}, standby))
		f.must(err)
		f.editSpec(func(spec *fleet.ClusterSpec) { spec.Creating, spec.HighAvailability = 1, &fleet.HighAvailability{} })
		garbage, _, err := f.findGarbage()
		f.must(err)
		f.must(garbage[0].Remove(f.Context()))
		if vms, err := f.VMs(f.Context()); err != nil || len(vms) > 0 {
			f.Errorf("%v are left: %v", vms, err)
		}
	})
}
