package binpack_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func onDemand(zone string, price float64) binpack.Offering {
	return binpack.Offering{Zone: zone, Market: "on-demand", HourlyPrice: &price}
}

func spot(zone string, price float64) binpack.Offering {
	return binpack.Offering{Zone: zone, Market: binpack.SpotMarket, HourlyPrice: &price}
}

func unavailable(o binpack.Offering) binpack.Offering { o.Unavailable = true; return o }
func fallback(o binpack.Offering) binpack.Offering    { o.Fallback = true; return o }
func reclaimed(o binpack.Offering) binpack.Offering   { o.Reclaimed = true; return o }

func instanceType(name string, cpuCount float64, offerings ...binpack.Offering) func(*binpack.Group) {
	return func(g *binpack.Group) {
		g.InstanceTypes = append(g.InstanceTypes, binpack.InstanceType{Name: name, Resources: cpus(cpuCount), Offerings: offerings})
	}
}

func spread(g *binpack.Group) { g.Spread = true }

func flexible(demands []scheduling.Demand, changes ...func(*binpack.Group)) problem {
	return problem{Groups: list(group("g", nil, noPrice, changes...)), Demands: demands}
}

func TestOfferings(t *testing.T) {
	const inA, inB = scheduling.LabelZone + "=a", scheduling.LabelZone + "=b"
	small, large := instanceType("small", 2, onDemand("a", 1), onDemand("b", 1.1)), instanceType("large", 8, onDemand("a", 3), onDemand("b", 5))
	twoZones := flexible(nil, small, atLeast(2), atMost(2))
	twoZones.PlacementGroups = list(placementGroup(scheduling.Pack, tasks(1, cpus(1), inA), tasks(1, cpus(1), inB)))
	capped := flexible(list(tasks(4, cpus(1))), instanceType("t", 1, spot("a", 1), spot("b", 1.04)), spread)
	capped.Limits.MaxHourlyCost = new(4.05)
	for name, c := range map[string]struct {
		given problem
		// want has the launches, and then the unmet entries.
		want string
	}{
		"the cheapest mix":           {flexible(list(tasks(18, cpus(1))), small, large), "2 large a on-demand; 1 small a on-demand"},
		"the maximum is for all":     {flexible(list(tasks(26, cpus(1))), small, large, atMost(3)), "3 large a on-demand; 2 max_replicas"},
		"a maximum needs large ones": {flexible(list(tasks(8, cpus(1), inB)), small, large, atMost(1)), "1 large b on-demand"},
		"a preferred zone":           {flexible(list(tasks(1, cpus(1), inB, "")), small), "1 small b on-demand"},
		"a minimum alone":            {flexible(nil, large, small, atLeast(2)), "2 small a on-demand"},
		"a minimum suits the demand": {flexible(list(tasks(1, cpus(8))), small, large, atLeast(2)), "1 large a on-demand; 1 small a on-demand"},
		"bundles in two zones":       {twoZones, "1 small a on-demand; 1 small b on-demand"},
		"equal prices keep the order": {
			flexible(list(tasks(2, cpus(1))), instanceType("t", 1, onDemand("b", 1), onDemand("a", 1))), "2 t b on-demand",
		},
		"a fallback is last at any price": {
			flexible(list(tasks(3, cpus(1)), tasks(1, cpus(1), scheduling.LabelMarket+"=on-demand")), instanceType("t", 1, fallback(onDemand("a", 1)), spot("a", 2))),
			"1 t a on-demand; 3 t a spot",
		},
		"a fallback replaces what is unavailable": {
			flexible(list(tasks(1, cpus(1))), instanceType("t", 1, unavailable(spot("a", 1)), fallback(onDemand("a", 3)))), "1 t a on-demand",
		},
		"an unavailable zone": {
			flexible(list(tasks(1, cpus(1), inB)), instanceType("t", 1, spot("a", 1), unavailable(spot("b", 1)))), "1 backed_off",
		},
		"an unavailable minimum": {flexible(nil, instanceType("t", 1, unavailable(spot("a", 1))), atLeast(2)), "2 backed_off"},
		"a zone that no offering has": {
			flexible(list(tasks(1, cpus(1), scheduling.LabelZone+"=c")), small), "1 no_matching_labels for ever",
		},
		"too large for every type": {flexible(list(tasks(1, cpus(9))), small, large), "1 insufficient_resources for ever"},
		"spreading": {
			flexible(list(tasks(9, cpus(1))), instanceType("t", 1, spot("a", 1), spot("b", 1.04), spot("c", 1.06)), instanceType("u", 1, spot("a", 1.02)), spread),
			"3 t a spot; 3 t b spot; 3 u a spot",
		},
		"spreading keeps to selectors": {
			flexible(list(tasks(4, cpus(1), inA)), instanceType("t", 1, spot("a", 1), spot("b", 1)), spread), "4 t a spot",
		},
		"spreading keeps to the limits": {capped, "3 t a spot; 1 t b spot"},
		"on-demand is not spread": {
			flexible(list(tasks(2, cpus(1))), instanceType("t", 1, onDemand("a", 1), onDemand("b", 1)), spread), "2 t a on-demand",
		},
		"a reclaimed pool is avoided": {
			flexible(list(tasks(2, cpus(1))), instanceType("t", 1, reclaimed(spot("a", 1)), spot("b", 1.4))), "2 t b spot",
		},
		"a reclaimed pool is still better than a much dearer one": {
			flexible(list(tasks(2, cpus(1))), instanceType("t", 1, reclaimed(spot("a", 1)), spot("b", 1.6))), "2 t a spot",
		},
	} {
		t.Run(name, func(t *testing.T) {
			plan := binpack.Pack(c.given)
			var got []string
			for _, id := range slices.SortedFunc(maps.Keys(plan.Offerings), binpack.OfferingID.Compare) {
				got = append(got, fmt.Sprintf("%d %s %s %s", plan.Offerings[id], id.InstanceType, id.Zone, id.Market))
			}
			for _, u := range binpack.MarkInfeasible(c.given, plan.Unmet) {
				got = append(got, fmt.Sprintf("%d %s%s", u.Count, u.Reason, map[bool]string{true: " for ever"}[u.Infeasible]))
			}
			if diff := cmp.Diff(c.want, strings.Join(got, "; ")); diff != "" {
				t.Fatalf("(-want +got)\n%s", diff)
			}
			if err := checkPlan(c.given, plan); err != nil {
				t.Error(err)
			}
			if again := binpack.Pack(afterLaunches(c.given, plan)); len(again.Launch) > 0 {
				t.Errorf("the next plan launches %v", again.Offerings)
			}
		})
	}
}
