package decide

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func spotFirstFixture(t *testing.T) *fixture {
	s := newFixture(t, "a", "b")
	s.Specs.Cluster.Zones = []fleet.Zone{{Name: "x"}, {Name: "y"}}
	s.edit("a", func(g *fleet.GroupSpec) { g.Priority = 1 })
	s.editType("a", func(spec *fleet.NodeTypeSpec) { spec.Machine.Market = fleet.SpotFirst })
	return s
}

func (s *fixture) expectLaunchIn(after time.Duration, group, zone string, market fleet.Market) {
	s.Helper()
	s.expect(after, "launch 1 "+group)
	if got := s.last.Actions.Launches[0].Placement; got.Zone.Name != zone || got.Market != market {
		s.Fatalf("launched in %+v, want %s %s", got, zone, market)
	}
}

func refusal(kind cloud.RefusalKind) *cloud.Refusal {
	return &cloud.Refusal{Kind: kind, Cause: errors.New(string(kind))}
}

func TestNoCapacityMovesToTheNextZoneThenMarketThenGroup(t *testing.T) {
	s := spotFirstFixture(t)
	s.pending(1)
	for _, market := range []fleet.Market{fleet.Spot, fleet.OnDemand} {
		for _, zone := range []string{"x", "y"} {
			s.expectLaunchIn(0, "a", zone, market)
			s.answer(refusal(cloud.NoCapacity))
		}
	}
	s.expectLaunchIn(0, "b", "x", fleet.OnDemand)
	s.answer(nil, "b1")
	s.pending(2)
	s.expectLaunchIn(firstOfferingBackoff, "a", "x", fleet.Spot)
}

func TestQuotaRefusalBacksOffItsMarketInEveryZone(t *testing.T) {
	s := spotFirstFixture(t)
	s.edit("a", func(g *fleet.GroupSpec) { g.MinReplicas = 1 })
	s.expectLaunchIn(0, "a", "x", fleet.Spot)
	s.answer(refusal(cloud.OverQuota))
	s.expectLaunchIn(0, "a", "x", fleet.OnDemand)
	if failure := s.last.Report.Group("a").Backoff; failure != nil {
		t.Fatalf("with a market left, reported %+v", failure)
	}
	s.answer(refusal(cloud.OverQuota))
	s.expect(0, "")
	if failure := s.last.Report.Group("a").Backoff; failure == nil || !failure.Permanent || !strings.Contains(failure.Cause, "quota") {
		t.Fatalf("reported %+v", failure)
	}
}

func TestAForbiddenLaunchIsNotTriedElsewhere(t *testing.T) {
	s := spotFirstFixture(t)
	s.edit("a", func(g *fleet.GroupSpec) { g.MinReplicas = 1 })
	s.expectLaunchIn(0, "a", "x", fleet.Spot)
	s.answer(refusal(cloud.Forbidden))
	s.expect(0, "")
	s.expectLaunchIn(firstGroupBackoff, "a", "x", fleet.Spot)
}

func TestDemandGetsTheZoneAndMarketThatItSelects(t *testing.T) {
	s := spotFirstFixture(t)
	delete(s.Specs.Groups, "b")
	on := func(key, value string) scheduling.Demand {
		return scheduling.Demand{Resources: cpus(1), Count: 1, Selectors: []scheduling.Selector{{scheduling.NewConstraint(key, false, value)}}}
	}
	s.Ray.Demands = []scheduling.Demand{on(scheduling.LabelZone, "y"), on(scheduling.LabelMarket, "on-demand")}
	s.expectOfferings(0, "1 y on_demand", "1 y spot")
	s.grantAll()
	s.expect(0, "")
	s.expectUnmet()
}

func TestBusyNodeWithSpotNoticeIsReplacedAtOnce(t *testing.T) {
	s := spotFirstFixture(t)
	s.busy("a1")
	s.idle(0, "a2")
	s.expect(0, "")
	s.node("a1").Status, s.node("a2").Status = raystate.Draining, raystate.Draining
	s.expectLaunchIn(time.Second, "a", "x", fleet.Spot)
	s.answer(refusal(cloud.NoCapacity))
	s.expectLaunchIn(0, "a", "y", fleet.Spot)
	s.answer(nil, "a3")
	s.idle(time.Minute, "a3")
	s.expect(time.Minute, "release a3")
}

func TestAVMThatTheCloudIsRemovingIsLeftToIt(t *testing.T) {
	s := newFixture(t, "a")
	s.busy("a1")
	s.vm("a1").Stopped = true
	s.expect(0, "terminate a1")
	s.vm("a1").Ending = true
	s.expect(time.Minute, "")
}
