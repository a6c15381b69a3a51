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
		"the autoscaler": func(s *fixture) { s.quote("a", fleet.Quote{Prices: onDemand(1)}) },
		"Terraform": func(s *fixture) {
			s.editType("a", func(spec *fleet.NodeTypeSpec) { spec.InstanceTypeInfo.Prices = onDemand(1) })
		},
	} {
		t.Run(source, func(t *testing.T) {
			s := newFixture(t, "a")
			s.Specs.Cluster.MaxHourlyCost = new(2.5)
			s.Prices.Failure = "access denied"
			s.busy("a1", "a2", "a3")
			s.idle(0, "a4")
			s.expect(0, "")
			s.expectWarning("node type a has no price", "access denied")

			s.Prices.Failure = ""
			find(s)
			s.expect(time.Minute, "")
			s.expectWarning("cost 4.00 an hour", "2.50")

			// A restart loses the lookup and the memory.
			s.Prices, s.State = view.PriceLookups{}, TickState{}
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
	if queries := s.last.PriceQueries; len(queries) != 1 || queries[0].InstanceType != "a" {
		t.Fatalf("asked for the prices of %+v", queries)
	}
}

// quote is a lookup that has just succeeded.
func (s *fixture) quote(instanceType string, quote fleet.Quote) {
	quote.At = s.Now
	s.Prices = view.PriceLookups{Quotes: fleet.Merge(s.Prices.Quotes, map[string]fleet.Quote{instanceType: quote})}
}

func (s *fixture) expectHourlyCost(want float64) {
	s.Helper()
	if got := s.last.Report.Load.Groups[0].HourlyCost; got != want {
		s.Fatalf("the group costs %g an hour, want %g", got, want)
	}
}

func TestASpotPriceThatRisesInOneZoneBlocksLaunchesAndDrainsNothing(t *testing.T) {
	s := newFixture(t, "a")
	s.Specs.Cluster.MaxHourlyCost = new(3.0)
	s.editType("a", func(spec *fleet.NodeTypeSpec) {
		spec.Machine.Market, spec.InstanceTypeInfo.Prices = fleet.Spot, map[fleet.Market]float64{fleet.Spot: 1}
	})
	s.Specs.Cluster.Zones = []fleet.Zone{{Name: "east"}, {Name: "west"}}
	s.expect(0, "")
	s.busy("a1", "a2")
	for i, zone := range s.Specs.Cluster.Zones {
		s.Listing.VMs[i].Zone, s.Listing.VMs[i].Market = zone.Name, fleet.Spot
	}
	s.expect(0, "")
	s.expectHourlyCost(2)

	s.quote("a", fleet.Quote{Prices: map[fleet.Market]float64{fleet.Spot: 2.25}, SpotByZone: map[string]float64{"east": 0.5, "west": 4}})
	s.pending(1)
	s.expect(time.Hour, "")
	s.expect(time.Hour, "")
	s.expectHourlyCost(4.5)
	s.expectUnmet(scheduling.ReasonMaxHourlyCost)
}

func TestAFailedLookupKeepsTheLastPriceAndGivesItsAge(t *testing.T) {
	s := newFixture(t, "a")
	s.editType("a", func(spec *fleet.NodeTypeSpec) { spec.InstanceTypeInfo.Prices = onDemand(1) })
	s.busy("a1")
	s.Prices.Failure = "access denied"
	s.expect(0, "")
	s.expectWarning("last edited", "access denied")

	s.quote("a", fleet.Quote{Prices: onDemand(2)})
	s.expect(0, "")
	s.expectWarning()

	// A restart loses the lookup.
	s.Prices, s.State = view.PriceLookups{Failure: "timed out"}, TickState{}
	s.expect(3*time.Hour, "")
	s.expectWarning("3 hours ago", "timed out")
	s.expectHourlyCost(2)
}

func TestARollWaitsWhileALatePriceKeepsTheCostAboveTheLimit(t *testing.T) {
	s := newFixture(t, "a")
	s.Specs.Cluster.MaxHourlyCost = new(1.5)
	s.busy("a1", "a2", "a3")
	s.expect(0, "")
	s.quote("a", fleet.Quote{Prices: onDemand(1)})
	s.expect(time.Minute, "")
	s.editType("a", func(spec *fleet.NodeTypeSpec) { spec.Machine.SetupCommands = []string{"true"} })
	s.expect(time.Second, "")
	s.expect(time.Hour, "")
	s.Specs.Cluster.MaxHourlyCost = new(3.0)
	s.expect(time.Second, "drain a1")
}
