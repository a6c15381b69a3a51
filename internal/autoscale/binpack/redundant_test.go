package binpack_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// machinesAfter returns every machine that exists once a plan is carried out, with what the plan puts on it.
func machinesAfter(p binpack.Problem, plan binpack.Plan) []machine {
	var machines []machine
	used, launched := make([]int, len(p.Nodes)), offeringCounts{}
	for _, placement := range plan.Placements {
		machines = append(machines, slices.Repeat(list(machineOf(p, placement)), placement.Count)...)
		if placement.Node == binpack.NewNodes {
			launched[placement.Offering] += placement.Count
		} else {
			used[placement.Node] += placement.Count
		}
	}
	for i, n := range p.Nodes {
		machines = append(machines, slices.Repeat(list(runningMachine(n)), n.Count-used[i])...)
	}
	for _, id := range availableOfferings(p.Groups...) {
		machines = append(machines, slices.Repeat(list(newMachine(p, id)), plan.Offerings[id]-launched[id])...)
	}
	return machines
}

// canMoveAll reports whether all units of a machine fit on the hosts, with no unit on a later selector than before.
// It gives up after 500 steps, so it can wrongly say no, but never wrongly say yes.
func canMoveAll(hosts []machine, from machine) bool {
	steps := 0
	var move func(next, firstHost int) bool
	move = func(next, firstHost int) bool {
		if next == len(from.units) {
			return true
		}
		u, count := from.units[next], 1
		for u.placementGroup != nil && u.placementGroup.Strategy == scheduling.StrictPack && next+count < len(from.units) && from.units[next+count].placementGroup == u.placementGroup {
			count++
		}
		for i := firstHost; i < len(hosts) && steps < 500; i++ {
			before, fits := hosts[i], true
			for _, u := range from.units[next : next+count] {
				fits = fits && hosts[i].firstMatch(u.Demand) <= from.firstMatch(u.Demand) && hosts[i].certainlyFits(u.Demand)
				hosts[i] = hosts[i].with(u)
			}
			// Equal tasks use the hosts in order, so that the search does not try their permutations.
			again := 0
			if rest := from.units[next+count:]; len(rest) > 0 && u.placementGroup == nil && rest[0].placementGroup == nil && rest[0].Shape() == u.Shape() {
				again = i
			}
			if steps++; fits && hosts[i].validate() == nil && move(next+count, again) {
				return true
			}
			hosts[i] = before
		}
		return false
	}
	return move(0, 0)
}

func capacityConstraintsFit(p binpack.Problem, plan binpack.Plan, without binpack.OfferingID) bool {
	var machines []machine
	for _, n := range p.Nodes {
		n.Available = n.Total
		machines = append(machines, slices.Repeat(list(runningMachine(n)), n.Count)...)
	}
	for id, count := range plan.Offerings {
		if id == without {
			count--
		}
		machines = append(machines, slices.Repeat(list(newMachine(p, id)), count)...)
	}
	return !slices.ContainsFunc(p.CapacityConstraints, func(c binpack.CapacityConstraint) bool {
		return bruteForce(binpack.Problem{}, machines, c.Demands).unmet > 0
	})
}

// checkNoRedundantLaunch fails if a new machine is not needed for its tasks, a minimum or a capacity constraint.
func checkNoRedundantLaunch(p binpack.Problem, plan binpack.Plan) error {
	machines, tried := machinesAfter(p, plan), map[string]bool{}
	for i, m := range machines {
		if m.launched.Group == "" {
			continue
		}
		g := groupNamed(p, m.launched.Group)
		if g.Staying+plan.Launch[g.Name] <= g.Min {
			continue
		}
		content := fmt.Sprint(m.launched, m.units)
		if !tried[content] && canMoveAll(slices.Delete(slices.Clone(machines), i, i+1), m) && capacityConstraintsFit(p, plan, m.launched) {
			return fmt.Errorf("a new node of %s is redundant; it holds %v", g.Name, m.units)
		}
		tried[content] = true
	}
	return nil
}

// drawUnevenPrices generates very cheap and very expensive groups, with too much demand for the exact search.
// The groups may have no prices, and the cluster may have any one of its three limits.
func drawUnevenPrices(t *rapid.T) binpack.Problem {
	gen := generator{t, anyProblem}
	p := binpack.Problem{Groups: list(
		group("cpu", resources(pick(gen, 16.0, 4, 8), 0, 64), pick(gen, 0.7, 0.05, 0), label("zone", "a")),
		group("gpu", resources(pick(gen, 32.0, 96), pick(gen, 8.0, 4), 512), pick(gen, 30.0, 3, 98), label("zone", "a")),
		group("large", resources(48, 0, pick(gen, 96.0, 384)), pick(gen, 2.0, 3), label("zone", "b")),
	)}
	unpriced := gen.oneIn(2)
	for i := range p.Groups {
		if p.Groups[i].Max = pick(gen, 1000, 1000, 12, 5); unpriced {
			p.Groups[i].HourlyPrice = nil
		}
	}
	for i := range gen.between(0, 2) {
		p.Nodes = append(p.Nodes, gen.node(i, pick(gen, p.Groups...)))
	}
	p.Demands = list(tasks(gen.between(1, 12)*8, resources(pick(gen, 0.0, 1, 2), 1, 0)))
	for range gen.between(1, 3) {
		p.Demands = append(p.Demands, tasks(gen.between(1, 30)*10, resources(pick(gen, 1.0, 2, 3), 0, pick(gen, 0.0, 2, 7)), pick(gen, "", "", "zone=a")))
	}
	switch gen.between(0, 3) {
	case 1:
		p.Limits.MaxWorkers = new(gen.between(5, 30))
	case 2:
		p.Limits.MaxHourlyCost = new(float64(gen.between(1, 40) * 10))
	case 3:
		p.Limits.MaxResources = scheduling.Resources{scheduling.CPU: scheduling.Units(int64(gen.between(10, 100) * 10))}
	}
	return withUsage(p)
}

// drawPricedUnderMaxWorkers generates a few tasks for an expensive GPU node and many for a cheap CPU node,
// under a max_workers that is near the number of nodes that they need.
func drawPricedUnderMaxWorkers(t *rapid.T) binpack.Problem {
	gen := generator{t, anyProblem}
	return withUsage(binpack.Problem{
		Groups: list(
			group("cpu", cpus(pick(gen, 16.0, 8)), pick(gen, 0.05, 0.1)),
			group("large", cpus(48), 2),
			group("gpu", resources(96, 8, 0), pick(gen, 98.0, 30)),
		),
		Demands: list(tasks(gen.between(1, 3)*8, resources(0, 1, 0)), tasks(gen.between(7, 20)*10, cpus(pick(gen, 2.0, 1, 3)))),
		Limits:  binpack.Limits{MaxWorkers: new(gen.between(5, 30))},
	})
}

func TestNoLaunchIsRedundant(t *testing.T) {
	for name, draw := range map[string]func(*rapid.T) binpack.Problem{
		"tasks and placement groups": bounds{groups: 4, nodes: 5, demands: 5, count: 9, placementGroups: 3}.draw,
		"capacity constraints":       bounds{groups: 3, nodes: 2, demands: 3, count: 4, capacityConstraints: 2, plain: true}.draw,
		"uneven prices":              drawUnevenPrices,
		"prices under max_workers":   drawPricedUnderMaxWorkers,
	} {
		t.Run(name, func(t *testing.T) {
			forAllDrawn(t, draw, func(t *rapid.T, p binpack.Problem, plan binpack.Plan) {
				if err := errors.Join(checkPlan(p, plan), checkNoRedundantLaunch(p, plan)); err != nil {
					t.Fatal(err)
				}
				if again := binpack.Pack(afterLaunches(p, plan)); len(again.Launch) > 0 {
					t.Fatalf("the next plan launches %v", again.Launch)
				}
			})
		})
	}
}

func TestCPUWorkUsesTheRoomOnNewGPUNodes(t *testing.T) {
	unpriced := list(group("cpu", cpus(8), noPrice), group("gpu", resources(48, 8, 0), noPrice))
	priced := list(group("cpu", cpus(8), 0.3), group("gpu", resources(48, 8, 0), 12))
	gpuTasks, cpuTasks := tasks(96, resources(0, 1, 0)), tasks(550, cpus(1))
	runCases(t, map[string]packCase{
		"without prices": {given: problem{Groups: unpriced, Demands: list(gpuTasks, cpuTasks)}, launch: launches{"gpu": 12}},
		"with prices, under max_workers": {
			given: problem{
				Groups:  list(group("cpu", cpus(16), 0.05), group("large", cpus(48), 2), group("gpu", resources(96, 8, 0), 98)),
				Demands: list(tasks(8, resources(0, 1, 0)), tasks(70, cpus(2))), Limits: binpack.Limits{MaxWorkers: new(13)},
			},
			launch: launches{"gpu": 1, "cpu": 3},
		},
		"when the GPU nodes are for a capacity constraint, and other demand waits for a limit": {
			given: problem{
				Groups:  append(slices.Clone(priced), group("tpu", scheduling.Resources{"TPU": scheduling.One}, 1, atMost(0))),
				Demands: list(cpuTasks, tasks(1, scheduling.Resources{"TPU": scheduling.One})), CapacityConstraints: list(capacityConstraint(gpuTasks)),
			},
			launch: launches{"gpu": 12}, unmet: list("demand 1: 1 max_replicas"),
		},
	})
}
