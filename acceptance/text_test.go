//go:build acceptance

package acceptance

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/dir"
)

// A shell that took these for more than text would change them, or stop at the open quote.
const (
	awkwardWord = "it's\"$(pwd)\"`pwd`\\t;"
	awkwardLine = awkwardWord + " é日本 $HOME *"
	awkwardText = awkwardLine + "\n#second line"
)

// TestAwkwardTextStaysText follows it through Terraform, the store, a VM, set-up, Ray, a job and the env command.
func TestAwkwardTextStaysText(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	folder := filepath.Join(s.dir, awkwardText)
	s.store, s.ray = filepath.Join(folder, "store"), filepath.Join(folder, "bin", "ray")
	s.account.Env = []string{"RAYFLEET_STORE=" + s.store}
	source := filepath.Join(folder, "source")
	for _, made := range []string{source, filepath.Dir(s.ray)} {
		s.must(os.MkdirAll(made, 0o700))
	}
	s.must(os.Symlink(rayPath, s.ray))
	s.must(os.WriteFile(filepath.Join(source, awkwardLine), []byte("from the file"), 0o600))

	// Ray itself expands variables in a runtime environment.
	seen, own := filepath.Join(s.dir, "seen"), strings.ReplaceAll(awkwardText, "$HOME", "")
	w := s.newWorkspace(s.config(`
resource "rayfleet_cluster" "main" {
  name           = %q
  env            = { TEXT = %q, LINE = %q, SEEN = %q }
  files          = { (%[3]q) = %[5]q }
  setup_commands = ["{ printenv TEXT; cat \"$LINE/$LINE\"; } >\"$SEEN\""]
  head           = { resources = { (%[6]q) = 1 } }
}
resource "rayfleet_job" "text" {
  cluster              = rayfleet_cluster.main.id
  name                 = "text"
  entrypoint           = "{ echo; printenv TEXT OWN; cat \"$LINE\"; } >>\"$SEEN\""
  working_dir          = %[5]q
  runtime_env          = jsonencode({ env_vars = { OWN = %[7]q } })
  entrypoint_resources = { (%[6]q) = 1 }
  triggers             = { (%[2]q) = %[2]q }
  wait_for_completion  = true
  timeouts             = { create = "2m" }
}`, s.name, awkwardText, awkwardLine, seen, source, awkwardWord, own))
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	w.requireEmptyPlans()
	got, err := os.ReadFile(seen)
	s.must(err)
	if want := strings.Join([]string{awkwardText, "from the file", awkwardText, own, "from the file"}, "\n"); string(got) != want {
		t.Errorf("set-up and the job saw %q, want %q", got, want)
	}

	// The token stands in for all that env prints, since the addresses cannot be awkward and still work.
	_, err = store.Cluster{Store: dir.New(s.store), Name: s.name}.Token().Write(t.Context(), awkwardText, store.Overwrite)
	s.must(err)
	if got, err := s.connected("printenv", "RAY_AUTH_TOKEN").Output(); string(got) != awkwardText+"\n" {
		t.Errorf("env set the token to %q: %v", got, err)
	}
}

func TestAwkwardTagsStayTextOrFailThePlan(t *testing.T) {
	t.Parallel()
	tags := fmt.Sprintf("wait_for_ready = false\n tags = { (%q) = %q }", awkwardLine, awkwardText)
	google := newEmulatedFixture(t, "gcp")
	google.requireContains(google.newWorkspace(google.cluster(tags)).run(fails, "plan"), "cannot be a Compute Engine label")

	amazon := newEmulatedFixture(t, "aws")
	w := amazon.newWorkspace(amazon.cluster(tags))
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	if head := amazon.emulator.Instances()[0]; head.Tags[awkwardLine] != awkwardText || strings.Contains(head.UserData, "日本") {
		t.Errorf("the head has the tags %q and the user data:\n%s", head.Tags, head.UserData)
	}
}
