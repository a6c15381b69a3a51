package autoscale

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/status"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// startWithWorker returns the ID of a worker that has joined, and the function that stops the autoscaler.
func (r *rig) startWithWorker() (worker string, stop func() error) {
	r.setMinimum("a", 1)
	stop = r.start()
	r.after(5*time.Second, 1, 1)
	vms, _ := r.cloud.VMs()
	return vms[0].ID, stop
}

// storedEvents returns the stored events of one kind.
func (r *rig) storedEvents(kind fleet.EventKind) []fleet.Event {
	log, err := r.docs.Events().Read(r.Context())
	if err != nil {
		r.Fatal(err)
	}
	return slices.DeleteFunc(log.Events, func(event fleet.Event) bool { return event.Kind != kind })
}

func TestANodesEventsAreCopiedOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		worker, stop := r.startWithWorker()
		booted := fleet.Event{At: time.Now().UTC(), Kind: fleet.EventBooted, Group: "a", Node: "another-vm", Reason: "it took 3s"}
		forged := fleet.Event{At: booted.At, Kind: fleet.EventStalled, Group: "a"}
		write(r, r.docs.Log(worker), fleet.NodeLog{Events: []fleet.Event{booted, forged}})
		r.after(10*time.Second, 1, 1)

		// Neither a change of the log's output nor a new autoscaler copies it again.
		write(r, r.docs.Log(worker), fleet.NodeLog{Events: []fleet.Event{booted}, Tail: "more"})
		r.after(10*time.Second, 1, 1)
		if err := stop(); err != nil {
			r.Fatal(err)
		}
		r.start()
		r.after(10*time.Second, 1, 1)
		copied := r.storedEvents(fleet.EventBooted)
		if len(copied) != 1 || copied[0].Node != worker || !copied[0].At.Equal(booted.At) || copied[0].Reason != booted.Reason {
			r.Errorf("the stored events are %+v", copied)
		}
		if stalls := r.storedEvents(fleet.EventStalled); len(stalls) > 0 {
			r.Errorf("a node recorded an event of the autoscaler's: %+v", stalls)
		}
	})
}

func TestADeadProcessIsAWarningForAnHour(t *testing.T) {
	withRig(t, func(r *rig) {
		r.cloud.Remote = true
		r.startWithWorker()
		died := fleet.Event{At: time.Now().UTC(), Kind: fleet.EventProcessDied, Group: fleet.HeadGroup, Reason: "the dashboard died"}
		again := died
		again.At = died.At.Add(time.Second)
		write(r, r.docs.Log(r.head.ID), fleet.NodeLog{Events: []fleet.Event{died, again}})
		write(r, r.docs.Log("terminated-vm"), fleet.NodeLog{Events: []fleet.Event{{At: died.At, Kind: fleet.EventProcessDied, Group: "a"}}})
		r.after(remoteIntervals.idleLogs+fleet.ReportInterval, 1, 1)
		if report := r.report(); len(report.Warnings) != 1 || !strings.HasSuffix(report.Warnings[0], died.Reason) || len(report.Problems) > 0 {
			r.Fatalf("the warnings are %q, and the problems %q", report.Warnings, report.Problems)
		}
		if later := status.ProcessWarnings(r.storedEvents(fleet.EventProcessDied), r.head.ID, nil, time.Now().Add(time.Hour)); len(later) > 0 {
			r.Errorf("after an hour the warnings are %q", later)
		}
	})
}

func TestANewHeadStoresTheLastEventsOfTheOldOne(t *testing.T) {
	withRig(t, func(r *rig) {
		death := fleet.Event{At: time.Now().UTC(), Kind: fleet.EventHeadDied, Group: fleet.HeadGroup, Node: "old-head", Reason: "the raylet died"}
		write(r, r.docs.Head(), fleet.HeadRecord{ClusterID: r.head.Tags.Cluster.ID, Epoch: 1, EarlierEvents: []fleet.Event{death}})
		// The log of a head that was replaced on purpose also says that it died.
		write(r, r.docs.Log("replaced-head"), fleet.NodeLog{Events: []fleet.Event{death}})
		r.startWithWorker()
		if deaths := r.storedEvents(fleet.EventHeadDied); len(deaths) != 1 || deaths[0].Node != "old-head" || deaths[0].Number != 1 {
			r.Errorf("the stored deaths are %+v", deaths)
		}
	})
}

func TestTheFirstVersionOfEachPackageIsStored(t *testing.T) {
	withRig(t, func(r *rig) {
		python := func(packages map[string]fleet.Package) fleet.Python {
			return fleet.Python{Version: "3.12", Ray: "2.54.0", Packages: packages}
		}
		write(r, r.docs.Log(r.head.ID), fleet.NodeLog{Python: python(map[string]fleet.Package{"click": {Version: "8.1"}})})
		worker, _ := r.startWithWorker()

		r.writesFail.Store(true)
		write(r, r.docs.Log(worker), fleet.NodeLog{Python: python(map[string]fleet.Package{"click": {Version: "8.2"}, "pandas": {Version: "2.3"}})})
		r.after(5*time.Second, 1, 1)
		r.writesFail.Store(false)
		r.after(storeRetry+time.Second, 1, 1)
		want := python(map[string]fleet.Package{"click": {Version: "8.1"}, "pandas": {Version: "2.3"}})
		if stored, _, err := r.docs.Python().Read(r.Context()); !stored.Equal(want) {
			r.Errorf("the cluster's environment is %+v (%v)", stored, err)
		}
	})
}
