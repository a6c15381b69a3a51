//go:build acceptance

package acceptance

import (
	"math"
	"slices"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/aws/awstest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

// dearAndCheap has a group of 8-CPU nodes at 8.00 an hour, and one of 4-CPU nodes at 0.10.
func (s *fixture) dearAndCheap(dear string) string {
	return s.config(`
resource "rayfleet_cluster" "main" { name = %q }
resource "rayfleet_node_type" "all" {
  for_each     = { dear = { cpus = 8, price = 8 }, cheap = { cpus = 4, price = 0.1 } }
  cluster      = rayfleet_cluster.main.id
  name         = each.key
  resources    = { CPU = each.value.cpus }
  hourly_price = each.value.price
  env          = { RAY_enable_worker_prestart = "0" }
}
resource "rayfleet_worker_group" "dear" {
  cluster   = rayfleet_cluster.main.id
  name      = "dear"
  node_type = rayfleet_node_type.all["dear"].name
  %s
}
resource "rayfleet_worker_group" "cheap" {
  cluster      = rayfleet_cluster.main.id
  name         = "cheap"
  node_type    = rayfleet_node_type.all["cheap"].name
  idle_timeout = "15s"
}
`, s.name, dear)
}

// startActor returns the VM and the process of a new Resident.
func (d *driver) startActor(name, options string) resident {
	d.Helper()
	d.do("%s = Resident.options(%s).remote()", name, options)
	return d.findActor(name)
}

type resident struct {
	VM  string
	PID int
}

func (d *driver) findActor(name string) resident {
	d.Helper()
	return ask[resident](d, "get(%s.where.remote())", name)
}

func (s *fixture) awaitStays(vm string, reason fleet.StayReason) (status lifecycle.Status) {
	s.Helper()
	s.eventually(vm+" stays for the reason "+string(reason), func() bool {
		status = s.status()
		return slices.ContainsFunc(status.Nodes, func(node fleet.NodeReport) bool { return node.ID == vm && node.Stays == reason })
	})
	return status
}

func TestConsolidationMovesOnlyActorsThatMayRestart(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	w := s.newWorkspace(s.dearAndCheap("min_replicas = 3"))
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	d := s.startDriver()
	// The actors end with the driver. Otherwise destroy would wait for them.
	defer d.stop()

	// The burst leaves room for one actor on the first node, and for two on the second. The actors keep off the third.
	const movable = "num_cpus=1, max_restarts=1, max_task_retries=-1"
	dear := s.awaitSize("dear", 3)
	on := func(vm string) string { return `label_selector={"rayfleet.io/hostname": "` + vm + `"}` }
	d.startActor("first", "num_cpus=7, "+on(dear[0]))
	d.startActor("second", "num_cpus=6, "+on(dear[1]))
	fixed := d.startActor("fixed", "num_cpus=1, "+on(dear[2]))
	for _, name := range []string{"a", "b", "c"} {
		d.startActor(name, movable+", "+on("!"+dear[2]))
	}
	d.do("ray.kill(first); ray.kill(second)")
	w.write(s.dearAndCheap(""))
	w.run(succeeds, "apply", "-auto-approve")
	s.eventually("status shows the saving", func() bool { return math.Abs(s.status().Cost.ReclaimableHourly-15.9) < 1e-6 })
	s.awaitStays(dear[0], fleet.StaysNotEnabled)

	w.write(s.dearAndCheap(`consolidation = { after = "3s" }`))
	w.run(succeeds, "apply", "-auto-approve")
	s.awaitSize("dear", 1)
	cheap := s.awaitSize("cheap", 1)[0]
	for _, name := range []string{"a", "b", "c"} {
		if vm := d.findActor(name).VM; vm != cheap {
			t.Errorf("actor %s is on %s, not on %s", name, vm, cheap)
		}
	}
	// If the move had used up the actors' one restart, the node would stay for that.
	if cost := s.awaitStays(cheap, fleet.StaysForNoSaving).Cost; math.Abs(cost.Hourly-8.1) > 1e-6 || cost.ReclaimableHourly != 0 {
		t.Errorf("the cost is %+v", cost)
	}
	if s.awaitStays(dear[2], fleet.StaysForActor); d.findActor("fixed") != fixed {
		t.Error("the actor that may not restart has been touched")
	}
	marked := d.startActor("marked", movable+`, label_selector={"rayfleet.io/do-not-disturb": "!false"}`)
	s.awaitStays(marked.VM, fleet.StaysUndisturbed)
	page, err := s.rayfleet("report", s.name)
	s.must(err)
	s.requireContains(page, "Consolidation would have saved", fleet.StaysUndisturbed.Explain())
	w.requireEmptyPlans()
}

func TestDrainReplacesANodeAndLetsItsTaskFinish(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	w := s.newWorkspace(s.dearAndCheap("max_replicas = 0"))
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	d := s.startDriver()
	// The actors end with the driver. Otherwise destroy would wait for them.
	defer d.stop()
	before := d.startActor("a", "max_restarts=-1, max_task_retries=-1")
	d.occupy("task", 1)
	s.awaitStays(before.VM, fleet.StaysForTasks)

	for node, want := range map[string]string{"typo": `has no worker "typo"`, s.status().HeadID: "only workers can be drained"} {
		if _, err := s.rayfleet("drain", s.name, node); err == nil {
			t.Errorf("%s could be drained", node)
		} else {
			s.requireContains(err.Error(), want)
		}
	}
	output, err := s.rayfleet("drain", s.name, before.VM)
	s.must(err)
	s.requireContains(output, "the drain command asked for it")
	var replacement []string
	s.eventually("the node drains", func() bool {
		status := s.status()
		replacement = nodes(status, "cheap", fleet.NodeReady)
		return len(nodes(status, "cheap", fleet.NodeDraining)) == 1
	})
	w.requireEmptyPlans()
	if len(replacement) != 1 || d.findActor("a") != before {
		t.Fatalf("when the drain began the ready nodes were %v, and the actor is now %v", replacement, d.findActor("a"))
	}
	d.finish("task")
	if after := s.awaitSize("cheap", 1); !slices.Equal(after, replacement) || d.findActor("a").VM != after[0] {
		t.Errorf("the replacement was %v, the nodes are %v, and the actor is %v", replacement, after, d.findActor("a"))
	}
}

func TestARebalanceRecommendationReplacesASpotNode(t *testing.T) {
	t.Parallel()
	s := newEmulatedFixture(t, "aws")
	s.bootVMs()
	w := s.newWorkspace(s.cluster(`market = "spot"`) + s.group("cpu", s.account.SmallType, "min_replicas = 1"))
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	first := s.awaitSize("cpu", 1)[0]

	s.emulator.(*awstest.Emulator).RecommendRebalance(first)
	s.eventually("only a replacement is left", func() bool {
		status := s.status()
		if len(nodes(status, "cpu", fleet.NodeReady)) == 0 {
			t.Fatalf("the node was drained before its replacement joined: %+v", status.Nodes)
		}
		return !slices.Contains(nodes(status, "cpu"), first)
	})
	events, err := s.rayfleet("events", s.name)
	s.must(err)
	s.requireContains(events, string(fleet.EventRebalance), "replacing "+first)
	w.requireEmptyPlans()
}
