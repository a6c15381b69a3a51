package decide

import (
	"fmt"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func TestOnlyANodeWhoseTypeIsNoLongerAllowedIsOutdated(t *testing.T) {
	s := newFlexibleFixture(t, fleet.OnDemand, fleet.Catalog{"large": priced(4, 3), "small": priced(1, 1)})
	s.pending(5)
	s.expectOfferings(0, "1 large x on_demand", "1 small x on_demand")
	s.grantAll()
	s.joinBusyWith("a1", cpus(4))
	s.joinBusyWith("a2", cpus(1))
	s.Ray.Demands = nil
	allow := func(types fleet.Catalog) {
		s.editType("a", func(spec *fleet.NodeTypeSpec) { spec.Matches = types })
		s.expect(0, "")
	}
	allow(fleet.Catalog{"large": priced(4, 5), "medium": priced(2, 1), "small": priced(1, 1)})
	s.expect(time.Hour, "")
	s.expectHourlyCost(6)

	allow(fleet.Catalog{"medium": priced(2, 1), "small": priced(1, 1)})
	s.expectHourlyCost(6)
	c := view.Build(view.Input{Now: s.Now, Specs: s.Specs, VMs: s.Listing.VMs, Ray: s.Ray, Ledger: s.Ledger, Templates: s.State.templates})
	for _, w := range c.Workers {
		if outdated := c.Group("a").Outdated(w); outdated != (w.ID == "a1") {
			t.Errorf("whether %s is outdated: %t", w.ID, outdated)
		}
	}
}

func TestARefreshedPriceChangesTheChoiceAndTheLedgerKeepsOnlyTypesInUse(t *testing.T) {
	types := fleet.Catalog{}
	for n := range 50 {
		types[fmt.Sprint("type", n)] = priced(1, float64(1+n))
	}
	s := newFlexibleFixture(t, fleet.OnDemand, types)
	s.quote("type0", fleet.Quote{Prices: onDemand(9)})
	s.quote("type7", fleet.Quote{Prices: onDemand(0.5)})
	s.pending(1)
	s.expectOfferings(0, "1 type7 x on_demand")
	if ledger := s.Ledger; len(ledger.Sizes) != 1 || len(ledger.Prices) != 1 || len(ledger.Quotes) != 1 || len(s.last.PriceQueries) != 50 {
		t.Fatalf("asked for %d prices, and the ledger is %+v", len(s.last.PriceQueries), ledger)
	}
}

func TestRequirementsLaunchATypeWithoutAPriceOnlyIfNoTypeHasOne(t *testing.T) {
	unpriced := fleet.InstanceTypeInfo{Defaults: fleet.Shape{Resources: cpus(1)}}
	for want, other := range map[string]fleet.InstanceTypeInfo{"other": priced(2, 50), "unpriced": {Defaults: fleet.Shape{Resources: cpus(2)}}} {
		s := newFlexibleFixture(t, fleet.OnDemand, fleet.Catalog{"other": other, "unpriced": unpriced})
		s.editType("a", func(spec *fleet.NodeTypeSpec) { spec.Machine.Requirements = &fleet.Requirements{} })
		s.Prices.Failure = "access denied"
		s.pending(1)
		s.expectOfferings(0, "1 "+want+" x on_demand")
		s.expectWarning("prices", "access denied")
	}
}

func TestInfeasibleDemandGetsAWarningOfTheTypesThatHaveNoPrice(t *testing.T) {
	s := newFlexibleFixture(t, fleet.OnDemand, fleet.Catalog{"small": priced(1, 1), "huge": {Defaults: fleet.Shape{Resources: cpus(64)}}})
	s.editType("a", func(spec *fleet.NodeTypeSpec) { spec.Machine.Requirements = &fleet.Requirements{} })
	s.expectOfferings(0)
	s.expectWarning()

	s.Ray.Demands = []scheduling.Demand{{Resources: cpus(64), Count: 1}}
	s.expectOfferings(time.Second)
	s.expectWarning("no price: huge", "instance_types")

	s.quote("huge", fleet.Quote{Prices: onDemand(64)})
	s.expectOfferings(time.Second, "1 huge x on_demand")
	s.expectWarning()
}

// BenchmarkIdleTickWith800InstanceTypes measures what a large node type adds to every tick.
func BenchmarkIdleTickWith800InstanceTypes(b *testing.B) {
	types := fleet.Catalog{}
	for n := range 800 {
		types[fmt.Sprint("type", n)] = priced(int64(1+n%96), float64(1+n))
	}
	s := Snapshot{Now: time.Now(), Specs: fleet.Specs{
		Cluster:   &fleet.ClusterSpec{Zones: []fleet.Zone{{Name: "x"}, {Name: "y"}, {Name: "z"}}, Settings: fleet.Settings{Market: fleet.SpotFirst}},
		NodeTypes: map[string]fleet.NodeTypeSpec{"a": {Identity: fleet.Identity{Name: "a"}, Matches: types}},
		Groups:    map[string]fleet.GroupSpec{"a": groupSpec("a")},
	}}
	for b.Loop() {
		decision := Decide(s)
		s.Ledger, s.State = decision.Ledger, decision.State
	}
}
