//go:build acceptance

package provider

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// replaceable is a cluster with a group, all with create_before_destroy.
func replaceable(cluster string) string {
	return fmt.Sprintf(`
resource "rayfleet_cluster" "main" {
  %s
  lifecycle { create_before_destroy = true }
}
resource "rayfleet_node_type" "cpu" {
  cluster = rayfleet_cluster.main.id
  name    = "cpu"
  lifecycle { create_before_destroy = true }
}
resource "rayfleet_worker_group" "cpu" {
  cluster      = rayfleet_cluster.main.id
  name         = "cpu"
  node_type    = rayfleet_node_type.cpu.name
  min_replicas = 1
  max_replicas = 1
  lifecycle { create_before_destroy = true }
}`, cluster)
}

func withPrefix(version string) string {
	return replaceable("name_prefix = \"api-\"\nray_version = " + version)
}

// onlyCluster returns the name of the store's one cluster.
func (w workspace) onlyCluster() string {
	w.Helper()
	names, err := store.ClusterNames(w.Context(), w.backend.Store)
	if w.must(err); len(names) != 1 {
		w.Fatalf("the store has the clusters %v", names)
	}
	return names[0]
}

func TestANewRayReplacesAClusterWithAPrefix(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.apply(withPrefix(`"2.53.0"`))
	w.requireEmptyPlans()
	old := w.onlyCluster()
	if !fleet.IsGeneratedName(old, "api-") {
		t.Fatalf("the cluster is named %s", old)
	}

	output := w.apply(withPrefix(`"2.54.0"`))
	w.requireContains(output, `"2.53.0" -> "2.54.0" # forces replacement`, "3 added, 0 changed, 3 destroyed")
	if ready := strings.Index(output, "rayfleet_worker_group.cpu: Creation complete"); ready > strings.Index(output, "Destroying...") || strings.Contains(output, "Warning") {
		t.Errorf("the new group should be ready before anything is destroyed, with no warning:\n%s", output)
	}
	if vms, _ := w.cloud.VMs(); w.onlyCluster() == old || len(vms) != 2 {
		t.Fatalf("after the replacement of %s the VMs are %v", old, vms)
	}

	name, before := w.onlyCluster(), w.stored()
	w.run("state", "rm", "rayfleet_cluster.main")
	w.run("import", "rayfleet_cluster.main", name)
	w.run("plan", "-detailed-exitcode")
	// None of these needs another Ray or another name.
	for _, config := range []string{withPrefix("null"), withPrefix(`"2.54.0"`), replaceable(fmt.Sprintf("name = %q", name)), withPrefix("null")} {
		w.requireContains(w.apply(config), "0 added, 1 changed, 0 destroyed")
		w.requireStored(before)
	}
	w.write(replaceable(`name_prefix = "web-"`))
	w.requireContains(w.run("plan"), `"api-" -> "web-" # forces replacement`)
	w.destroy()
}

func TestAReplacementWhoseGroupFailedIsFinishedByTheNextApply(t *testing.T) {
	t.Parallel()
	for name, version := range map[string]string{"with the new version": `"2.54.0"`, "with the old version": `"2.53.0"`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			finishFailedReplacement(t, version)
		})
	}
}

func finishFailedReplacement(t *testing.T, version string) {
	w := newWorkspace(t)
	w.apply(withPrefix(`"2.53.0"`))
	old := w.onlyCluster()
	var launches atomic.Int32
	w.cloud.Inject(cloudtest.Faults{BeforeLaunch: func(context.Context) error {
		if isHead := launches.Add(1) == 1; isHead {
			return nil
		}
		return cloud.Refuse(cloud.OverQuota, "there is no quota for a second cluster's workers")
	}})
	w.write(strings.Replace(withPrefix(`"2.54.0"`), "max_replicas = 1", "max_replicas = 1\ntimeouts = { create = \"5s\" }", 1))
	w.requireFailure("No node of the worker group joined", "apply", "-auto-approve")
	if vms, _ := w.cloud.VMs(); len(vms) != 3 {
		t.Fatalf("the old cluster should be whole beside the new head, but the VMs are %v", vms)
	}
	w.cloud.Inject(cloudtest.Faults{})
	output := w.apply(withPrefix(version))
	if ready := strings.Index(output, "rayfleet_worker_group.cpu: Creation complete"); ready < 0 || ready > strings.Index(output, "Destroying...") {
		t.Errorf("the new group should be ready before anything is destroyed:\n%s", output)
	}
	if vms, _ := w.cloud.VMs(); w.onlyCluster() == old || len(vms) != 2 {
		t.Fatalf("after the replacement of %s the VMs are %v", old, vms)
	}
	w.requireEmptyPlans()
	w.destroy()
}

func TestAClusterNeedsOneValidNameOrPrefix(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	for cluster, want := range map[string]string{
		"":                                  "one (and only one) of",
		"name = \"a\"\nname_prefix = \"a\"": "one (and only one) of",
		`name_prefix = "-a"`:                "begin with a letter or digit",
		fmt.Sprintf("name_prefix = %q", strings.Repeat("a", 56)): "1 to 55",
	} {
		w.write(replaceable(cluster))
		w.requireFailure(want, "validate")
	}
}

func TestTheNextApplyAdoptsAKilledCreateWithAPrefix(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.apply(withPrefix(`"2.53.0"`))
	old := w.onlyCluster()
	// A cluster that has other resources is in a state, even if its create never finished.
	cluster, _, err := w.backend.Find(t.Context(), old)
	w.must(errors.Join(err, cluster.EditSpec(t.Context(), func(spec *fleet.ClusterSpec) { spec.Creating = 1 })))

	w.write(withPrefix(`"2.54.0"`))
	if output, err := w.try(interruption{os.Kill, 2}, "apply", "-auto-approve"); err == nil {
		t.Fatalf("the apply was not killed:\n%s", output)
	}
	names, err := store.ClusterNames(t.Context(), w.backend.Store)
	w.must(err)
	if names = slices.DeleteFunc(names, func(name string) bool { return name == old }); len(names) != 1 {
		t.Fatalf("the killed apply left %v beside %s", names, old)
	}
	w.requireContains(w.run("apply", "-auto-approve"), "Cluster "+names[0]+" has the same name_prefix", "rayfleet gc --delete")
	if kept := w.onlyCluster(); kept != names[0] {
		t.Errorf("%s was created, and %s was not adopted", kept, names[0])
	}
	w.destroy()
}

func TestAPlanNamesAFinishedClusterThatTheStateLost(t *testing.T) {
	t.Parallel()
	const config = `resource "rayfleet_cluster" "main" { name_prefix = "api-" }`
	w := newWorkspace(t)
	w.apply(config)
	lost := w.onlyCluster()
	w.run("state", "rm", "rayfleet_cluster.main")
	w.apply(config)
	w.requireContains(w.run("plan"), "terraform import rayfleet_cluster.EXAMPLE "+lost)
}
