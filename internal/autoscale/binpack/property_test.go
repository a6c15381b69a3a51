package binpack_test

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scenario"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scenario/generate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// TestMain fixes the seed. To explore further, pass -rapid.seed=0 -rapid.checks=10000.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "100", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func asScenario(t rapid.TB, p binpack.Problem) string {
	text, err := json.Marshal(scenario.FromProblem(p))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// forAll checks a property of the plans for generated problems. A failure prints a scenario for the simulate command.
func forAll(t *testing.T, b bounds, property func(*rapid.T, binpack.Problem, binpack.Plan)) {
	forAllDrawn(t, b.draw, property)
}

func forAllDrawn(t *testing.T, draw func(*rapid.T) binpack.Problem, property func(*rapid.T, binpack.Problem, binpack.Plan)) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		p := rapid.Custom(draw).Draw(t, "problem")
		before := asScenario(t, p)
		plan := binpack.Pack(p)
		t.Logf("scenario: %s\nplan: %+v", before, plan)
		if asScenario(t, p) != before {
			t.Fatal("Pack changed its input")
		}
		property(t, p, plan)
	})
}

func TestPlansAreValid(t *testing.T) {
	forAll(t, anyProblem, func(t *rapid.T, p binpack.Problem, plan binpack.Plan) {
		if err := checkPlan(p, plan); err != nil {
			t.Fatal(err)
		}
	})
}

func TestPlanningAgainAddsNothing(t *testing.T) {
	forAll(t, anyProblem, func(t *rapid.T, p binpack.Problem, plan binpack.Plan) {
		if again := binpack.Pack(afterLaunches(p, plan)); len(again.Launch) > 0 {
			t.Fatalf("the next plan launches %v", again.Launch)
		}
	})
}

func TestRemovingUnneededSparesLaunchesNothing(t *testing.T) {
	unlimited := func(p binpack.Problem, plan binpack.Plan) bool {
		return len(plan.Unmet) == 0 && p.Limits.MaxWorkers == nil && p.Limits.MaxHourlyCost == nil && p.Limits.MaxResources == nil
	}
	forAll(t, anyProblem, func(t *rapid.T, p binpack.Problem, plan binpack.Plan) {
		p = afterLaunches(p, plan)
		plan = binpack.Pack(p)
		for i, n := range p.Nodes {
			if g := groupNamed(p, n.Group); n.Spare && g.Min == 0 && g.Max > 100 {
				p.Nodes[i].Count = plan.Needed[i]
			}
		}
		p.Nodes = slices.DeleteFunc(p.Nodes, func(n binpack.Node) bool { return n.Count == 0 })
		if again := binpack.Pack(withUsage(p)); unlimited(p, plan) && len(again.Launch) > 0 {
			t.Fatalf("without its spare nodes the cluster launches %v", again.Launch)
		}
	})
}

func TestInputOrderIsIrrelevant(t *testing.T) {
	neededByID := func(p binpack.Problem, plan binpack.Plan) map[string]int {
		needed := map[string]int{}
		for i, n := range p.Nodes {
			needed[n.ID] = plan.Needed[i]
		}
		return needed
	}
	forAll(t, anyProblem, func(t *rapid.T, p binpack.Problem, plan binpack.Plan) {
		q := p
		q.Groups, q.Nodes, q.Demands = shuffled(t, p.Groups), shuffled(t, p.Nodes), shuffled(t, p.Demands)
		q.PlacementGroups, q.CapacityConstraints = shuffled(t, p.PlacementGroups), shuffled(t, p.CapacityConstraints)
		for i := range q.PlacementGroups {
			q.PlacementGroups[i].Bundles = shuffled(t, q.PlacementGroups[i].Bundles)
		}
		other := binpack.Pack(q)
		if diff := cmp.Diff(plan.Offerings, other.Offerings) + cmp.Diff(neededByID(p, plan), neededByID(q, other)); diff != "" {
			t.Fatal(diff)
		}
	})
}

func shuffled[T any](t *rapid.T, list []T) []T { return rapid.Permutation(list).Draw(t, "order") }

// certainlyFits reports whether one more unit fits. It says no to a GPU request on a machine that holds fractional GPUs,
// because the checker might fit it by moving fractions between devices, which Ray never does.
func (m machine) certainlyFits(d scheduling.Demand) bool {
	holdsFractions := slices.ContainsFunc(m.units, func(u unit) bool { return !u.Resources[scheduling.GPU].IsWhole() })
	return m.with(unit{Demand: d}).validate() == nil && (d.Resources[scheduling.GPU] == 0 || !holdsFractions)
}

// machinesWithCapacityAfter returns the machines that exist after a plan, and one more of each offering that the limits allow.
func machinesWithCapacityAfter(p binpack.Problem, plan binpack.Plan) []machine {
	var machines []machine
	used := make([]int, len(p.Nodes))
	for _, placement := range plan.Placements {
		machines = append(machines, machineOf(p, placement))
		if placement.Node != binpack.NewNodes {
			used[placement.Node] += placement.Count
		}
	}
	for i, n := range p.Nodes {
		if used[i] < n.Count {
			machines = append(machines, runningMachine(n))
		}
	}
	for _, id := range availableOfferings(p.Groups...) {
		if withinLimits(p, oneMore(plan.Offerings, id)) {
			machines = append(machines, newMachine(p, id))
		}
	}
	return machines
}

func TestNoUnmetDemandOrFallbackWhileCapacityIsFree(t *testing.T) {
	forAll(t, anyProblem, func(t *rapid.T, p binpack.Problem, plan binpack.Plan) {
		worstSelector := make([]int, len(p.Demands))
		for _, placement := range plan.Placements {
			for _, share := range placement.Demands {
				worstSelector[share.Demand] = max(worstSelector[share.Demand], machineOf(p, placement).firstMatch(p.Demands[share.Demand]))
			}
		}
		for _, m := range machinesWithCapacityAfter(p, plan) {
			for i, d := range p.Demands {
				if m.certainlyFits(d) && (unmetOf(plan, binpack.KindDemand, i) > 0 || m.firstMatch(d) < worstSelector[i]) {
					t.Fatalf("demand %d would be better off on %+v", i, m)
				}
			}
		}
	})
}

func TestCapacityConstraintsFitTheKeptNodes(t *testing.T) {
	forAll(t, bounds{groups: 3, nodes: 3, demands: 2, count: 2, capacityConstraints: 2}, func(t *rapid.T, p binpack.Problem, plan binpack.Plan) {
		var kept []machine
		for i, n := range afterLaunches(p, plan).Nodes {
			if n.Available = n.Total; i < len(p.Nodes) {
				n.Count = plan.Needed[i]
			}
			kept = append(kept, slices.Repeat([]machine{runningMachine(n)}, n.Count)...)
		}
		for i, constraint := range p.CapacityConstraints {
			if unmetOf(plan, binpack.KindCapacityConstraint, i) == 0 && bruteForce(binpack.Problem{}, kept, constraint.Demands).unmet > 0 {
				t.Fatalf("capacity constraint %d does not fit", i)
			}
		}
	})
}

func TestTinyPlansAreNearTheOptimum(t *testing.T) {
	forAll(t, tinyProblem, func(t *rapid.T, p binpack.Problem, plan binpack.Plan) {
		var running []machine
		for _, n := range p.Nodes {
			running = append(running, slices.Repeat([]machine{runningMachine(n)}, n.Count)...)
		}
		best, unmet := bruteForce(p, running, p.Demands), 0
		for _, u := range plan.Unmet {
			unmet += u.Count
		}
		if unmet != best.unmet || plan.HourlyCost > 1.03*best.cost+1e-9 {
			t.Fatalf("%d are unmet at a cost of %g; the optimum is %+v", unmet, plan.HourlyCost, best)
		}
	})
}

// Large problems reach code that small ones do not: batches, greedy filling and exhausted budgets.
func TestLargePlans(t *testing.T) {
	halfLaunched := func(p binpack.Problem) binpack.Problem {
		launch := maps.Clone(binpack.Pack(p).Offerings)
		for name := range launch {
			launch[name] /= 2
		}
		launch[binpack.OfferingID{Group: p.Groups[2].Name}] += 3
		return afterLaunches(p, binpack.Plan{Offerings: launch})
	}
	limited := generate.Skewed(2, 300)
	limited.Limits = binpack.Limits{MaxWorkers: new(40), MaxResources: scheduling.Resources{scheduling.GPU: scheduling.Units(50)}}
	limitedOfferings := generate.Flexible(2, 200, 100)
	limitedOfferings.Groups[0].Max, limitedOfferings.Groups[0].Spread, limitedOfferings.Limits.MaxHourlyCost = 12, true, new(30.0)
	for name, problem := range map[string]func() binpack.Problem{
		"mixed":             func() binpack.Problem { return generate.Mixed(1, 20, 60) },
		"half launched":     func() binpack.Problem { return halfLaunched(generate.Mixed(2, 20, 60)) },
		"skewed":            func() binpack.Problem { return generate.Skewed(1, 400) },
		"limited":           func() binpack.Problem { return limited },
		"offerings":         func() binpack.Problem { return generate.Flexible(1, 200, 100) },
		"limited offerings": func() binpack.Problem { return limitedOfferings },
		"backlog":           func() binpack.Problem { return generate.Backlog(1) },
		"busy":              func() binpack.Problem { return generate.Busy(1, 500, 250) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := problem()
			plan := binpack.Pack(p)
			if err := checkPlan(p, plan); err != nil {
				t.Error(err)
			}
			if again := binpack.Pack(afterLaunches(p, plan)); len(again.Launch) > 0 {
				t.Errorf("the next plan launches %v", again.Launch)
			}
			slices.Reverse(p.Groups)
			slices.Reverse(p.Nodes)
			slices.Reverse(p.Demands)
			if diff := cmp.Diff(plan.Offerings, binpack.Pack(p).Offerings); diff != "" {
				t.Errorf("the input in reverse gives other launches:\n%s", diff)
			}
		})
	}
}
