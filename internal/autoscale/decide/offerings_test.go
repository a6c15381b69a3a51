package decide

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/provision"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// priced returns an instance type whose spot price is a third of its on-demand price.
func priced(cpuCount int64, price float64) fleet.InstanceTypeInfo {
	return fleet.InstanceTypeInfo{
		Defaults: fleet.Shape{Resources: cpus(cpuCount)}, Prices: map[fleet.Market]float64{fleet.OnDemand: price, fleet.Spot: price / 3},
	}
}

// newFlexibleFixture has the group "a", which may launch any of the instance types.
func newFlexibleFixture(t *testing.T, market fleet.Market, types fleet.Catalog) *fixture {
	s := newFixture(t, "a")
	s.Specs.NodeTypes["a"] = fleet.NodeTypeSpec{Identity: fleet.Identity{Name: "a"}, Matches: types}
	s.editType("a", func(spec *fleet.NodeTypeSpec) { spec.Machine.Market = market })
	return s
}

// expectOfferings decides, and requires launches such as "2 large x spot". The type is left out where it is named after the group.
func (s *fixture) expectOfferings(after time.Duration, want ...string) {
	s.Helper()
	s.Now = s.Now.Add(after)
	s.Listing.At = s.Now
	s.last = Decide(s.Snapshot)
	s.Ledger, s.State, s.Answers = s.last.Ledger, s.last.State, Answers{}
	s.Ledger.Revision++
	var got []string
	for _, l := range s.last.Actions.Launches {
		text := fmt.Sprintf("%d %s %s %s", l.Count, l.Template.InstanceType, l.Placement.Zone.Name, l.Placement.Market)
		got = append(got, strings.Replace(text, " "+l.Group+" ", " ", 1))
	}
	if !slices.Equal(got, want) {
		s.Fatalf("launched %q, want %q; the unmet demand is %+v", got, want, s.last.Report.Unmet)
	}
}

// grantAll has the cloud answer every open launch and list its VMs, which are named a1, a2 and so on.
func (s *fixture) grantAll() {
	for _, l := range s.last.Actions.Launches {
		answer := provision.LaunchAnswer{Token: l.Token}
		for range l.Count {
			id := fmt.Sprint(l.Group, len(s.Listing.VMs)+1)
			tags := cloud.Tags{Group: l.Group, Epoch: 1, LaunchHash: l.Template.Hash(), LaunchToken: l.Token}
			s.Listing.VMs = append(s.Listing.VMs, cloud.VM{ID: id, LaunchedAt: s.Now, Tags: tags, Zone: l.Placement.Zone.Name, Market: l.Placement.Market})
			answer.VMs = append(answer.VMs, id)
		}
		s.Answers.Launches = append(s.Answers.Launches, answer)
	}
}

func (s *fixture) joinBusyWith(id string, total scheduling.Resources) {
	s.Ray.Nodes = append(s.Ray.Nodes, raystate.Node{ID: id, VM: id, Total: total, Status: raystate.Busy})
}

func inZone(zone string) scheduling.Selector {
	return scheduling.Selector{scheduling.NewConstraint(scheduling.LabelZone, false, zone)}
}

func TestAGroupLaunchesTheCheapestMixAndCountsEachBootingNodeAsItsType(t *testing.T) {
	s := newFlexibleFixture(t, fleet.OnDemand, fleet.Catalog{"small": priced(2, 1), "large": priced(8, 3), "dear": priced(8, 5)})
	s.pending(18)
	s.expectOfferings(0, "2 large x on_demand", "1 small x on_demand")
	if launches := s.last.Actions.Launches; launches[0].Token == launches[1].Token {
		t.Fatal("two launches share a token")
	}
	s.grantAll()
	s.expectOfferings(time.Second)
	s.pending(19)
	s.expectOfferings(time.Second, "1 small x on_demand")
}

func TestAPreferredZoneIsLaunchedUnlessItIsUnavailable(t *testing.T) {
	s := spotFirstFixture(t)
	delete(s.Specs.Groups, "b")
	s.Ray.Demands = []scheduling.Demand{{Resources: cpus(1), Count: 1, Selectors: scheduling.Preferring(nil, inZone("y"))}}
	for _, want := range []string{"1 y spot", "1 y on_demand", "1 x spot"} {
		s.expectOfferings(0, want)
		s.answer(refusal(cloud.NoCapacity))
	}
}

func TestAPlacementGroupInTwoZonesLaunchesFromOneEmptyGroup(t *testing.T) {
	s := spotFirstFixture(t)
	delete(s.Specs.Groups, "b")
	bundle := func(zone string) scheduling.Demand {
		return scheduling.Demand{Resources: cpus(1), Count: 1, Selectors: []scheduling.Selector{inZone(zone)}}
	}
	s.Ray.PlacementGroups = []scheduling.PlacementGroup{{ID: "pg", Strategy: scheduling.Pack, Bundles: []scheduling.Demand{bundle("x"), bundle("y")}}}
	s.expectOfferings(0, "1 x spot", "1 y spot")
}

func TestDemandForARefusedZoneIsBackedOffAndNotInfeasible(t *testing.T) {
	s := newFixture(t, "a")
	s.Specs.Cluster.Zones = []fleet.Zone{{Name: "x"}, {Name: "y", Subnet: "one"}, {Name: "y", Subnet: "two"}}
	s.Ray.Demands = []scheduling.Demand{{Resources: cpus(1), Count: 1, Selectors: []scheduling.Selector{inZone("y")}}}
	for _, subnet := range []string{"one", "two"} {
		if s.expectOfferings(0, "1 y on_demand"); s.last.Actions.Launches[0].Placement.Zone.Subnet != subnet {
			t.Fatalf("launched in %+v, want the subnet %s", s.last.Actions.Launches[0].Placement, subnet)
		}
		s.answer(refusal(cloud.NoCapacity))
	}
	s.expectOfferings(0)
	if s.expectUnmet(scheduling.ReasonBackedOff); s.last.Report.Unmet[0].Infeasible {
		t.Fatalf("reported %+v", s.last.Report.Unmet)
	}
}

func TestARefusalMovesToTheNextInstanceType(t *testing.T) {
	s := newFlexibleFixture(t, fleet.OnDemand, fleet.Catalog{"first": priced(1, 1), "second": priced(1, 2)})
	s.pending(1)
	s.expectOfferings(0, "1 first x on_demand")
	s.answer(refusal(cloud.NoCapacity))
	s.expectOfferings(0, "1 second x on_demand")
	s.answer(refusal(cloud.NoCapacity))
	s.expectOfferings(0)
	s.expectUnmet(scheduling.ReasonBackedOff)
	s.expectOfferings(firstOfferingBackoff, "1 first x on_demand")
}

func TestASpotQuotaEndsTheSearchThroughTheTypes(t *testing.T) {
	types := fleet.Catalog{}
	for i := range 9 {
		types[fmt.Sprint("t", i)] = priced(1, 1+float64(i)/10)
	}
	s := newFlexibleFixture(t, fleet.SpotFirst, types)
	s.pending(1)
	for _, want := range []string{"1 t0 x spot", "1 t1 x spot", "1 t2 x spot", "1 t0 x on_demand"} {
		s.expectOfferings(0, want)
		s.answer(refusal(cloud.OverQuota))
	}
}

func TestAFailedBootMovesToTheNextInstanceType(t *testing.T) {
	s := newFlexibleFixture(t, fleet.OnDemand, fleet.Catalog{"first": priced(1, 1), "second": priced(1, 2)})
	s.pending(1)
	s.expectOfferings(0, "1 first x on_demand")
	s.grantAll()
	s.vm("a1").Stopped = true
	s.expect(time.Second, "terminate a1")
	s.gone("a1")
	s.expectOfferings(firstGroupBackoff, "1 second x on_demand")

	// The failure outlasts its back-off, which ends while the second type is still booting.
	s.grantAll()
	s.pending(2)
	s.expectOfferings(3*time.Minute, "1 second x on_demand")
}

func TestSpotLaunchesSpreadAndAvoidAReclaimedPool(t *testing.T) {
	s := newFlexibleFixture(t, fleet.Spot, fleet.Catalog{"first": priced(1, 1), "second": priced(1, 1.03), "third": priced(1, 1.2)})
	s.pending(1)
	s.expectOfferings(0, "1 first x spot")
	s.grantAll()
	s.pending(2)
	s.expectOfferings(0, "1 second x spot")
	s.grantAll()
	s.joinBusyWith("a1", cpus(1))
	s.joinBusyWith("a2", cpus(1))
	s.Ray.Demands = nil
	s.expectOfferings(time.Minute)

	s.gone("a1")
	s.Ray.Nodes[0].Status = raystate.Dead
	s.expectOfferings(time.Minute)
	s.restart()
	s.expectOfferings(0)
	s.pending(2)
	before := s.Snapshot
	s.expectOfferings(29*time.Minute, "2 second x spot")
	s.Snapshot = before
	s.expectOfferings(30*time.Minute, "2 first x spot")
}

func TestAGroupWithSeveralTypesLaunchesOneThatSurelyHasTheMemory(t *testing.T) {
	withMemory := func(gigabytes, price float64) fleet.InstanceTypeInfo {
		info := priced(1, price)
		info.Measured = memoryOf(gigabytes)
		return info
	}
	// Ray can offer between 11.8 and 14 GB on the small type, and between 24.4 and 28 GB on the large one.
	types := fleet.Catalog{"small": withMemory(20, 1), "large": withMemory(40, 2.5)}
	s := newFlexibleFixture(t, fleet.OnDemand, types)
	s.pendingMemory(1, 13)
	s.expectOfferings(0, "1 large x on_demand")

	s = newFlexibleFixture(t, fleet.OnDemand, types)
	s.pendingMemory(3, 26)
	s.expectOfferings(0, "1 large x on_demand")
	s.grantAll()
	s.expectOfferings(time.Second)
	s.joinBusyWith("a1", fleet.Merge(cpus(1), memoryOf(27)))
	s.Ray.Demands = nil
	s.expectOfferings(time.Second)
	s.pendingMemory(2, 26)
	s.expectOfferings(time.Minute, "2 large x on_demand")
}

func TestANodeWithASpotNoticeIsReplacedByATypeThatHoldsItsWork(t *testing.T) {
	s := newFlexibleFixture(t, fleet.Spot, fleet.Catalog{"small": priced(1, 1), "medium": priced(4, 3), "large": priced(8, 5)})
	s.pending(16)
	s.expectOfferings(0, "2 large x spot")
	s.grantAll()
	s.Ray.Demands = nil
	for _, id := range []string{"a1", "a2"} {
		s.joinBusyWith(id, cpus(8))
		s.node(id).Labels = scheduling.Labels{scheduling.LabelGroup: "a"}
	}
	s.expectOfferings(time.Minute)
	s.node("a1").Status, s.node("a1").Available = raystate.Draining, cpus(4)
	s.expectOfferings(time.Minute, "1 medium x spot")
	s.grantAll()
	s.expectOfferings(time.Second)
	s.expectUnmet()
}
