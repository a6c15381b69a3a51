//go:build acceptance

package provider

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

func withStore(store, config string) string {
	return fmt.Sprintf("provider \"rayfleet\" {\n local = { store = %s }\n}\n%s", store, config)
}

func TestAnotherStoreIsRefusedAndAnUnknownOneChangesNothing(t *testing.T) {
	t.Parallel()
	w, config := newWorkspace(t), allAttributes("small", 1, 1)
	location := w.backend.Store.Location()
	w.apply(config)
	w.write(withStore(strconv.Quote(location+"-other"), config))
	w.requireFailure("is in the store "+location, "plan")
	w.write(withStore("terraform_data.store.output", config+fmt.Sprintf(`resource "terraform_data" "store" { input = %q }`, location)))
	w.requireContains(w.run("plan"), "1 to add, 0 to change, 0 to destroy")
}

func TestUnknownValuesAndModules(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	module, err := filepath.Abs("testdata/team")
	w.must(err)
	w.write(withStore("local.late.store", fmt.Sprintf(`
resource "terraform_data" "late" {
  input = { name = "test", store = %q, cpus = 2, zone = "a", labels = { team = "ml" }, wait = true, timeout = "10m" }
}
locals { late = terraform_data.late.output }
resource "rayfleet_cluster" "main" {
  name           = local.late.name
  labels         = local.late.labels
  max_workers    = local.late.cpus
  head           = local.late.wait ? { labels = local.late.labels } : null
  wait_for_ready = local.late.wait
  timeouts       = { create = local.late.timeout }
}
module "team" {
  source   = %q
  for_each = toset(["red", "blue"])
  cluster  = rayfleet_cluster.main.id
  name     = "${each.key}-${local.late.zone}"
  cpus     = local.late.cpus
  zone     = local.late.zone
}
`, w.backend.Store.Location(), module)))
	w.run("get")
	w.run("apply", "-auto-approve")
	w.requireEmptyPlans()
	cluster, _, err := w.backend.Find(t.Context(), "test")
	w.must(err)
	if status, err := cluster.Status(t.Context()); len(status.Groups) != 2 || status.Groups[0].Name != "blue-a" || status.Groups[1].Max != 2 {
		t.Fatalf("the groups are %+v (%v)", status.Groups, err)
	}
	w.destroy()
}

func TestAPlanSaysWhyTheClusterNeedsRepair(t *testing.T) {
	t.Parallel()
	const config = `resource "rayfleet_cluster" "main" { name = "a" }`
	w := newWorkspace(t)
	w.apply(config)
	cluster, _, err := w.backend.Find(t.Context(), "a")
	w.must(err)
	for reason, damage := range map[string]func() error{
		"its head is dead or frozen": func() error {
			vms, _ := w.cloud.VMs()
			return w.cloud.Terminate(t.Context(), cloud.IDs(vms))
		},
		"its spec is missing from the store": func() error { return cluster.Docs.Spec().Delete(t.Context()) },
		"its create did not finish": func() error {
			return cluster.EditSpec(t.Context(), func(spec *fleet.ClusterSpec) { spec.Creating = 1 })
		},
		"a destroy began and did not finish": func() error {
			return cluster.EditSpec(t.Context(), func(spec *fleet.ClusterSpec) { spec.Deleting = true })
		},
	} {
		w.must(damage())
		w.requireContains(w.apply(config), "Cluster a needs repair because "+reason, "0 added, 1 changed, 0 destroyed")
		w.requireEmptyPlans()
	}
	w.destroy()
}

// The replacement takes over the unfinished cluster, and the delete that follows must leave it alone.
func TestCreateBeforeDestroyOfAnInterruptedCluster(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.apply("resource \"rayfleet_cluster\" \"main\" {\n name = \"a\"\n lifecycle { create_before_destroy = true }\n}")
	cluster, _, err := w.backend.Find(t.Context(), "a")
	w.must(errors.Join(err, cluster.EditSpec(t.Context(), func(spec *fleet.ClusterSpec) { spec.Creating = 1 })))
	w.run("taint", "rayfleet_cluster.main")
	if output := w.run("apply", "-auto-approve"); strings.Contains(output, "moved {") {
		t.Errorf("no block was renamed:\n%s", output)
	}
	if stored := w.stored(); stored[objectName{clusterType, "a"}].Work == "" {
		t.Fatalf("the cluster has no head: %v", stored)
	}
	w.run("plan", "-detailed-exitcode")
	w.destroy()
}

func TestOnlyAnotherRayReplacesTheHead(t *testing.T) {
	t.Parallel()
	w, config := newWorkspace(t), newConfiguration(1)
	w.apply(config.String())
	before := w.stored()
	cluster, created, err := w.backend.Find(t.Context(), config.blocks[0].name)
	w.must(err)
	launched, err := created.HeadTemplate()
	w.must(err)
	with := func(version string) string {
		config.blocks[0].extra = "ray_version = " + version
		return config.String()
	}
	w.write(with(`"` + created.Ray.Version + `"`))
	output := w.run("plan")
	w.requireContains(output, "0 to add, 1 to change, 0 to destroy")
	w.requireContains(output, "has not reported its version of Ray")

	// The image turns out to have its own Ray.
	head := before[config.nameOf(config.blocks[0])].Work
	_, err = cluster.Docs.Log(head).Write(t.Context(), fleet.NodeLog{Python: fleet.Python{Ray: "2.53.0"}}, store.Overwrite)
	w.must(err)
	output = w.run("plan")
	w.requireContains(output, "Warning: Ray will restart")
	w.requireContains(output, "The cluster runs Ray 2.53.0")

	for _, version := range []string{`"2.53.0"`, "null", `"2.53.0"`} {
		w.requireContains(w.apply(with(version)), "0 added, 1 changed, 0 destroyed")
		w.run("plan", "-detailed-exitcode")
		w.requireStored(before)
		spec, _, specErr := cluster.Docs.Spec().Read(t.Context())
		template, err := spec.HeadTemplate()
		w.must(errors.Join(specErr, err, cluster.Docs.PutTemplate(t.Context(), template)))
		booted, _, err := cluster.Docs.Template(launched.Hash()).Read(t.Context())
		if want := (fleet.RayVersion{Version: "2.53.0", Required: version != "null"}); template.Hash() != launched.Hash() || booted.Ray.Current() != want {
			t.Fatalf("with %s the launch hash %s became %s, and new nodes get %+v (%v)", version, launched.Hash(), template.Hash(), booted.Ray.Current(), err)
		}
	}

	// The second edit comes while the head that the first one launched has yet to report its version.
	for _, version := range []string{"2.54.0", "2.53.0"} {
		output = w.apply(with(`"` + version + `"`))
		w.requireContains(output, "Warning: Ray will restart")
		w.requireContains(output, "0 added, 1 changed, 0 destroyed")
		w.run("plan", "-detailed-exitcode")
		record, _, err := cluster.Docs.Head().Read(t.Context())
		vms, listErr := cluster.VMs(t.Context())
		w.must(errors.Join(err, listErr))
		if record.ClusterID != created.ClusterID || record.Launch.Template.Ray.Current().Version != version || slices.Contains(cloud.IDs(vms), head) {
			t.Fatalf("Ray %s should have replaced the head %s, but the record is %+v and the VMs are %v", version, head, record, vms)
		}
		head = record.VM()
	}
}
