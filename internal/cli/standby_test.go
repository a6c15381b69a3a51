package cli

import (
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

func TestTheCommandsShowTheStandby(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.report()
		f.run("status", "--json", "demo").exits(0).says(`"standby": null`)
		f.run("logs", "--node", "standby", "demo").exits(1).says("has no standby head")

		f.spec.HighAvailability = &fleet.HighAvailability{}
		put(f, f.Docs.Spec(), f.spec)
		launch := fleet.Launch{Token: "s", Group: fleet.HeadGroup, Count: 1, Order: fleet.Order{Placement: fleet.Placement{Zone: fleet.Zone{Name: "b"}}}}
		ids, err := f.fake.Launch(f.Context(), cloud.RequestFor(f.Owner, fleet.Lease{Epoch: 1}, launch))
		f.must(err)
		vm := ids[0]
		check := func(standby fleet.StandbyReport, code int, parts ...string) {
			f.Helper()
			f.report(func(report *fleet.Report) { report.Standby = &standby })
			f.run("status", "--check", "demo").exits(code).says(parts...)
		}
		check(fleet.StandbyReport{State: fleet.StandbyBooting, VM: vm}, exitWaiting, vm+" in b is booting", "has no standby head that is in sync")
		put(f, f.Docs.Log(vm), fleet.NodeLog{Tail: "installing Valkey\n"})
		f.run("logs", "--node", "standby", "demo").exits(0).prints("installing Valkey\n")
		f.run("drain", "demo", vm).exits(1).says("only workers can be drained")

		// The head record is newer than the report.
		inSync := fleet.StandbyReport{State: fleet.StandbyInSync, VM: vm}
		check(inSync, exitWaiting, vm+" in b is not in sync")
		_, err = f.Docs.Head().Update(f.Context(), func(record *fleet.HeadRecord) error {
			record.Standby = &fleet.Standby{VM: vm, InSync: true}
			return nil
		})
		f.must(err)
		check(inSync, 0, "Standby head: "+vm+" in b is in sync")

		// A handover raises no alert, and does not end that of a failover.
		record := func(kind fleet.EventKind) {
			_, err = f.Docs.Head().Update(f.Context(), func(record *fleet.HeadRecord) error {
				record.AddEvents(fleet.Event{At: time.Now(), Kind: kind, Reason: "vm-0 stopped answering"})
				return nil
			})
			f.must(err)
		}
		record(fleet.EventHandedOver)
		check(inSync, 0)
		record(fleet.EventTookOver)
		time.Sleep(lifecycle.FailoverAlert - time.Second)
		record(fleet.EventHandedOver)
		check(inSync, exitWaiting, "has had a failover in the last 15 minutes")
		time.Sleep(time.Second)
		check(inSync, 0, "Last failover at 2000-01-01T00:00:00Z: vm-0 stopped answering")

		f.must(f.fake.Terminate(f.Context(), ids))
		check(inSync, exitWaiting, vm+" is gone")
		check(fleet.StandbyReport{State: fleet.StandbyMissing, Backoff: &fleet.Backoff{Cause: "over quota"}}, exitUnhealthy, "the last try failed: over quota")
		check(fleet.StandbyReport{State: fleet.StandbyNotNeeded}, 0, "about to be terminated")
	})
}
