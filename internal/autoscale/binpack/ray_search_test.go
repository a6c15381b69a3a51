package binpack_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scenario/generate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// Two medium nodes hold the tasks only as 6 + 4 on each. If the first takes 4 + 4, a third is needed.
func TestPackForRayBuysOneLargeNodeInsteadOfATightFit(t *testing.T) {
	for name, test := range map[string]struct {
		large  binpack.Group
		limits binpack.Limits
		want   map[string]int
	}{
		"it costs a little more":    {large: group("large", cpus(20), 2.1), want: map[string]int{"large": 1}},
		"it costs more than a miss": {large: group("large", cpus(20), 2.9), want: map[string]int{"medium": 2}},
		"it has a lower priority":   {large: group("large", cpus(20), 2.1, priority(-1)), want: map[string]int{"medium": 2}},
		"its group is suspended":    {large: group("large", cpus(20), 2.1, blocked(scheduling.ReasonSuspended)), want: map[string]int{"medium": 2}},
		"it exceeds a limit":        {large: group("large", cpus(20), 2.1), limits: binpack.Limits{MaxHourlyCost: new(2.05)}, want: map[string]int{"medium": 2}},
	} {
		t.Run(name, func(t *testing.T) {
			p := binpack.Problem{Groups: list(group("medium", cpus(10), 1), test.large), Demands: list(tasks(2, cpus(6)), tasks(2, cpus(4))), Limits: test.limits}
			if cheapest := binpack.Pack(p).Launch; !maps.Equal(cheapest, map[string]int{"medium": 2}) {
				t.Fatalf("the cheapest plan launches %v", cheapest)
			}
			if got := binpack.PackForRay(p).Launch; !maps.Equal(got, test.want) {
				t.Errorf("it launches %v, want %v", got, test.want)
			}
		})
	}
}

// checkPlanForRay requires a valid plan that serves as much as the cheapest, is stable, and does not depend on the input's order.
func checkPlanForRay(p binpack.Problem, cheapest binpack.Plan) (differs bool, err error) {
	plan := binpack.PackForRay(p)
	if err := checkPlan(p, plan); err != nil {
		return false, err
	}
	if len(plan.Unmet) != len(cheapest.Unmet) {
		return false, fmt.Errorf("it leaves %+v unmet, and the cheapest plan %+v", plan.Unmet, cheapest.Unmet)
	}
	if again := binpack.PackForRay(afterLaunches(p, plan)); len(again.Launch) > 0 {
		return false, fmt.Errorf("the next plan launches %v", again.Launch)
	}
	p.Groups, p.Demands = slices.Clone(p.Groups), slices.Clone(p.Demands)
	slices.Reverse(p.Groups)
	slices.Reverse(p.Demands)
	if reversed := binpack.PackForRay(p); !maps.Equal(reversed.Offerings, plan.Offerings) {
		return false, fmt.Errorf("it launches %v, but %v for the input in reverse", plan.Offerings, reversed.Offerings)
	}
	return !maps.Equal(plan.Offerings, cheapest.Offerings), nil
}

func TestPlansForRayAreValidAndStable(t *testing.T) {
	forAll(t, bounds{groups: 5, nodes: 3, demands: 4, count: 6}, func(t *rapid.T, p binpack.Problem, cheapest binpack.Plan) {
		if _, err := checkPlanForRay(p, cheapest); err != nil {
			t.Fatal(err)
		}
	})
}

func TestPlansForRayOnBursts(t *testing.T) {
	t.Parallel()
	changed := false
	for seed := range uint64(20) {
		p := generate.Burst(seed)
		differs, err := checkPlanForRay(p, binpack.Pack(p))
		if err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
		changed = changed || differs
	}
	if !changed {
		t.Error("every burst kept its cheapest plan")
	}
}

func TestSmallNodesJoinFirstAndAcceleratorsLast(t *testing.T) {
	order := list(resources(4, 0, 8), resources(4, 0, 16), resources(64, 0, 256), resources(4, 1, 16), resources(48, 4, 192))
	for i := 1; i < len(order); i++ {
		if binpack.CompareJoinOrder(order[i-1], order[i]) >= 0 || binpack.CompareJoinOrder(order[i], order[i-1]) <= 0 {
			t.Errorf("%v should join before %v", order[i-1], order[i])
		}
	}
}
