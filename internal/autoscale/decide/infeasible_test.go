package decide

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func (s *fixture) spread(bundles int) {
	s.Ray.PlacementGroups = []scheduling.PlacementGroup{{ID: "pg", Strategy: scheduling.StrictSpread, Bundles: []scheduling.Demand{{Resources: cpus(1), Count: bundles}}}}
}

// expectInfeasible requires one unmet entry, which is infeasible with this advice, or queued if that is empty.
func (s *fixture) expectInfeasible(advice string, withEvent bool) {
	s.Helper()
	unmet := s.last.Report.Unmet
	if len(unmet) != 1 || unmet[0].Infeasible != (advice != "") || !strings.HasSuffix(unmet[0].Detail, advice) {
		s.Fatalf("the unmet demand is %+v, want %q", unmet, advice)
	}
	if slices.ContainsFunc(s.last.Events, func(e fleet.Event) bool { return e.Kind == fleet.EventInfeasible }) != withEvent {
		s.Fatalf("the events are %+v", s.last.Events)
	}
}

func TestInfeasibleDemandIsAnnouncedOnceAndServedWhenTheLimitRises(t *testing.T) {
	s := newFixture(t, "a")
	s.edit("a", func(g *fleet.GroupSpec) { g.MaxReplicas = new(2) })
	s.busy("a1", "a2")
	s.expect(0, "")
	s.spread(2)
	s.expect(time.Minute, "")
	s.expectInfeasible("", false)
	s.spread(3)
	s.expect(time.Second, "")
	s.expectInfeasible(`raise max_replicas of group "a" from 2 to 3`, false)
	s.expect(infeasibleEventDelay, "")
	s.expectInfeasible("from 2 to 3", true)
	s.expect(time.Minute, "")
	s.expectInfeasible("from 2 to 3", false)
	s.edit("a", func(g *fleet.GroupSpec) { g.MaxReplicas = new(3) })
	s.idle(0, "a1", "a2")
	s.expect(time.Second, "launch 1 a")
	s.expectUnmet()
}

func TestAGroupWithoutMaxReplicasNamesOnlyMaxWorkers(t *testing.T) {
	s := newFixture(t, "a")
	s.Specs.Cluster.MaxWorkers = new(2)
	s.spread(3)
	s.expect(0, "")
	s.expectInfeasible("; raise the cluster's max_workers from 2 to 3", false)
}

func TestTemporaryFailuresMakeNothingInfeasible(t *testing.T) {
	t.Run("a group that tries one node after a failure", func(t *testing.T) {
		s := newFixture(t, "a")
		s.spread(3)
		s.expect(0, "launch 3 a")
		s.answer(&cloud.Refusal{Kind: cloud.BadRequest, Cause: errors.New("no such image")})
		s.expect(time.Second, "")
		s.expectInfeasible("", false)
		s.Now = s.last.Report.Group("a").Backoff.RetryAt
		s.last = Decide(s.Snapshot)
		if slices.ContainsFunc(s.last.Report.Unmet, func(u fleet.Unmet) bool { return u.Infeasible }) {
			t.Fatalf("the unmet demand is %+v", s.last.Report.Unmet)
		}
	})
	t.Run("a spec that cannot be read", func(t *testing.T) {
		s := newFixture(t)
		s.Specs.Unreadable = []string{"group a is damaged"}
		s.pending(1)
		s.expect(0, "")
		s.expectInfeasible("", false)
	})
	t.Run("a zone that has no capacity", func(t *testing.T) {
		s := newFixture(t, "a")
		s.Specs.Cluster.Zones = []fleet.Zone{{Name: "x"}, {Name: "y"}}
		s.Ray.Demands = []scheduling.Demand{{Resources: cpus(1), Count: 1, Selectors: []scheduling.Selector{scheduling.NewSelector(scheduling.NewConstraint(scheduling.LabelZone, false, "y"))}}}
		s.expect(0, "launch 1 a")
		s.answer(&cloud.Refusal{Kind: cloud.NoCapacity, Cause: errors.New("no capacity")})
		s.expect(time.Second, "")
		s.expectInfeasible("", false)
	})
}

func TestRayDataMayAskForMoreThanTheLimits(t *testing.T) {
	s := newDataFixture(t)
	s.joinBusy("c1", "c2", "c3", "c4")
	s.dataAsksForMore()
	s.expect(time.Second, "")
	s.expectInfeasible("", false)
}
