package decide

import (
	"slices"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/standby"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// newHAFixture starts with a listed head in zone x, of three zones, that has high availability and no standby yet.
func newHAFixture(t *testing.T, groups ...string) *fixture {
	s := newFixture(t, groups...)
	s.editCluster(func(spec *fleet.ClusterSpec) {
		spec.HighAvailability, spec.Zones = &fleet.HighAvailability{}, []fleet.Zone{{Name: "x"}, {Name: "y"}, {Name: "z"}}
		spec.HeadInstanceTypeInfo.Prices = map[fleet.Market]float64{fleet.OnDemand: 0.25}
	})
	template, err := s.Specs.Cluster.HeadTemplate()
	if err != nil {
		t.Fatal(err)
	}
	s.Ledger.Lease.HighAvailability, s.Program = true, standby.Program{Digest: "v1", Architecture: "amd64"}
	s.HeadRecord = fleet.HeadRecord{Epoch: 1, Launch: fleet.Launch{
		Token: "first", Unlisted: []string{"head"}, Order: fleet.Order{Template: template, Placement: fleet.Placement{Zone: fleet.Zone{Name: "x"}}},
	}}
	s.listHead("head", "first", "x")
	return s
}

func (s *fixture) editCluster(change func(*fleet.ClusterSpec)) {
	spec := *s.Specs.Cluster
	change(&spec)
	spec.Generation++
	s.Specs.Cluster = &spec
}

func (s *fixture) listHead(id, token, zone string) {
	s.Listing.VMs = append(s.Listing.VMs, cloud.VM{ID: id, Tags: cloud.Tags{Group: fleet.HeadGroup, Epoch: 1, LaunchToken: token}, Zone: zone, Market: fleet.OnDemand})
}

// standbyBoots has the cloud answer the open launch of a head, which must be for the zone, and list its VM.
func (s *fixture) standbyBoots(id, zone string) fleet.Launch {
	s.Helper()
	launch := s.last.Actions.Launches[0]
	if launch.Placement.Zone.Name != zone || !launch.Template.HighAvailability {
		s.Fatalf("the launch is %+v, want a standby in %s", launch, zone)
	}
	s.answer(nil, id)
	s.listHead(id, launch.Token, zone)
	return launch
}

func (s *fixture) inSync(id string) { s.HeadRecord.Standby = &fleet.Standby{VM: id, InSync: true} }

// withStandby brings s1 into sync, and returns its launch.
func (s *fixture) withStandby() fleet.Launch {
	s.Helper()
	s.expect(0, "launch 1 head")
	launch := s.standbyBoots("s1", "y")
	s.inSync("s1")
	s.expect(time.Second, "")
	s.expectStandby(fleet.StandbyInSync)
	return launch
}

// takeOver makes the VM of a launch the active head, with a new autoscaler.
func (s *fixture) takeOver(id string, launch fleet.Launch) {
	launch.Unlisted = []string{id}
	s.HeadRecord = fleet.HeadRecord{Epoch: 1, Term: s.HeadRecord.Term + 1, Launch: launch, Takeover: &fleet.Takeover{From: s.HeadVM}}
	lease := fleet.Lease{Epoch: 1, Term: s.HeadRecord.Term, Holder: id, HeadAddress: id + ":6379", HighAvailability: true}
	s.HeadVM, s.Ledger, s.State, s.Answers = id, Inherit(s.Ledger, lease, s.Now, time.Minute), TickState{}, Answers{}
}

func (s *fixture) expectStandby(want fleet.StandbyState) {
	s.Helper()
	if got := s.last.Report.Standby; got == nil || got.State != want {
		s.Fatalf("the standby is %+v, want %s", got, want)
	}
}

func (s *fixture) expectHeadRemoval(vm string, want fleet.RemovalKind) {
	s.Helper()
	if got := s.Ledger.OtherHeads.Removals[vm].Kind; got != want {
		s.Fatalf("%s is removed as %q, want %q", vm, got, want)
	}
}

func TestOneStandbyIsKeptInAnotherZone(t *testing.T) {
	s := newHAFixture(t, "a")
	s.editCluster(func(spec *fleet.ClusterSpec) { spec.MaxWorkers, spec.MaxHourlyCost = new(1), new(0.1) })
	s.expect(0, "launch 1 head")
	s.expectStandby(fleet.StandbyLaunching)
	token := s.last.Actions.Launches[0].Token

	// The same launch is repeated until the cloud answers, and it takes no worker's place under the limits.
	s.pending(1)
	s.expect(time.Second, "launch 1 a, launch 1 head")
	if again := s.last.Actions.Launches[1]; again.Token != token || again.Agent != "v1" {
		t.Fatalf("the launch %s became %+v", token, again)
	}
	s.launched("a1")
	s.expect(time.Second, "launch 1 head")
	s.pending(0)
	s.busy("a1")
	s.standbyBoots("s1", "y")
	s.expect(time.Second, "")
	s.expectStandby(fleet.StandbyBooting)

	// A worker's boot_timeout does not apply to it.
	s.expect(20*time.Minute, "")
	s.inSync("s1")
	s.expect(time.Second, "")
	s.expectStandby(fleet.StandbyInSync)
	if events := s.last.Events; len(events) != 1 || events[0].Kind != fleet.EventStandbyInSync || events[0].Node != "s1" {
		t.Fatalf("the events are %+v", events)
	}
	report := s.last.Report
	heads := report.Load.Groups[slices.IndexFunc(report.Load.Groups, func(load fleet.GroupLoad) bool { return load.Name == fleet.HeadGroup })]
	if len(report.Nodes) != 1 || len(report.Problems) > 0 || heads.Nodes != 2 || heads.HourlyCost != 0.5 || len(s.Ledger.Launches) > 0 {
		t.Fatalf("the report is %+v, the heads' load %+v, and the launches %+v", report, heads, s.Ledger.Launches)
	}
}

func TestARefusedStandbyBacksOffAndTriesTheHeadsZoneLast(t *testing.T) {
	s := newHAFixture(t)
	s.expect(0, "launch 1 head")
	for round, zone := range []string{"y", "z", "x", "y"} {
		if got := s.last.Actions.Launches[0].Placement.Zone.Name; got != zone {
			t.Fatalf("try %d is in %s, want %s", round+1, got, zone)
		}
		s.answer(&cloud.Refusal{Kind: cloud.NoCapacity, Cause: cloud.ErrAPIDisabled})
		s.expect(time.Second, "")
		s.expect(firstGroupBackoff<<round-time.Millisecond, "")
		s.expect(time.Millisecond, "launch 1 head")
	}
	s.answer(&cloud.Refusal{Kind: cloud.Forbidden, Cause: cloud.ErrAPIDisabled})
	s.expect(time.Second, "")
	if backoff := s.last.Report.Standby.Backoff; backoff == nil || !backoff.Permanent {
		t.Fatalf("the back-off is %+v", backoff)
	}
	s.editCluster(func(*fleet.ClusterSpec) {})
	s.expect(0, "launch 1 head")
}

func TestALostStandbyIsReplacedAtOnce(t *testing.T) {
	s := newHAFixture(t)
	s.withStandby()
	s.gone("s1")
	s.expect(time.Second, "launch 1 head")
	s.standbyBoots("s2", "y")
	s.inSync("s2")
	s.expect(time.Second, "")

	s.vm("s2").Stopped = true
	s.expect(time.Second, "launch 1 head, retire s2")
	if !slices.Equal(s.Ledger.KeptLogs, []string{"s1", "s2"}) {
		t.Fatalf("the logs of %v are kept", s.Ledger.KeptLogs)
	}
}

func TestAStandbyThatFailsToBootBacksOff(t *testing.T) {
	s := newHAFixture(t)
	s.expect(0, "launch 1 head")
	s.standbyBoots("s1", "y")
	s.vm("s1").Stopped = true
	s.expect(time.Second, "retire s1")
	if backoff := s.last.Report.Standby.Backoff; backoff == nil || backoff.VM != "s1" {
		t.Fatalf("the back-off is %+v", backoff)
	}
	s.gone("s1")
	s.expect(firstGroupBackoff, "launch 1 head")

	// The next one runs and never gets in sync. It has twice the time of the first.
	s.standbyBoots("s2", "z")
	s.expect(time.Second, "")
	s.expect(time.Hour, "")
	s.expect(time.Second, "retire s2")
	s.expectHeadRemoval("s2", standby.OutOfSync)
}

func TestAStandbyMayLagForAWhile(t *testing.T) {
	s := newHAFixture(t)
	s.withStandby()
	for range 2 {
		s.HeadRecord.Standby = &fleet.Standby{VM: "s1"}
		s.expect(time.Second, "")
		s.expect(2*time.Minute, "")
		s.expectStandby(fleet.StandbySyncing)
		s.inSync("s1")
		s.expect(time.Second, "")
	}
	s.HeadRecord.Standby = nil
	s.expect(time.Second, "")

	// A record that could not be read again proves nothing.
	s.recordIsStale = true
	s.expect(time.Hour, "")
	s.recordIsStale = false
	s.expect(time.Second, "launch 1 head, retire s1")
}

func TestAfterATakeoverTheFormerHeadIsRemovedAndLaunchesGoOn(t *testing.T) {
	s := newHAFixture(t, "a")
	launch := s.withStandby()
	s.pending(1)
	s.expect(time.Second, "launch 1 a")
	recorded := cloud.RequestFor(cloud.Owner{}, s.Ledger.Lease, s.last.Actions.Launches[0])

	s.takeOver("s1", launch)
	s.expect(time.Second, "launch 1 a, launch 1 head, retire head")
	s.expectHeadRemoval("head", standby.FormerHead)
	repeated := cloud.RequestFor(cloud.Owner{}, s.Ledger.Lease, s.last.Actions.Launches[0])
	if !fleet.SameDocument(recorded, repeated) {
		t.Fatalf("the launch %+v is repeated as %+v", recorded, repeated)
	}
	if zone := s.last.Actions.Launches[1].Placement.Zone.Name; zone != "z" {
		t.Fatalf("the new standby is in %s, the zone of a head", zone)
	}
}

func TestAHeadThatTookOverDropsItsOwnRemovalAndLaunch(t *testing.T) {
	t.Run("removal", func(t *testing.T) {
		s := newHAFixture(t)
		launch := s.withStandby()
		s.editCluster(func(spec *fleet.ClusterSpec) { spec.HighAvailability = nil })
		s.expect(time.Second, "retire s1")
		s.takeOver("s1", launch)
		s.expect(time.Second, "retire head")
		if stale := s.last.Actions.StaleLogs; len(stale) > 0 {
			t.Fatalf("the logs of %v are deleted", stale)
		}
	})
	t.Run("launch", func(t *testing.T) {
		s := newHAFixture(t)
		s.expect(0, "launch 1 head")
		launch := s.standbyBoots("s1", "y")
		s.takeOver("s1", launch)
		s.gone("head")
		s.expect(time.Second, "launch 1 head")
		if s.last.Actions.Launches[0].Token == launch.Token {
			t.Fatal("the head repeats its own launch")
		}
	})
}

func TestNoHeadIsTouchedWhileTheRecordNamesAnother(t *testing.T) {
	s := newHAFixture(t)
	s.HeadRecord = fleet.HeadRecord{Epoch: 2}
	s.listHead("unknown", "t", "y")
	s.expect(time.Hour, "")
}

func TestNoStandbyIsLaunchedFromASpecOlderThanTheHead(t *testing.T) {
	s := newHAFixture(t)
	s.HeadRecord.Generation = s.Specs.Cluster.Generation + 1
	s.expect(time.Hour, "")
	s.editCluster(func(*fleet.ClusterSpec) {})
	s.expect(time.Second, "launch 1 head")
}

func TestHeadsOfAnEarlierEpochAreTerminatedWithoutTheRecord(t *testing.T) {
	s := newFixture(t)
	s.listHead("old", "t", "x")
	s.vm("old").Epoch = 0
	s.expect(0, "terminate old")
	if len(s.last.Report.Nodes) > 0 || s.last.Report.Standby != nil {
		t.Fatalf("the report is %+v", s.last.Report)
	}
}

func TestNoStandbyIsLaunchedWhileSeveralHeadsCannotBeTerminated(t *testing.T) {
	s := newHAFixture(t)
	for _, id := range []string{"h1", "h2", "h3"} {
		s.listHead(id, id, "y")
	}
	s.expect(0, "retire h1, retire h2, retire h3")
	s.gone("h1")
	s.expect(time.Second, "launch 1 head, retire h2, retire h3")
}

func TestAnEditOfTheHeadIsHandedOver(t *testing.T) {
	s := newHAFixture(t, "a")
	s.withStandby()
	s.busy("a1")
	s.editCluster(func(spec *fleet.ClusterSpec) {
		spec.Head, spec.HeadInstanceTypeInfo.Architecture, spec.HeadAgent = &fleet.Machine{InstanceType: "large"}, "arm64", "v1-arm"
	})
	s.expect(time.Second, "launch 1 head, retire s1")
	s.gone("s1")
	launch := s.standbyBoots("s2", "y")
	if launch.Template.InstanceType != "large" || launch.Agent != "v1-arm" {
		t.Fatalf("the launch is %+v", launch)
	}
	s.expect(time.Second, "")
	s.inSync("s2")
	s.expect(time.Second, "hand over to s2")
	s.HeadRecord.HandOverTo = "s2"
	s.expect(time.Second, "")

	s.takeOver("s2", launch)
	s.Program = standby.Program{Digest: "v1-arm", Architecture: "arm64"}
	s.gone("head")
	s.expect(time.Second, "launch 1 head")
	s.standbyBoots("s3", "x")
	s.inSync("s3")
	s.expect(time.Second, "")
}

func TestAnEditOfInheritedSettingsOrAnUpgradeReplacesOnlyTheStandby(t *testing.T) {
	for name, change := range map[string]func(*fixture){
		"settings": func(s *fixture) {
			s.editCluster(func(spec *fleet.ClusterSpec) { spec.Settings.Env = map[string]string{"A": "b"} })
		},
		"upgrade": func(s *fixture) { s.Program.Digest = "v2" },
	} {
		t.Run(name, func(t *testing.T) {
			s := newHAFixture(t)
			s.withStandby()
			s.editCluster(func(spec *fleet.ClusterSpec) { spec.Labels = scheduling.Labels{"team": "ml"} })
			s.expect(time.Second, "")
			change(s)
			s.expect(time.Second, "launch 1 head, retire s1")
			s.gone("s1")
			if launch := s.standbyBoots("s2", "y"); launch.Agent != s.Program.Digest {
				t.Fatalf("the standby boots %s", launch.Agent)
			}
			s.inSync("s2")
			s.expect(time.Second, "")
		})
	}
}

func TestASuspensionTerminatesTheStandbyBeforeTheHead(t *testing.T) {
	s := newHAFixture(t, "a")
	s.withStandby()
	s.busy("a1")
	s.editCluster(func(spec *fleet.ClusterSpec) {
		spec.Suspension = fleet.Suspension{On: true, Options: &fleet.SuspendOptions{GracePeriod: "1m"}}
	})
	s.expect(time.Second, "drain a1, retire s1")
	s.gone("a1")
	s.expect(time.Hour, "retire s1")
	s.expectStandby(fleet.StandbyNotNeeded)
	if s.Ledger.Stopping != nil {
		t.Fatal("the head stops before its standby is gone")
	}
	s.gone("s1")
	s.expect(time.Second, "")
	if s.Ledger.Stopping == nil {
		t.Fatalf("the head waits for %s", s.last.Report.HeadWaitsFor)
	}
}

func TestAStandbyThatWasLaunchedAsTheOptionWasRemovedIsTerminated(t *testing.T) {
	s := newHAFixture(t)
	s.expect(0, "launch 1 head")
	s.editCluster(func(spec *fleet.ClusterSpec) { spec.HighAvailability = nil })
	s.expect(time.Second, "launch 1 head")
	s.standbyBoots("s1", "y")
	s.expect(time.Second, "retire s1")
	s.gone("s1")
	s.expect(time.Second, "")
	if !fleet.SameDocument(s.Ledger.OtherHeads, fleet.OtherHeads{}) || !slices.Equal(s.last.Actions.StaleLogs, []string{"s1"}) {
		t.Fatalf("the ledger keeps %+v, and the logs of %v are deleted", s.Ledger.OtherHeads, s.last.Actions.StaleLogs)
	}
}
