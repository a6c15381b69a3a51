package decide

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func onDemand(price float64) map[fleet.Market]float64 {
	return map[fleet.Market]float64{fleet.OnDemand: price}
}

func (s *fixture) expectWarning(parts ...string) {
	s.Helper()
	warnings := s.last.Report.Warnings
	if len(warnings) != min(len(parts), 1) || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(warnings[0], part) }) {
		s.Fatalf("the warnings are %q, want one with %q", warnings, parts)
	}
}

func TestALatePriceBlocksLaunchesAndDrainsNothing(t *testing.T) {
	for source, find := range map[string]func(*fixture){
		"the autoscaler": func(s *fixture) { s.Prices = map[string]view.PriceLookup{"a": {Prices: onDemand(1)}} },
		"Terraform": func(s *fixture) {
			s.editType("a", func(spec *fleet.NodeTypeSpec) { spec.InstanceTypeInfo.Prices = onDemand(1) })
		},
	} {
		t.Run(source, func(t *testing.T) {
			s := newFixture(t, "a")
			s.Specs.Cluster.MaxHourlyCost = new(2.5)
			s.Prices = map[string]view.PriceLookup{"a": {Failure: "access denied"}}
			s.busy("a1", "a2", "a3")
			s.idle(0, "a4")
			s.expect(0, "")
			s.expectWarning("node type a has no price", "access denied")

			find(s)
			s.expect(time.Minute, "")
			s.expectWarning("cost 4.00 an hour", "2.50")

			// A restart loses the lookup and the memory.
			s.Prices, s.State = nil, TickState{}
			s.busy("a4")
			s.pending(3)
			s.expect(time.Hour, "")
			s.expect(time.Hour, "")
			s.expectUnmet(scheduling.ReasonMaxHourlyCost)

			s.Specs.Cluster.MaxHourlyCost = new(3.5)
			s.expect(time.Hour, "")
			s.expect(time.Hour, "")
			s.Specs.Cluster.MaxHourlyCost = new(3.0)
			s.expect(time.Hour, "")
			s.expect(time.Minute, "drain a1")
			s.expectWarning()
		})
	}
}

func TestOnlyTheUsersHigherPriceDrainsNodes(t *testing.T) {
	s := newFixture(t, "a")
	s.Specs.Cluster.MaxHourlyCost = new(2.0)
	s.editType("a", func(spec *fleet.NodeTypeSpec) { spec.InstanceTypeInfo.Prices = onDemand(1) })
	s.expect(0, "")
	s.busy("a1", "a2")
	s.expect(0, "")
	s.expectWarning()

	s.editType("a", func(spec *fleet.NodeTypeSpec) { spec.InstanceTypeInfo.Prices = onDemand(1.5) })
	s.expect(time.Hour, "")
	s.expect(time.Hour, "")

	s.editType("a", func(spec *fleet.NodeTypeSpec) { spec.HourlyPrice = new(1.5) })
	s.expect(time.Hour, "")
	s.expect(time.Minute, "drain a1")
}

func TestAMissingPriceIsNoWarningWithoutACostLimit(t *testing.T) {
	s := newFixture(t, "a")
	s.expectWarning()
	if !slices.Equal(s.last.MissingPrices, []string{"a"}) {
		t.Fatalf("asked for the prices of %q", s.last.MissingPrices)
	}
}
