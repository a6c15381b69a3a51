//go:build acceptance

package provider

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

func TestRenamingABlockSuggestsMovedAndThenDeletesBeforeItCreates(t *testing.T) {
	t.Parallel()
	w, config := newWorkspace(t), newConfiguration(1)
	w.apply(config.String())
	groups := config.ofType(groupType)
	groups[0].name, groups[1].name = groups[1].name, groups[0].name
	swapped := w.apply(config.String())
	for _, group := range groups {
		w.requireContains(swapped, config.nameOf(group).path+" will be deleted and created again")
	}
	for _, b := range []*block{config.pick(groupType), config.blocks[0]} {
		b.label = "renamed"
		output := w.apply(config.String())
		user{w, config}.requireDeclared()
		w.requireContains(output, config.nameOf(b).path+" will be deleted and created again")
		w.requireContains(output, "moved { from = "+b.typeName)
	}
	w.destroy()
}

func TestTwoResourcesForOneSpecDeleteNothing(t *testing.T) {
	t.Parallel()
	w, config := newWorkspace(t), newConfiguration(1)
	w.apply(config.String())
	w.forgetCreationIDs()
	before := w.stored()
	for _, typeName := range []string{groupType, jobType, clusterType} {
		b := config.pick(typeName)
		w.duplicateInState(b, "old")
		w.requireFailure("terraform state rm "+typeName, "apply", "-auto-approve")
		w.run("state", "rm", typeName+".old")
	}
	w.requireContains(w.apply(config.String()), "0 added, 0 changed, 0 destroyed")
	w.requireStored(before)
}

func (w workspace) duplicateInState(b *block, label string) {
	var (
		state     map[string]json.RawMessage
		resources []map[string]json.RawMessage
	)
	content, err := os.ReadFile(w.statePath())
	w.must(errors.Join(err, json.Unmarshal(content, &state)))
	w.must(json.Unmarshal(state["resources"], &resources))
	i := slices.IndexFunc(resources, func(resource map[string]json.RawMessage) bool { return string(resource["name"]) == `"`+b.label+`"` })
	duplicate := fleet.Merge(resources[i], map[string]json.RawMessage{"name": []byte(`"` + label + `"`)})
	state["resources"], err = json.Marshal(append(resources, duplicate))
	w.must(err)
	content, err = json.Marshal(state)
	w.must(errors.Join(err, os.WriteFile(w.statePath(), content, 0o600)))
}

// The replacement takes over the unfinished cluster, and the delete that follows must leave it alone.
func TestCreateBeforeDestroyOfAnInterruptedCluster(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.apply("resource \"rayfleet_cluster\" \"main\" {\n name = \"a\"\n lifecycle { create_before_destroy = true }\n}")
	cluster, _, err := w.backend.Find(t.Context(), "a")
	w.must(errors.Join(err, cluster.EditSpec(t.Context(), func(spec *fleet.ClusterSpec) { spec.Creating = 1 })))
	w.run("taint", "rayfleet_cluster.main")
	w.run("apply", "-auto-approve")
	if stored := w.stored(); stored[objectName{clusterType, "a"}].Work == "" {
		t.Fatalf("the cluster has no head: %v", stored)
	}
	w.run("plan", "-detailed-exitcode")
	w.destroy()
}

func TestOnlyAnotherRayReplacesTheCluster(t *testing.T) {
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
	w.requireContains(output, "8 to add, 0 to change, 8 to destroy")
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
	w.write(with(`"2.54.0"`))
	w.requireContains(w.run("plan"), "8 to add, 0 to change, 8 to destroy")
}

func TestFilesOfAResourceThatWasNeverCreatedDoNotBlockADestroy(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	large := filepath.Join(w.TempDir(), "model.bin")
	w.must(errors.Join(os.WriteFile(large, nil, 0o600), os.Truncate(large, 300<<20)))
	added := fmt.Sprintf("resource \"rayfleet_cluster\" \"added\" {\n name = \"added\"\n files = { app = %q }\n}\n", filepath.Dir(large))
	w.write(added)
	w.requireFailure("Cannot read the files", "plan")

	w.apply(`resource "rayfleet_cluster" "main" { name = "main" }`)
	// The dependency has Terraform plan the new cluster before it has read the existing one.
	w.write(added + "resource \"rayfleet_cluster\" \"main\" {\n name = \"main\"\n depends_on = [rayfleet_cluster.added]\n}")
	w.destroy()
}
