//go:build acceptance

package acceptance

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/dir"
)

const privateFilesWarning = "Files that may be private are uploaded"

// project uploads the directory of its own configuration. The cluster is suspended, so that it needs no Ray.
func (s *fixture) project(cluster, job string) string {
	return s.config(`
resource "rayfleet_cluster" "main" {
  name    = %q
  suspend = true
  files   = { app = "./" }
  head    = { files_exclude = ["*.md"] }
  %s
}
resource "rayfleet_node_type" "plain" {
  cluster = rayfleet_cluster.main.id
  name    = "plain"
  files   = { lib = "lib" }
}
resource "rayfleet_node_type" "own" {
  cluster       = rayfleet_cluster.main.id
  name          = "own"
  files_exclude = ["!.env", "lib/"]
}
resource "rayfleet_job" "job" {
  cluster     = rayfleet_cluster.main.id
  name        = "job"
  entrypoint  = "python app.py"
  working_dir = "."
  suspend     = true
  %s
}`, s.name, cluster, job)
}

// uploadedFiles returns, for the head and each node type, the sorted paths of the files that its nodes get.
func (s *fixture) uploadedFiles(nodeTypes ...string) map[string]string {
	docs := store.Cluster{Store: dir.New(s.store), Name: s.name}
	cluster, _, err := docs.Spec().Read(s.Context())
	s.must(err)
	names := func(template fleet.Template, err error) string {
		s.must(err)
		var names []string
		for _, digest := range template.Archives {
			blob, err := docs.Blob(s.Context(), digest)
			s.must(err)
			reader := tar.NewReader(bytes.NewReader(blob))
			for header, err := reader.Next(); !errors.Is(err, io.EOF); header, err = reader.Next() {
				if s.must(err); header.Typeflag == tar.TypeReg {
					names = append(names, header.Name)
				}
			}
		}
		slices.Sort(names)
		return strings.Join(names, " ")
	}
	files := map[string]string{"head": names(cluster.HeadTemplate())}
	for _, name := range nodeTypes {
		nodeType, _, err := docs.NodeType(name).Read(s.Context())
		s.must(err)
		files[name] = names(nodeType.Template(cluster))
	}
	return files
}

func TestFilesAreFilteredAndNeverBlockADestroy(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	w := s.newWorkspace(s.project("", ""))
	w.must(os.CopyFS(w.path, fstest.MapFS{
		".gitignore": {Data: []byte(".gitignore\n.env\nruns/\n")},
		".env":       {}, "app.py": {}, "notes.md": {}, "lib/util.py": {}, "lib/util.log": {}, "runs/log": {},
	}))
	defer w.run(succeeds, "destroy", "-auto-approve")
	requireFiles := func(want map[string]string) {
		t.Helper()
		if diff := cmp.Diff(want, s.uploadedFiles("plain", "own")); diff != "" {
			t.Fatalf("the uploaded files (-want +got):\n%s", diff)
		}
	}

	// Terraform shows only the first of several warnings with one summary, unless it prints JSON.
	s.requireContains(w.run(succeeds, "plan", "-json"), privateFilesWarning,
		"Git ignores .env, .gitignore, runs/. Set use_gitignore = true",
		"(.terraform.lock.hcl, main.tf), so every edit to that replaces the workers", `add \"*.tf\", \".terraform.lock.hcl\" to files_exclude`,
		"so every edit to that runs the job again", `\".terraform.lock.hcl\" to excludes`)

	const job = `use_gitignore = true` + "\n" + `excludes = ["*.tf", ".terraform*"]`
	filtered := func(more string) string {
		return s.project(fmt.Sprintf("use_gitignore = true\n"+`files_exclude = ["*.tf", ".terraform.lock.hcl", %s]`, more), job)
	}
	if output := w.apply(filtered("")); strings.Contains(output, privateFilesWarning) {
		t.Fatalf("the remedies left a warning:\n%s", output)
	}
	requireFiles(map[string]string{
		"head":  "app/app.py app/lib/util.log app/lib/util.py",
		"plain": "app/app.py app/lib/util.log app/lib/util.py app/notes.md lib/util.log lib/util.py",
		"own":   "app/.env app/app.py app/notes.md",
	})

	// The node types follow an edit of the cluster's filter in the same apply, and the job does not run again.
	s.requireContains(w.apply(filtered(`"*.log", "*.md"`)), "0 added, 3 changed, 0 destroyed")
	requireFiles(map[string]string{
		"head":  "app/app.py app/lib/util.py",
		"plain": "app/app.py app/lib/util.py lib/util.py",
		"own":   "app/.env app/app.py",
	})

	grow := func(name string) {
		file := filepath.Join(w.path, name)
		w.must(errors.Join(os.WriteFile(file, nil, 0o600), os.Truncate(file, 300<<20)))
	}
	grow("runs/model.bin")
	w.run(succeeds, "plan", "-detailed-exitcode")

	// What cannot be packed fails an apply, but not the deferred destroy.
	grow("lib/model.bin")
	s.requireContains(w.run(fails, "apply", "-auto-approve"), "holds more than 256 MiB", "use files_exclude or use_gitignore to leave out large files, such as lib/model.bin")
}
