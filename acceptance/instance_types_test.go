//go:build acceptance

package acceptance

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func flexibleGroup(types string) string {
	return fmt.Sprintf(`
resource "rayfleet_node_type" "any" {
  cluster = rayfleet_cluster.main.id
  name    = "any"
  %s
}
resource "rayfleet_worker_group" "any" {
  cluster      = rayfleet_cluster.main.id
  name         = "any"
  node_type    = rayfleet_node_type.any.name
  idle_timeout = "1h"
}
`, types)
}

// awaitTypes returns the nodes by instance type, once there is just one ready node of each of these types.
func (s *fixture) awaitTypes(want ...string) map[string]string {
	s.Helper()
	found := map[string]string{}
	s.eventually(fmt.Sprint("the nodes are ", want), func() bool {
		clear(found)
		all := s.status().Nodes
		for _, node := range all {
			if node.State == fleet.NodeReady {
				found[node.InstanceType] = node.ID
			}
		}
		for _, name := range want {
			if found[name] == "" {
				return false
			}
		}
		return len(all) == len(want)
	})
	return found
}

func (s *fixture) awaitHourlyCost(group string, want float64) {
	s.Helper()
	s.eventually(fmt.Sprintf("group %s costs %g an hour", group, want), func() bool {
		for _, load := range s.status().Usage {
			if load.Name == group {
				return math.Abs(load.HourlyCost-want) < fleet.CostTolerance
			}
		}
		return false
	})
}

func TestInstanceTypesOnTheLocalCloud(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	config := func(moreTypes, types string) string {
		s.account.Provider = fmt.Sprintf(`local = { store = %q, ray_path = %q, instance_types = {
  small = { resources = { CPU = 2 }, hourly_price = 0.10 }
  large = { resources = { CPU = 8 }, hourly_price = 0.50 }
  huge  = { resources = { CPU = 64 }, hourly_price = 0.01 }
  gpu   = { resources = { CPU = 1, GPU = 1, "accelerator_type:L4" = 1 }, hourly_price = 1 }
  %s
} }`, s.store, s.ray, moreTypes)
		return s.config(`resource "rayfleet_cluster" "main" { name = %q }`, s.name) + flexibleGroup(types)
	}
	const upTo8 = `instance_requirements = { cpus = { max = 8 } }`
	w := s.newWorkspace(config("", upTo8))
	defer w.run(succeeds, "destroy", "-auto-approve")
	s.requireContains(w.run(succeeds, "apply", "-auto-approve"), "instance_type_count = 3")

	d := s.startDriver()
	defer d.stop()
	if labels := ask[scheduling.Labels](d, "get(labels.options(num_cpus=2).remote())"); labels[scheduling.LabelInstanceType] != "small" {
		s.Fatalf("a task of 2 CPUs ran on a node with the labels %v", labels)
	}
	labels := ask[scheduling.Labels](d, `get(labels.options(num_gpus=1, accelerator_type="L4").remote())`)
	if labels[scheduling.LabelInstanceType] != "gpu" || labels[scheduling.LabelAccelerator] != "L4" {
		s.Fatalf("a GPU task ran on a node with the labels %v", labels)
	}
	before := s.awaitTypes("small", "gpu")
	s.awaitHourlyCost("any", 1.10)
	if cpus := ask[float64](d, `ray.cluster_resources()["CPU"]`); cpus != 3 {
		s.Fatalf("Ray has %g CPUs", cpus)
	}

	const tiny = `tiny = { hourly_price = 0.05 }`
	w.write(config(tiny, upTo8))
	w.requireEmptyPlans()

	s.requireContains(w.apply(config(tiny, `instance_types = ["tiny", "small"]`)), "no longer allows gpu, large")
	s.eventually("the GPU node is gone", func() bool { return !slices.Contains(nodes(s.status(), "any"), before["gpu"]) })
	if !slices.Contains(nodes(s.status(), "any", fleet.NodeReady), before["small"]) {
		s.Fatalf("%s was replaced: %+v", before["small"], s.status().Nodes)
	}
	w.requireEmptyPlans()
}

func TestInstanceTypesOnEachCloudCostTheirRefreshedSpotPrice(t *testing.T) {
	onEachEmulator(t, func(s cloudFixture) {
		s.bootVMs()
		// On AWS that is the price in the cheaper zone, which only the autoscaler looks up.
		spotPrice := map[string]float64{"m6i.large": 0.0288, "e2-standard-2": 0.016}[s.account.SmallType]
		w := s.newWorkspace(s.cluster(`market = "spot"`) + flexibleGroup(`instance_requirements = { cpus = { min = 2 } }`))
		defer w.run(succeeds, "destroy", "-auto-approve")
		w.run(succeeds, "apply", "-auto-approve")
		s.eventually("status shows the head's price", func() bool {
			text, _ := s.rayfleet("status", s.name)
			return strings.Contains(text, "Estimated cost")
		})
		d := s.startDriver()
		defer d.stop()
		if labels := ask[scheduling.Labels](d, "get(labels.remote())"); labels[scheduling.LabelInstanceType] != s.account.SmallType {
			s.Fatalf("the task ran on a node with the labels %v", labels)
		}
		s.awaitTypes(s.account.SmallType)
		s.awaitHourlyCost("any", spotPrice)
		if warnings := s.status().Warnings; len(warnings) > 0 {
			s.Fatal(warnings)
		}
		w.requireEmptyPlans()
	})
}
