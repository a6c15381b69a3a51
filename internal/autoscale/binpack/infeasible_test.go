package binpack_test

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func TestInfeasibleVersusQueuedDemand(t *testing.T) {
	two, none := group("two", cpus(4), 1, atMost(2)), group("none", cpus(4), 1, atMost(0))
	full := list(running("n1", two, cpus(0)), running("n2", two, cpus(0)))
	spread := func(bundles int) []scheduling.PlacementGroup {
		return list(placementGroup(scheduling.StrictSpread, tasks(bundles, cpus(1))))
	}
	task, gpuTask := list(tasks(1, cpus(1))), list(tasks(1, resources(0, 1, 0)))
	head := binpack.Node{Count: 1, Total: scheduling.Resources{scheduling.CPU: scheduling.One, "licence": scheduling.One}}
	pinned := list(tasks(1, cpus(1), "ray.io/node-id=n1"))
	type limits = binpack.Limits
	const queued = ""
	for name, c := range map[string]struct {
		given problem
		// want is the reason and the end of the detail.
		reason scheduling.Reason
		want   string
	}{
		"STRICT_SPREAD beyond max_replicas":  {problem{Groups: list(two), PlacementGroups: spread(3)}, "max_replicas", `raise max_replicas of group "two" from 2 to 3`},
		"the same while its nodes are busy":  {problem{Groups: list(two), Nodes: full, PlacementGroups: spread(3)}, "max_replicas", "from 2 to 3"},
		"STRICT_SPREAD behind busy nodes":    {problem{Groups: list(two), Nodes: full, PlacementGroups: spread(2)}, "max_replicas", queued},
		"STRICT_SPREAD that can use a head":  {problem{Groups: list(two), Nodes: append(full[:2:2], head), PlacementGroups: spread(3)}, "max_replicas", queued},
		"STRICT_SPREAD over two full groups": {problem{Groups: list(two, group("one", cpus(4), 2, atMost(1))), PlacementGroups: spread(4)}, "max_replicas", `"two" from 2 to 3`},
		"the last bundle of a STRICT_SPREAD group": {
			problem{Groups: list(two), Nodes: list(running("n1", two, cpus(3), "pg"), running("n2", two, cpus(3), "pg")), PlacementGroups: spread(1)},
			"max_replicas", "from 2 to 3",
		},
		"PACK beyond max_replicas": {problem{Groups: list(two), PlacementGroups: list(placementGroup(scheduling.Pack, tasks(5, cpus(3))))}, "max_replicas", "from 2 to 5"},
		"STRICT_PACK beyond a node": {
			problem{Groups: list(two), PlacementGroups: list(placementGroup(scheduling.StrictPack, tasks(5, cpus(1))))}, "insufficient_resources", "CPU=4 (needs 5)",
		},
		"max_workers alone": {
			problem{Groups: list(none, small), PlacementGroups: spread(3), Limits: limits{MaxWorkers: new(1)}}, "max_workers", "raise the cluster's max_workers from 1 to 3",
		},
		"two limits": {
			problem{Groups: list(two), PlacementGroups: spread(3), Limits: limits{MaxWorkers: new(1)}}, "max_replicas", "from 2 to 3, and the cluster's max_workers from 1 to 3",
		},
		"max_resources": {
			problem{Groups: list(gpu), Demands: gpuTask, Limits: limits{MaxResources: scheduling.Resources{scheduling.GPU: scheduling.One}}}, "max_resources", "for GPU from 1 to 2",
		},
		"a node that costs more than max_hourly_cost": {
			problem{Groups: list(gpu), Demands: gpuTask, Limits: limits{MaxHourlyCost: new(0.3)}}, "max_hourly_cost", "max_hourly_cost from 0.3 to 5",
		},
		"such a node that is running": {problem{Groups: list(two), Nodes: full, Demands: task, Limits: limits{MaxHourlyCost: new(0.3)}}, "max_replicas", queued},
		"other workers fill max_workers": {
			problem{Groups: list(two, gpu), Nodes: full, Demands: gpuTask, Limits: limits{MaxWorkers: new(2)}}, "max_workers", queued,
		},
		"another group's minimum fills max_workers": {
			problem{Groups: list(group("kept", cpus(4), 1, atLeast(2)), gpu), Demands: gpuTask, Limits: limits{MaxWorkers: new(2)}},
			"max_workers", "from 2 to 3. Each group's minimum size counts against the cluster's limits",
		},
		"a minimum beyond max_workers": {
			problem{Groups: list(group("kept", cpus(4), 1, atLeast(3))), Limits: limits{MaxWorkers: new(2)}},
			"max_workers", "from 2 to 3. Each group's minimum size counts against the cluster's limits",
		},
		"max_replicas of 0": {problem{Groups: list(none), Demands: task}, "max_replicas", `"none" from 0 to 1`},
		"a fixed size": {
			problem{Groups: list(group("fixed", cpus(4), 1, atLeast(1), atMost(1), func(g *binpack.Group) { g.Fixed = true })), PlacementGroups: spread(2)},
			"fixed_size", `raise replicas of group "fixed" from 1 to 2`,
		},
		"more tasks than the limits hold":              {problem{Groups: list(two), Demands: list(tasks(100, cpus(1)))}, "max_replicas", queued},
		"a capacity constraint beyond the limits":      {problem{Groups: list(two), CapacityConstraints: list(capacityConstraint(tasks(100, cpus(1))))}, "max_replicas", "from 2 to 25"},
		"a capacity constraint behind departing nodes": {problem{Groups: list(group("g", cpus(4), 1, atMost(2), departing(1))), CapacityConstraints: list(capacityConstraint(tasks(8, cpus(1))))}, "max_replicas", queued},
		"a suspended group":                            {problem{Groups: list(group("g", cpus(4), 1, blocked(scheduling.ReasonSuspended))), Demands: task}, "suspended", queued},
		"a backed-off group that is small":             {problem{Groups: list(group("g", cpus(4), 1, atMost(2), blocked(scheduling.ReasonBackedOff))), PlacementGroups: spread(3)}, "max_replicas", "from 2 to 3"},
		"a resource that a busy head has":              {problem{Groups: list(two), Nodes: list(head), Demands: list(tasks(1, scheduling.Resources{"licence": scheduling.One}))}, "insufficient_resources", queued},
		"a resource that no node has":                  {problem{Groups: list(two), Nodes: full, Demands: gpuTask}, "insufficient_resources", "GPU=0 (needs 1)"},
		"a pin to a node that is busy":                 {problem{Groups: list(two), Nodes: full, Demands: pinned}, "pinned", queued},
		"a pin to a node that does not run":            {problem{Groups: list(two), Demands: pinned}, "pinned", "remove the pin"},
	} {
		t.Run(name, func(t *testing.T) {
			p := withUsage(c.given)
			unmet := binpack.MarkInfeasible(p, binpack.Pack(p).Unmet)
			if len(unmet) != 1 || unmet[0].Reason != c.reason || unmet[0].Infeasible != (c.want != queued) || !strings.HasSuffix(unmet[0].Detail, c.want) {
				t.Fatalf("got %+v, want %s and %q", unmet, c.reason, c.want)
			}
		})
	}
}

func TestDetailOfTaskThatFitsOnlyABusyNode(t *testing.T) {
	runCases(t, map[string]packCase{"a resource of the head": {
		given: problem{Groups: list(small), Nodes: list(binpack.Node{Count: 1, Total: cpus(8)}), Demands: list(tasks(1, cpus(8)))},
		unmet: list("demand 0: 1 insufficient_resources"), detail: "it must wait for room on a running node",
	}})
}

// withOnlyEntry returns a problem with one unmet entry as its only demand. Its nodes are idle, and no group or offering is blocked.
func withOnlyEntry(p binpack.Problem, u binpack.Unmet, nodes []binpack.Node) binpack.Problem {
	q := binpack.Problem{Groups: slices.Clone(p.Groups), Limits: p.Limits}
	for i := range q.Groups {
		g := &q.Groups[i]
		g.Blocked, g.Departing, g.InstanceTypes = "", 0, slices.Clone(g.InstanceTypes)
		for j := range g.InstanceTypes {
			t := &g.InstanceTypes[j]
			t.Offerings = slices.Clone(t.Offerings)
			for k := range t.Offerings {
				t.Offerings[k].Unavailable = false
			}
		}
	}
	for _, n := range nodes {
		n.Available = n.Total
		q.Nodes = append(q.Nodes, n)
	}
	switch u.Kind {
	case binpack.KindDemand:
		q.Demands = list(p.Demands[u.Index])
		q.Demands[0].Count = 1
	case binpack.KindPlacementGroup:
		q.PlacementGroups = list(p.PlacementGroups[u.Index])
	case binpack.KindCapacityConstraint:
		q.CapacityConstraints = list(p.CapacityConstraints[u.Index])
	}
	return withUsage(q)
}

var raiseAdvice = regexp.MustCompile(`(max_replicas|max_workers|max_hourly_cost|max_resources)(?: of group "(\w+)"| for (\w+))? from \S+ to (\d+(?:\.\d+)?)`)

// withRaisedLimits raises the limits as a detail advises.
func withRaisedLimits(p binpack.Problem, detail string) binpack.Problem {
	for _, match := range raiseAdvice.FindAllStringSubmatch(detail, -1) {
		switch value, _ := strconv.ParseFloat(match[4], 64); match[1] {
		case "max_replicas":
			groupNamed(p, match[2]).Max = int(value)
		case "max_workers":
			p.Limits.MaxWorkers = new(int(value))
		case "max_hourly_cost":
			p.Limits.MaxHourlyCost = &value
		case "max_resources":
			p.Limits.MaxResources = scheduling.Resources{match[3]: scheduling.QuantityOf(math.Ceil(value))}
		}
	}
	return p
}

func TestRaisingTheNamedLimitsMakesDemandFeasible(t *testing.T) {
	forAll(t, anyProblem, func(t *rapid.T, p binpack.Problem, plan binpack.Plan) {
		for _, u := range binpack.MarkInfeasible(p, plan.Unmet) {
			if !u.Infeasible || u.Kind == binpack.KindMinimum {
				continue
			}
			isServed := func(q binpack.Problem) bool { return unmetOf(binpack.Pack(q), u.Kind, 0) == 0 }
			holders := slices.DeleteFunc(slices.Clone(p.Nodes), func(n binpack.Node) bool {
				return u.Kind != binpack.KindPlacementGroup || !slices.Contains(n.PlacementGroups, p.PlacementGroups[u.Index].ID)
			})
			if isServed(withOnlyEntry(p, u, p.Nodes)) || isServed(withOnlyEntry(p, u, holders)) {
				t.Fatalf("%+v fits an idle cluster", u)
			}
			// An unmet minimum would use the raised limit first.
			q := withOnlyEntry(p, u, holders)
			minimumsFit := !slices.ContainsFunc(binpack.Pack(q).Unmet, func(u binpack.Unmet) bool { return u.Kind == binpack.KindMinimum })
			if raiseAdvice.MatchString(u.Detail) && minimumsFit && !isServed(withRaisedLimits(q, u.Detail)) {
				t.Fatalf("%+v is still unmet with those limits", u)
			}
		}
	})
}
