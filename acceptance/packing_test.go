//go:build acceptance

package acceptance

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/terraform-plugin-testing/helper/resource"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func (s *fixture) zones(more string) string {
	config := s.config(`resource "rayfleet_cluster" "main" { name = %q }`, clusterName)
	for _, nodeType := range []struct {
		name       string
		price      int
		attributes string
	}{
		{"cheap", 1, `labels = { zone = "a" }`},
		{"dear", 2, `env = { RAY_OVERRIDE_LABELS = jsonencode({ zone = "b" }) }`},
		{"gpu", 9, `resources = { GPU = 1 }` + "\n" + `labels = { zone = "a", "ray.io/accelerator-type" = "L4" }`},
	} {
		config += fmt.Sprintf(`
resource "rayfleet_node_type" "%[1]s" {
  cluster      = rayfleet_cluster.main.id
  name         = "%[1]s-type"
  hourly_price = %[2]d
  %[3]s
}
resource "rayfleet_worker_group" "%[1]s" {
  cluster      = rayfleet_cluster.main.id
  name         = "%[1]s"
  node_type    = rayfleet_node_type.%[1]s.name
  max_replicas = 2
  idle_timeout = "2s"
}
`, nodeType.name, nodeType.price, nodeType.attributes)
	}
	return config + more
}

// launches counts, from the stored events, the VMs launched for each group so far.
func (s *fixture) launches() map[string]int {
	counts := map[string]int{}
	for _, event := range s.events() {
		if event.Kind == fleet.EventLaunching {
			counts[event.Group] += event.Count
		}
	}
	return counts
}

// fromZero runs a case on an empty cluster, and requires just these launches of it.
func (s *fixture) fromZero(name string, want map[string]int, run func()) {
	s.Helper()
	before := s.launches()
	run()
	s.eventually("the cluster is empty again after "+name, func() bool {
		status := s.status()
		return len(status.Nodes) == 0 && len(status.Unmet) == 0
	})
	for group, count := range s.launches() {
		if count-before[group] != want[group] {
			s.Fatalf("%s launched %d of %s, and should launch %v\n%s", name, count-before[group], group, want, s.headLog())
		}
		delete(want, group)
	}
	if len(want) > 0 {
		s.Fatalf("%s did not launch %v", name, want)
	}
}

func TestLabelsAndPlacementGroupsScaleFromZero(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.steps(resource.TestStep{Config: s.zones(""), PostApplyFunc: func() {
		d := s.startDriver()
		s.fromZero("a label selector", map[string]int{"dear": 1}, func() {
			d.do(`ref = labels.options(label_selector={"zone": "in(b,c)"}).remote(); get(ref)`)
		})
		s.fromZero("an accelerator type", map[string]int{"gpu": 1}, func() {
			got := ask[scheduling.Labels](d, `get(labels.options(accelerator_type="L4", num_gpus=0.5).remote())`)
			for _, key := range []string{scheduling.LabelNodeID, scheduling.LabelHostname, scheduling.LabelIP} {
				if got[key] == "" {
					t.Fatalf("the node lacks %s: %v", key, got)
				}
				delete(got, key)
			}
			if diff := cmp.Diff(scheduling.Labels{
				"zone": "a", scheduling.LabelAccelerator: "L4", scheduling.LabelGroup: "gpu", scheduling.LabelNodeType: "gpu-type",
				scheduling.LabelInstanceType: "local", scheduling.LabelMarket: "on-demand", scheduling.LabelZone: "local", scheduling.LabelRegion: "local",
			}, got); diff != "" {
				t.Fatalf("the node's labels (-want +got):\n%s", diff)
			}
		})
		s.fromZero("an anti-affinity", map[string]int{"cheap": 2}, func() {
			d.do(`first = hold.options(num_cpus=0.1).remote("first")`)
			s.eventually("the first task runs", func() bool { return len(ask[[]string](d, `holders("first")`)) == 1 })
			d.do(`get(labels.options(num_cpus=0.1, label_selector={"rayfleet.io/hostname": "!" + holders("first")[0]}).remote())`)
			d.finish("first")
		})
		s.fromZero("a STRICT_SPREAD group that loses a bundle", map[string]int{"cheap": 2, "dear": 2}, func() {
			d.do(`group = placement_group([{"CPU": 0.1}] * 3, strategy="STRICT_SPREAD", bundle_label_selector=[{"zone": "!a"}, {"zone": "a"}, {"zone": "a"}])`)
			d.do(`assert group.wait(180)`)
			lost := s.awaitSize("dear", 1)
			s.kill(lost[0], "raylet/raylet")
			s.eventually("the bundle has a new node", func() bool {
				ready := nodes(s.status(), "dear", fleet.NodeReady)
				return len(ready) == 1 && ready[0] != lost[0]
			})
			d.do(`assert group.wait(180); remove_placement_group(group)`)
		})
	}})
}

func TestCapacityRequestsAndUnmetDemand(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	var d *driver
	s.steps(resource.TestStep{Config: s.zones(""), PostApplyFunc: func() {
		d = s.startDriver()
		s.fromZero("a pinned task and an impossible group", map[string]int{}, func() {
			d.do(`pinned = labels.options(label_selector={"rayfleet.io/hostname": "vm-gone"}).remote()`)
			d.do(`group = placement_group([{"CPU": 1}] * 2, strategy="STRICT_PACK")`)
			s.awaitUnmet(scheduling.ReasonPinned)
			s.requireContains(s.awaitUnmet(scheduling.ReasonInsufficientResources).Demand, "STRICT_PACK placement group")
			snapshotExplainsTheSame(s)
			d.do(`ray.cancel(pinned); remove_placement_group(group)`)
		})
		s.fromZero("a group beyond max_replicas", map[string]int{}, func() {
			d.do(`group = placement_group([{"CPU": 1}] * 3, strategy="STRICT_SPREAD", bundle_label_selector=[{"zone": "b"}] * 3)`)
			unmet := s.awaitUnmet(scheduling.ReasonMaxReplicas)
			s.requireContains(unmet.Detail, `raise max_replicas of group "dear" from 2 to 3`)
			if output, err := s.rayfleet("status", "--check", clusterName); !unmet.Infeasible || err == nil || !strings.Contains(output, "3 can never fit") {
				t.Fatalf("%+v is not shown as infeasible: %v\n%s", unmet, err, output)
			}
			d.do(`remove_placement_group(group)`)
		})
		s.fromZero("tasks that need nearly all of the machine's memory", map[string]int{"gpu": 1}, func() {
			d.do(`import os; large = labels.options(num_gpus=1, memory=os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") - 300 * 2**20)`)
			d.do(`refs = [large.remote(), large.remote()]`)
			s.awaitUnmet(scheduling.ReasonInsufficientResources)
			d.do(`[ray.cancel(ref) for ref in refs]`)
		})
		d.do(`request_resources(num_cpus=1)`)
		operateOn(s, s.awaitSize("cheap", 1)[0])
	}}, resource.TestStep{
		Config: s.zones(`
resource "rayfleet_capacity_request" "warm" {
  cluster   = rayfleet_cluster.main.id
  name      = "warm"
  resources = { CPU = 1 }
  quantity  = 3
  selector  = { zone = "exists()" }
  prefer    = { zone = "b" }
}`),
		PostApplyFunc: func() {
			// The preferred group is at its limit with two, and the third unit shares the node of request_resources().
			s.awaitSize("dear", 2)
			s.awaitSize("cheap", 1)
		},
	}, resource.TestStep{
		Config: s.zones(""),
		PostApplyFunc: func() {
			s.eventually("one node is left for request_resources()", func() bool { return len(s.status().Nodes) == 1 })
			d.do(`request_resources(bundles=[])`)
			s.eventually("no node is left", func() bool { return len(s.status().Nodes) == 0 })
			if diff := cmp.Diff(map[string]int{"cheap": 1, "dear": 2, "gpu": 1}, s.launches()); diff != "" {
				t.Fatalf("the launches (-want +got):\n%s", diff)
			}
		},
	})
}

func snapshotExplainsTheSame(s *fixture) {
	file := filepath.Join(s.dir, "snapshot.json")
	s.eventually("simulate gives a snapshot the same reasons", func() bool {
		snapshot, err := s.rayfleet("status", "--snapshot", clusterName)
		s.must(err)
		s.must(os.WriteFile(file, []byte(snapshot), 0o600))
		plan, err := s.rayfleet("simulate", "--json", file)
		s.must(err)
		return strings.Contains(plan, string(scheduling.ReasonPinned)) && strings.Contains(plan, string(scheduling.ReasonInsufficientResources))
	})
}
