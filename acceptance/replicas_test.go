//go:build acceptance

package acceptance

import (
	"fmt"
	"slices"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/config"
	"github.com/hashicorp/terraform-plugin-testing/helper/resource"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const groupAddress = "rayfleet_worker_group.cpu"

// oneGroup is a cluster with the group cpu, whose nodes have one CPU.
func (s *fixture) oneGroup(cluster, group string) string {
	return s.config(`
resource "rayfleet_cluster" "main" {
  name = %q
  %s
}
resource "rayfleet_node_type" "cpu" {
  cluster = rayfleet_cluster.main.id
  name    = "cpu"
}
resource "rayfleet_worker_group" "cpu" {
  cluster   = rayfleet_cluster.main.id
  name      = "cpu"
  node_type = rayfleet_node_type.cpu.name
  %s
}
`, clusterName, cluster, group)
}

func TestScalingNeverShowsInAPlan(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	var (
		d   *driver
		vms []string
	)
	sized := func(replicas int, idle string) string {
		return fmt.Sprintf("max_replicas = 2\n replicas = %d\n idle_timeout = %q", replicas, idle)
	}
	const edited = `labels = { team = "ml" }`
	unknownSwitch := `
resource "terraform_data" "switch" { input = true }
`
	s.steps(resource.TestStep{
		Config: s.oneGroup("", sized(1, "1h")),
		PostApplyFunc: func() {
			seeded := s.awaitSize("cpu", 1)
			d = s.startDriver()
			if vms = d.occupy("work", 2); !slices.Contains(vms, seeded[0]) {
				t.Fatalf("the tasks ran on %v, and not on the starting node %s", vms, seeded[0])
			}
			s.requireNodes("cpu", vms...)
			s.stepsWorkspace().requireEmptyPlans()
		},
	}, resource.TestStep{
		// An unrelated edit starts and stops nothing.
		Config:           s.oneGroup(edited, sized(1, "2h")),
		ConfigPlanChecks: updatesInPlace(groupAddress),
		PostApplyFunc:    func() { s.requireNodes("cpu", vms...) },
	}, resource.TestStep{
		// An autoscaling that is unknown at plan time moves no node either.
		Config: s.oneGroup(edited, sized(1, "1s")+"\n autoscaling = terraform_data.switch.output") + unknownSwitch,
		PostApplyFunc: func() {
			s.requireNodes("cpu", vms...)
			d.finish("work")
			s.awaitSize("cpu", 0)
			s.stepsWorkspace().requireEmptyPlans()
		},
	})
}

func TestAFixedGroupHasExactlyItsReplicas(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	var (
		d   *driver
		vms []string
	)
	step := func(autoscaling bool, replicas int64, after func()) resource.TestStep {
		return resource.TestStep{
			Config: s.oneGroup("", "autoscaling = var.autoscaling\n replicas = var.replicas\n idle_timeout = \"1h\"") + `
variable "autoscaling" { type = bool }
variable "replicas" { type = number }
`,
			ConfigVariables: config.Variables{"autoscaling": config.BoolVariable(autoscaling), "replicas": config.IntegerVariable(replicas)},
			PostApplyFunc:   after,
		}
	}
	inPlace := func(step resource.TestStep) resource.TestStep {
		step.ConfigPlanChecks = updatesInPlace(groupAddress)
		return step
	}
	s.steps(step(false, 1, func() {
		// Apply has waited for the node.
		if vms = nodes(s.status(), "cpu", fleet.NodeReady); len(vms) != 1 {
			t.Fatalf("after apply the ready nodes are %v", vms)
		}
		d = s.startDriver()
		d.do(`work = [hold.remote("work") for _ in range(3)]`)
		s.awaitUnmet(scheduling.ReasonFixedSize)
		s.requireNodes("cpu", vms...)
		d.finish("work")
	}), inPlace(step(false, 2, func() {
		vms = nodes(s.status(), "cpu", fleet.NodeReady)
		s.requireNodes("cpu", vms[0], vms[1])

		s.kill(vms[0], "rayfleet node")
		s.eventually("the dead node is gone", func() bool { return !slices.Contains(nodes(s.status(), "cpu"), vms[0]) })
		vms = s.awaitSize("cpu", 2)
	})), inPlace(step(true, 2, func() {
		s.requireNodes("cpu", vms...)
	})), inPlace(step(false, 1, func() {
		if left := s.awaitSize("cpu", 1); !slices.Contains(vms, left[0]) {
			t.Fatalf("%s is left, which is not one of %v", left[0], vms)
		}
	})))
}

func TestAGroupFollowsItsBounds(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	holdBoots := s.slowBoots()
	var (
		d          *driver
		busy, both []string
	)
	step := func(least, most int, wait bool, after func()) resource.TestStep {
		return resource.TestStep{
			Config:           s.oneGroup("", fmt.Sprintf("min_replicas = %d\n max_replicas = %d\n wait_for_ready = %t\n idle_timeout = \"1h\"", least, most, wait)),
			ConfigPlanChecks: updatesInPlace(groupAddress),
			PostApplyFunc:    after,
		}
	}
	s.steps(resource.TestStep{
		Config: s.oneGroup("", ""),
	}, step(2, 3, true, func() {
		both = nodes(s.status(), "cpu", fleet.NodeReady)
		s.requireNodes("cpu", both[0], both[1])
		d = s.startDriver()
		busy = d.occupy("work", 1)
		holdBoots(true)
	}), step(3, 3, false, func() {
		s.eventually("a third node boots", func() bool { return len(nodes(s.status(), "cpu", fleet.NodePending)) == 1 })
		booting := nodes(s.status(), "cpu", fleet.NodePending)[0]
		s.eventually("ray status shows it", func() bool { return message("Pending:", booting).MatchString(s.rayCommand("status")) })
	}), step(0, 2, true, func() {
		s.awaitSize("cpu", 2)
		s.requireNodes("cpu", both...)
	}), step(0, 1, true, func() {
		s.awaitSize("cpu", 1)
		s.requireNodes("cpu", busy...)
	}), step(0, 0, true, func() {
		s.eventually("the busy node drains", func() bool { return slices.Equal(nodes(s.status(), "cpu", fleet.NodeDraining), busy) })
		s.eventually("Ray knows that it drains", func() bool {
			return ask[bool](d, "len(ray._private.state.state.get_draining_nodes()) == 1")
		})
		d.finish("work")
		s.awaitSize("cpu", 0)
	}))
}
