//go:build acceptance

package acceptance

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// everything sets each attribute, in forms that a careless round trip would change.
func (s *fixture) everything(nodeType string, maxWorkers, minimum int) string {
	return s.config(`
resource "rayfleet_cluster" "main" {
  name            = %q
  labels          = {}
  max_workers     = %d
  max_resources   = { GPU = 8 }
  max_hourly_cost = 10.1
  head            = { labels = { role = "head" }, env = { GREETING = "it's \"$(here)\"\né" } }
  timeouts        = { create = "600s" }
}
resource "rayfleet_node_type" "cpu" {
  cluster       = rayfleet_cluster.main.id
  name          = %q
  instance_type = "m6i.large"
  resources     = { CPU = 2, memory = 1024 * 1024 * 1024 }
  labels        = { "example.com/empty" = "" }
  env           = {}
  hourly_price  = 0.096
  timeouts      = {}
}
resource "rayfleet_worker_group" "cpu" {
  cluster       = rayfleet_cluster.main.id
  name          = "cpu"
  node_type     = rayfleet_node_type.cpu.name
  min_replicas  = %d
  max_replicas  = 5
  replicas      = 1
  priority      = -2
  idle_timeout  = "3600s"
  drain_timeout = "1.5m"
}
resource "rayfleet_capacity_request" "warm" {
  cluster   = rayfleet_cluster.main.id
  name      = "warm"
  resources = { CPU = 0.1 }
  selector  = { zone = "!in(b, a)" }
  prefer    = {}
}
`, clusterName, maxWorkers, nodeType, minimum)
}

// The plans, imports and errors of these resources are tested on the fake cloud, in internal/provider.
func TestRealNodesFollowEditsAndExplainFailedBoots(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	w := s.newWorkspace(s.everything("first", 1, 1) + `
data "rayfleet_cluster_status" "main" { cluster = rayfleet_cluster.main.id }
output "has_address" { value = length(data.rayfleet_cluster_status.main.head_address) > 0 }
output "object_store" { value = rayfleet_node_type.cpu.effective_resources.object_store_memory }`)
	defer w.run(succeeds, "destroy", "-auto-approve")
	s.requireContains(w.run(succeeds, "apply", "-auto-approve"), "has_address = true", "object_store = 268435456")
	old := s.awaitSize("cpu", 1)

	w.apply(s.everything("renamed", 1, 1))
	s.eventually("the node of the old type is gone", func() bool { return !slices.Contains(nodes(s.status(), "cpu"), old[0]) })
	vms := s.awaitSize("cpu", 1)
	jobsRunWithTheToken(s)

	// The autoscaler keeps the nodes of a group whose spec was deleted outside Terraform.
	s.must(os.Remove(filepath.Join(s.store, "spec", clusterName, "groups", "cpu.json")))
	s.eventually("the missing spec is reported", func() bool { return len(s.status().Problems) == 1 })
	w.apply(s.everything("renamed", 1, 1))
	s.requireNodes("cpu", vms...)

	// No machine has this much memory, so Ray refuses to start.
	w.write(s.everything("renamed", 2, 1) + groupWithObjectStore("50e12"))
	s.requireContains(w.run(fails, "apply", "-auto-approve"),
		"No node of the worker group joined", "stopped before it joined Ray", "The log of vm-", "object store")
	s.requireContains(s.rayCommand("status"), "big: LaunchFailed")

	w.apply(s.everything("renamed", 2, 1) + groupWithObjectStore("100e6"))
	if ready := nodes(s.status(), "big", fleet.NodeReady); len(ready) != 1 {
		t.Fatalf("after the fix the ready nodes are %v", ready)
	}
}

func groupWithObjectStore(bytes string) string {
	return fmt.Sprintf(`
resource "rayfleet_node_type" "big" {
  cluster   = rayfleet_cluster.main.id
  name      = "big"
  resources = { object_store_memory = %s }
}
resource "rayfleet_worker_group" "big" {
  cluster      = rayfleet_cluster.main.id
  name         = "big"
  node_type    = rayfleet_node_type.big.name
  min_replicas = 1
}`, bytes)
}

func jobsRunWithTheToken(s *fixture) {
	s.requireContains(s.rayCommand("job", "submit", "--submission-id", "greet", "--", "printenv", "GREETING", "HOME"), "succeeded")
	// Ray 2.52 sends no token when it follows a log, so submit shows none.
	s.requireContains(s.rayCommand("job", "logs", "greet")+" .", `it's "$(here)" é `+os.Getenv("HOME")+" ")

	output, err := s.connected("sh", "-c", `RAY_AUTH_TOKEN=wrong exec "$0" job list`, rayPath).CombinedOutput()
	if err == nil {
		s.Fatalf("Ray took a wrong token:\n%s", output)
	}
	s.requireContains(strings.ToLower(string(output)), "authentication")
}
