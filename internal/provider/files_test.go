//go:build acceptance

package provider

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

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

func TestUnreadableDirectoriesDoNotBlockADestroy(t *testing.T) {
	t.Parallel()
	const config = `
resource "rayfleet_cluster" "main" {
  name  = "test"
  files = { app = "local/cluster" }
  head  = { files = { own = "local/head" } }
}
resource "rayfleet_node_type" "cpu" {
  cluster = rayfleet_cluster.main.id
  name    = "cpu"
  files   = { lib = "local/node-type" }
}
resource "rayfleet_worker_group" "cpu" {
  cluster      = rayfleet_cluster.main.id
  name         = "cpu"
  node_type    = rayfleet_node_type.cpu.name
  min_replicas = 1
}
resource "rayfleet_job" "job" {
  cluster     = rayfleet_cluster.main.id
  name        = "job"
  entrypoint  = "true"
  working_dir = "local/job"
}`
	for name, damage := range map[string]func(dir string) error{
		"grown past the limit": func(dir string) error { return os.Truncate(filepath.Join(dir, "data"), 300<<20) },
		"deleted":              os.RemoveAll,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The provider runs in this process, and not in Terraform's directory, so the paths must be absolute.
			w, root := newWorkspace(t), t.TempDir()
			dirs := []string{"cluster", "head", "node-type", "job"}
			for _, dir := range dirs {
				w.must(os.CopyFS(filepath.Join(root, dir), fstest.MapFS{"data": {}}))
			}
			w.apply(strings.ReplaceAll(config, "local/", root+"/"))
			for _, dir := range dirs {
				w.must(damage(filepath.Join(root, dir)))
			}
			w.requireFailure("Cannot update the cluster", "apply", "-auto-approve", "-target", "rayfleet_cluster.main")
			w.destroy()
		})
	}
}
