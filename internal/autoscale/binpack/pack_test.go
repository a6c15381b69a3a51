package binpack_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

type (
	problem  = binpack.Problem
	launches = map[string]int
)

// packCase is a problem and its expected plan.
type packCase struct {
	given  problem
	launch launches
	// needed is checked if given.
	needed []int
	// unmet has the kind, index, count and reason of each entry, and detail a part of the first one's sentence.
	unmet  []string
	detail string
}

func runCases(t *testing.T, cases map[string]packCase) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			p := withUsage(c.given)
			plan := binpack.Pack(p)
			var unmet []string
			for _, u := range plan.Unmet {
				unmet = append(unmet, fmt.Sprintf("%s %d: %d %s", u.Kind, u.Index, u.Count, u.Reason))
			}
			diff := cmp.Diff(c.launch, plan.Launch, cmpopts.EquateEmpty()) + cmp.Diff(c.unmet, unmet)
			if c.needed != nil {
				diff += cmp.Diff(c.needed, plan.Needed)
			}
			if diff != "" {
				t.Fatalf("(-want +got)\n%s", diff)
			}
			if c.detail != "" && !strings.Contains(plan.Unmet[0].Detail, c.detail) {
				t.Errorf("%q does not say %q", plan.Unmet[0].Detail, c.detail)
			}
			if err := checkPlan(p, plan); err != nil {
				t.Error(err)
			}
			if again := binpack.Pack(afterLaunches(p, plan)); len(again.Launch) > 0 {
				t.Errorf("the next plan launches %v", again.Launch)
			}
		})
	}
}

var (
	small = group("small", cpus(4), 1)
	large = group("large", cpus(16), 3)
	gpu   = group("gpu", resources(8, 2, 0), 5, label("accelerator", "t4"))
	inA   = group("a", cpus(4), 1, label("zone", "a"))
	inB   = group("b", cpus(4), 2, label("zone", "b"))
)

func TestSelectors(t *testing.T) {
	groups := list(inA, inB, group("nowhere", cpus(4), 1.5))
	cases := map[string]packCase{}
	for text, want := range map[string]string{
		"zone=b": "b", "zone=!a": "nowhere", "zone=in(b,c)": "b", "zone=!in(a,b)": "nowhere",
		"zone=exists()": "a", "zone=!exists()": "nowhere", "zone=exists() zone=!a": "b", "zone=b disk=!hdd": "b",
	} {
		cases[text] = packCase{given: problem{Groups: groups, Demands: list(tasks(1, cpus(1), text))}, launch: launches{want: 1}}
	}
	cases["no resources still need one matching node"] = packCase{
		given: problem{Groups: groups, Demands: list(tasks(1000, nil, "zone=b"))}, launch: launches{"b": 1},
	}
	cases["a task without resources fits a full node"] = packCase{
		given:  problem{Groups: groups, Nodes: list(running("n", inB, cpus(0))), Demands: list(tasks(5, nil, "zone=b"))},
		needed: list(1),
	}
	runCases(t, cases)
}

func TestPreferences(t *testing.T) {
	preferB := list(tasks(3, cpus(4), "zone=b", ""))
	zoneB := func(change func(*binpack.Group)) binpack.Group {
		return group("b", cpus(4), 2, label("zone", "b"), change)
	}
	suspended := zoneB(blocked(scheduling.ReasonSuspended))
	runCases(t, map[string]packCase{
		"hold whatever the price, and before room elsewhere": {
			given:  problem{Groups: list(inA, inB), Nodes: list(running("n", inA, cpus(4))), Demands: preferB},
			launch: launches{"b": 3}, needed: list(0),
		},
		"hold against priority": {
			given: problem{Groups: list(inA, zoneB(priority(-1))), Demands: preferB}, launch: launches{"b": 3},
		},
		"fall back at the limit": {
			given: problem{Groups: list(inA, zoneB(atMost(1))), Demands: preferB}, launch: launches{"a": 2, "b": 1},
		},
		"fall back during a back-off": {
			given: problem{Groups: list(inA, zoneB(blocked(scheduling.ReasonBackedOff))), Demands: preferB}, launch: launches{"a": 3},
		},
		"hold on a running node of a group that cannot grow": {
			given:  problem{Groups: list(inA, suspended), Nodes: list(running("n", suspended, cpus(4))), Demands: preferB},
			launch: launches{"a": 2}, needed: list(1),
		},
		"are tried in order": {
			given: problem{Groups: list(inA, inB), Demands: list(tasks(1, cpus(1), "zone=c", "zone=b", "zone=a"))}, launch: launches{"b": 1},
		},
	})
}

func TestFallbacksUseRunningNodesHoweverMany(t *testing.T) {
	p := problem{Groups: list(inA, group("b", cpus(4), 2, label("zone", "b"), atMost(1))), Demands: list(tasks(104, cpus(1), "zone=b", ""))}
	for i := range 100 {
		p.Nodes = append(p.Nodes, running(fmt.Sprint(i), inA, cpus(1+float64(i)/1000)))
	}
	runCases(t, map[string]packCase{"100 nodes that differ": {given: p, launch: launches{"b": 1}}})
}

func TestPinnedDemand(t *testing.T) {
	cluster := func(d scheduling.Demand) problem {
		return problem{Groups: list(small), Nodes: list(running("n1", small, cpus(1)), running("n2", small, cpus(2))), Demands: list(d)}
	}
	byResource := scheduling.Resources{scheduling.CPU: scheduling.One, "node:n1": scheduling.One / 1000}
	runCases(t, map[string]packCase{
		"by label": {
			given: cluster(tasks(3, cpus(1), "ray.io/node-id=n1")), needed: list(1, 0),
			unmet: list("demand 0: 2 pinned"), detail: "ray.io/node-id=n1",
		},
		"by resource":             {given: cluster(tasks(3, byResource)), needed: list(1, 0), unmet: list("demand 0: 2 pinned"), detail: "node:n1"},
		"to a node that is gone":  {given: cluster(tasks(1, cpus(1), "rayfleet.io/ip=10.0.0.9")), unmet: list("demand 0: 1 pinned")},
		"an exclusion can launch": {given: cluster(tasks(3, cpus(1), "ray.io/node-id=!n1")), launch: launches{"small": 1}},
	})
}

func TestAmounts(t *testing.T) {
	huge := group("huge", scheduling.Resources{scheduling.Memory: scheduling.QuantityOf(scheduling.MaxAmount)}, 1)
	runCases(t, map[string]packCase{
		"a fractional GPU stays within one device": {
			given: problem{Groups: list(gpu), Demands: list(tasks(3, resources(0, 0.6, 0)))}, launch: launches{"gpu": 2},
		},
		"fractions fill a device together": {
			given:  problem{Groups: list(gpu), Demands: list(tasks(2, resources(0, 0.6, 0)), tasks(2, resources(0, 0.4, 0)))},
			launch: launches{"gpu": 1},
		},
		"a whole GPU needs an idle device": {
			given:  problem{Groups: list(gpu), Demands: list(tasks(1, resources(0, 1, 0)), tasks(1, resources(0, 0.7, 0)), tasks(1, resources(0, 0.3, 0)))},
			launch: launches{"gpu": 1},
		},
		"tenths add up exactly": {
			given: problem{Groups: list(small), Demands: list(tasks(40, cpus(0.1)))}, launch: launches{"small": 1},
		},
		"memory times a count does not overflow": {
			given:  problem{Groups: list(huge), Demands: list(tasks(2_000_000_000, scheduling.Resources{scheduling.Memory: huge.Resources[scheduling.Memory] / 2}))},
			launch: launches{"huge": 1_000_000_000},
		},
		"nor does the sum of a STRICT_PACK group": {
			given: problem{Groups: list(huge), PlacementGroups: list(placementGroup(scheduling.StrictPack, tasks(19, huge.Resources)))},
			unmet: list("gang 0: 19 insufficient_resources"),
		},
	})
}

func TestChoiceOfGroup(t *testing.T) {
	unpricedGPU := group("gpu", resources(96, 1, 384), noPrice)
	runCases(t, map[string]packCase{
		"the cheapest mix": {
			given: problem{Groups: list(small, large), Demands: list(tasks(20, cpus(1)))}, launch: launches{"large": 1, "small": 1},
		},
		"fewer nodes at the same price": {
			given:  problem{Groups: list(group("small", cpus(4), 0), group("large", cpus(16), 0)), Demands: list(tasks(16, cpus(1)))},
			launch: launches{"large": 1},
		},
		"priority before price, up to the limit": {
			given:  problem{Groups: list(small, group("first", cpus(4), 90, priority(1), atMost(2))), Demands: list(tasks(3, cpus(4)))},
			launch: launches{"first": 2, "small": 1},
		},
		"room on a node that is needed anyway before priority": {
			given:  problem{Groups: list(gpu, group("first", cpus(4), 1, priority(1))), Demands: list(tasks(1, cpus(1)), tasks(1, resources(1, 1, 0)))},
			launch: launches{"gpu": 1},
		},
		"without prices a GPU node is the last resort": {
			given:  problem{Groups: list(unpricedGPU, group("tiny", cpus(1), noPrice)), Demands: list(tasks(96, cpus(1)))},
			launch: launches{"tiny": 96},
		},
		"without prices a GPU node is launched if nothing else fits": {
			given:  problem{Groups: list(unpricedGPU, group("tiny", cpus(1), noPrice)), Demands: list(tasks(1, cpus(2)))},
			launch: launches{"gpu": 1},
		},
	})
}

func TestLimits(t *testing.T) {
	under := func(limits binpack.Limits, groups ...binpack.Group) problem {
		return problem{Groups: groups, Demands: list(tasks(20, cpus(4))), Limits: limits}
	}
	runCases(t, map[string]packCase{
		"max_workers takes the nodes that serve most": {
			given:  under(binpack.Limits{MaxWorkers: new(2)}, small, group("large", cpus(16), 30)),
			launch: launches{"large": 2}, unmet: list("demand 0: 12 max_workers"),
		},
		"max_resources": {
			given:  under(binpack.Limits{MaxResources: scheduling.Resources{scheduling.CPU: scheduling.Units(22)}}, small, large),
			launch: launches{"large": 1, "small": 1}, unmet: list("demand 0: 15 max_resources"), detail: "CPU=22",
		},
		"max_hourly_cost is met to the cent": {
			given:  under(binpack.Limits{MaxHourlyCost: new(0.3)}, group("small", cpus(4), 0.1)),
			launch: launches{"small": 3}, unmet: list("demand 0: 17 max_hourly_cost"),
		},
		"departing nodes count": {
			given:  under(binpack.Limits{}, group("small", cpus(4), 1, atMost(3), departing(2))),
			launch: launches{"small": 1}, unmet: list("demand 0: 19 max_replicas"), detail: "being removed",
		},
		"constrained demand keeps its only group": {
			given: problem{
				Groups:  list(group("a", cpus(4), 1, label("zone", "a"), atMost(2), priority(1)), inB),
				Demands: list(tasks(2, cpus(4)), tasks(2, cpus(4), "zone=a", ""), tasks(2, cpus(4), "zone=a")),
			},
			launch: launches{"a": 2, "b": 4},
		},
	})
}

func TestMinimums(t *testing.T) {
	runCases(t, map[string]packCase{
		"are launched without demand": {
			given:  problem{Groups: list(group("small", cpus(4), 1, atLeast(3))), Nodes: list(running("n", small, cpus(4)))},
			launch: launches{"small": 2}, needed: list(0),
		},
		"take demand": {
			given:  problem{Groups: list(small, group("large", cpus(16), 30, atLeast(1))), Demands: list(tasks(16, cpus(1)))},
			launch: launches{"large": 1},
		},
		"come before demand": {
			given: problem{
				Groups: list(gpu, group("small", cpus(4), 1, atLeast(1))), Demands: list(tasks(1, resources(0, 1, 0))),
				Limits: binpack.Limits{MaxWorkers: new(1)},
			},
			launch: launches{"small": 1}, unmet: list("demand 0: 1 max_workers"),
		},
		"wait for another group's departures": {
			given: problem{
				Groups: list(group("old", cpus(4), 1, departing(1)), group("small", cpus(4), 1, atLeast(2))),
				Limits: binpack.Limits{MaxWorkers: new(2)},
			},
			launch: launches{"small": 1}, unmet: list("minimum 1: 1 max_workers"), detail: "being removed still count",
		},
	})
}

func TestReasons(t *testing.T) {
	asking := func(d scheduling.Demand, groups ...binpack.Group) problem {
		return problem{Groups: groups, Demands: list(d)}
	}
	fixed := group("fixed", cpus(4), 1, atMost(0), func(g *binpack.Group) { g.Fixed = true })
	backedOff := group("flaky", cpus(4), 2, blocked(scheduling.ReasonBackedOff))
	runCases(t, map[string]packCase{
		"labels": {
			given: asking(tasks(1, resources(0, 1, 0), "accelerator=h100"), small, gpu),
			unmet: list("demand 0: 1 no_matching_labels"), detail: `"gpu", with accelerator=t4 (needs accelerator=h100)`,
		},
		"resources": {
			given: asking(tasks(2, cpus(20)), small, large),
			unmet: list("demand 0: 2 insufficient_resources"), detail: `"large", with CPU=16 (needs 20)`,
		},
		"no groups":  {given: asking(tasks(1, cpus(1))), unmet: list("demand 0: 1 insufficient_resources"), detail: "no worker group"},
		"fixed size": {given: asking(tasks(1, cpus(1)), fixed), unmet: list("demand 0: 1 fixed_size"), detail: `"fixed"`},
		"suspended": {
			given: asking(tasks(1, cpus(1)), group("off", cpus(4), 1, blocked(scheduling.ReasonSuspended))), unmet: list("demand 0: 1 suspended"),
		},
		"a back-off is reported before a fixed size": {
			given: asking(tasks(1, cpus(1)), fixed, backedOff), unmet: list("demand 0: 1 backed_off"), detail: `"flaky"`,
		},
	})
}

func TestNeededNodes(t *testing.T) {
	runCases(t, map[string]packCase{
		"spare nodes are used last": {
			given:  problem{Groups: list(small, large), Nodes: list(spare("a", small), running("b", large, cpus(2))), Demands: list(tasks(2, cpus(1)))},
			needed: list(0, 1),
		},
		"the cheapest spare node is used before a launch": {
			given:  problem{Groups: list(small, large), Nodes: list(spare("a", large), spare("c", small), spare("b", small)), Demands: list(tasks(2, cpus(1)))},
			needed: list(0, 0, 1),
		},
		"demand keeps no node that it cannot run on": {
			given:  problem{Groups: list(small, gpu), Nodes: list(spare("a", small)), Demands: list(tasks(1, resources(1, 1, 0)))},
			launch: launches{"gpu": 1}, needed: list(0),
		},
	})
}

func TestTwoCostlyShapesShareNodesAmongHundredsOfRareOnes(t *testing.T) {
	p := problem{
		Groups:  []binpack.Group{group("cpu", resources(9, 0, 1), 0.6), group("memory", resources(1, 0, 9), 0.6), group("both", resources(10, 0, 10), 1)},
		Demands: []scheduling.Demand{{Resources: resources(9, 0, 1), Count: 1000}, {Resources: resources(1, 0, 9), Count: 1000}},
	}
	for i := range 300 {
		p.Demands = append(p.Demands, scheduling.Demand{Resources: resources(0.1, 0, float64(i+1)/1024), Count: 1})
	}
	// Apart, the two shapes cost 1,200.
	if plan := binpack.Pack(p); len(plan.Unmet) > 0 || plan.HourlyCost > 1010 {
		t.Errorf("the plan costs %g, launches %v and leaves %v", plan.HourlyCost, plan.Launch, plan.Unmet)
	}
}
