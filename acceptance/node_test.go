//go:build acceptance

package acceptance

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

// awaitEvent returns once `rayfleet events` prints an event of a node whose reason has all the phrases.
func (s *fixture) awaitEvent(node string, what fleet.EventKind, phrases ...string) {
	s.Helper()
	s.eventually(fmt.Sprintf("%s has the event %q with %q", node, what, phrases), func() bool {
		output, err := s.rayfleet("events", "--json", "--node", node, s.name)
		s.must(err)
		return slices.ContainsFunc(slices.Collect(strings.Lines(output)), func(line string) bool {
			var event fleet.Event
			s.must(json.Unmarshal([]byte(line), &event))
			return event.Kind == what && !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(event.Reason, phrase) })
		})
	})
}

func TestNodesOutliveAFailedStartAndTheDeathOfRaysHelpers(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	// The first start of each VM fails. The head's has started all of Ray by then, and holds its ports.
	s.ray = s.script("flaky-ray", fmt.Sprintf(`[ "$1" = start ] && [ ! -e tried ] || exec %[1]q "$@"
touch tried
case "$*" in *--head*) %[1]q "$@" ;; esac
exit 1`, rayPath))
	w := s.newWorkspace(s.oneGroup("", "min_replicas = 1"))
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	head, worker := s.status().HeadID, s.awaitSize("cpu", 1)[0]
	for _, vm := range []string{head, worker} {
		s.awaitEvent(vm, fleet.EventStartFailed, "tried again on the same VM")
		s.awaitEvent(vm, fleet.EventBooted, "it took", "ray start")
	}

	d := s.startDriver()
	defer d.stop()
	d.occupy("work", 1)
	s.rayCommand("job", "submit", "--no-wait", "--submission-id", "long", "--",
		s.script("long-job", "while [ ! -e "+s.dir+"/end ]; do sleep 0.1; done; echo undisturbed"))
	helpers := []struct{ vm, command, name string }{
		{head, "dashboard/dashboard.py", "dashboard"}, {head, "log_monitor.py", "log monitor"},
		{head, "ray.util.client.server", "client server"}, {worker, "log_monitor.py", "log monitor"},
	}
	for _, helper := range helpers {
		s.kill(helper.vm, helper.command)
	}
	for _, helper := range helpers {
		s.awaitEvent(helper.vm, fleet.EventProcessDied, helper.name)
		s.eventually("the "+helper.name+" runs again", func() bool {
			_, found := s.findProcess(helper.vm, helper.command)
			return found
		})
	}
	s.must(os.WriteFile(filepath.Join(s.dir, "end"), nil, 0o600))
	s.eventually("the Jobs API has the whole log of the job", func() bool {
		output, _ := s.connected(rayPath, "job", "logs", "long").Output()
		return strings.Contains(string(output), "undisturbed")
	})
	s.requireContains(s.rayCommand("job", "submit", "--", "true"), "succeeded")
	d.finish("work")
	if status := s.status(); status.Phase != lifecycle.Ready || status.HeadID != head || len(status.Warnings) != len(helpers) {
		t.Fatalf("the head %s should run, with a warning for each death: %+v", head, status)
	}
	s.requireNodes("cpu", worker)
	w.requireEmptyPlans()
}

func TestTheHeadRunsTasksInTheUsersEnvironmentWithTheEditedFiles(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.ray = filepath.Join(s.dir, "no-such-ray")
	config := func(greeting string) string {
		return s.config(`
resource "rayfleet_cluster" "main" {
  name           = %q
  head           = { run_tasks = true }
  files          = { app = "src" }
  env            = { GREETING = %q, PIP_NO_INDEX = "1" }
  setup_commands = ["python3 -m venv --without-pip --system-site-packages own"]
  activate       = "source own/bin/activate"
}`, s.name, greeting)
	}
	w := s.newWorkspace(config("hello")).withSource()
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	head := s.status().HeadID
	work := filepath.Join(s.store, "vms", head, "work")
	onHead := func(command string) string {
		// Ray writes lines of its own into a job's log, at any place.
		output := filepath.Join(s.dir, "output")
		s.rayCommand("job", "submit", "--entrypoint-num-cpus", "1", "--", s.script("job", "exec >"+output+"\n"+command))
		printed, err := os.ReadFile(output)
		s.must(err)
		return string(printed)
	}
	s.requireContains(onHead(`python3 -c 'import sys; print(sys.prefix)'; sh app/hello.sh`), work+"/own hello")

	s.must(os.Remove(filepath.Join(w.path, "src/hello.sh")))
	s.must(os.WriteFile(filepath.Join(w.path, "src/edited.sh"), []byte("echo edited $GREETING"), 0o600))
	w.write(config("goodbye"))
	s.requireContains(w.run(succeeds, "apply", "-auto-approve"), "Warning: The running head will differ from the configuration", "The running head keeps its earlier env,")
	s.requireContains(onHead("echo app/*; sh app/edited.sh"), "app/edited.sh edited hello")
	s.awaitEvent(head, fleet.EventFilesUpdated, "app")
	if status := s.status(); status.HeadID != head || len(status.Warnings) != 1 || !strings.Contains(status.Warnings[0], "still has the earlier env;") {
		t.Fatalf("the head %s should run, and differ only in env: %+v", head, status)
	}
	w.requireEmptyPlans()

	w.write(strings.Replace(config("goodbye"), "activate ", "python_version = \"3.99\"\n  activate ", 1))
	s.requireContains(w.run(fails, "apply", "-auto-approve"), "Warning: Apply will refuse this python_version", "workers with Python 3.99 could not join it")
}
