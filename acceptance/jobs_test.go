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
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

func job(name, entrypoint, attributes string) string {
	if !strings.Contains(attributes, "cluster_selector") {
		attributes += "\n  cluster = rayfleet_cluster.main.id"
	}
	return fmt.Sprintf(`
resource "rayfleet_job" %[1]q {
  name       = %[1]q
  entrypoint = %[2]q
  depends_on = [rayfleet_worker_group.cpu]
  %[3]s
}
`, name, entrypoint, attributes)
}

func (s *fixture) job(name string) lifecycle.JobStatus {
	for _, job := range s.status().Jobs {
		if job.Name == name {
			return job
		}
	}
	return lifecycle.JobStatus{}
}

func (s *fixture) awaitJob(name string, status fleet.JobStatus) lifecycle.JobStatus {
	s.Helper()
	s.eventually(fmt.Sprintf("job %s is %s", name, status), func() bool { return s.job(name).Status == status })
	return s.job(name)
}

// counted returns an entrypoint that notes each of its starts before it goes on, and a check on their number.
func (s *fixture) counted(name, then string) (entrypoint string, require func(starts int)) {
	file := filepath.Join(s.dir, name+".starts")
	return fmt.Sprintf("echo >>%s; %s", file, then), func(starts int) {
		s.Helper()
		var noted []byte
		s.eventually(name+" has started", func() bool {
			noted, _ = os.ReadFile(file)
			return len(noted) >= starts
		})
		if len(noted) != starts {
			s.Fatalf("%s started %d times, want %d", name, len(noted), starts)
		}
	}
}

// gate returns a command that waits, and the function that ends the wait.
func (s *fixture) gate(name string) (command string, open func()) {
	return fmt.Sprintf("until [ -e %s ]; do sleep 0.1; done", filepath.Join(s.dir, name)), func() { s.script(name, "") }
}

func TestAJobGrowsTheClusterOnceAndCleansUp(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	source := s.TempDir()
	s.must(os.CopyFS(source, os.DirFS("testdata")))
	base := s.oneGroup("", "min_replicas = 1\n replicas = 1\n max_replicas = 2\n idle_timeout = \"1s\"")
	grow, requireGrown := s.counted("grow", "python grow.py "+filepath.Join(s.dir, "grown"))
	growing := func(attributes string) string {
		return job("grow", grow, fmt.Sprintf("working_dir = %q\n", source)+attributes)
	}
	w := s.newWorkspace(base)
	defer w.run(succeeds, "destroy", "-auto-approve")

	// Applies and a restart of the autoscaler, while the job grows the group from one to two, move no VM.
	w.apply(base + growing(`deletion_policy = "delete_workers"`))
	first := s.awaitSize("cpu", 1)
	s.kill("", "rayfleet autoscaler")
	s.eventually("the group has grown", func() bool {
		s.requireContains(w.run(succeeds, "apply", "-auto-approve"), "0 added, 0 changed, 0 destroyed")
		return len(nodes(s.status(), "cpu", fleet.NodeReady)) == 2
	})
	if log := s.headLog(); s.launches()["cpu"] != 2 || strings.Contains(log, "autoscaler: terminat") || !slices.Contains(nodes(s.status(), "cpu"), first[0]) {
		t.Fatalf("there should be the first launch, one more, and no removal:\n%s", log)
	}

	// Clean-up waits for a job from Ray's own command.
	waitOther, endOther := s.gate("other")
	s.rayCommand("job", "submit", "--no-wait", "--", "sh", "-c", waitOther)
	s.script("grown", "")
	s.requireContains(s.awaitJob("grow", fleet.JobSucceeded).LogTail, "held 2 nodes")
	s.awaitSize("cpu", 1)
	endOther()
	s.awaitSize("cpu", 0)
	w.requireEmptyPlans()
	// A driver lifts the hold.
	d := s.startDriver()
	s.awaitSize("cpu", 1)
	d.stop()

	// A stronger policy is no new run. It takes the head, and leaves the result and the log.
	sleeping := base + growing(`deletion_policy = "delete_cluster"`+"\n max_retries = 2")
	s.requireContains(w.apply(sleeping), "0 added, 1 changed")
	s.awaitNoVM(lifecycle.Sleeping)
	w.requireEmptyPlans()
	log, err := s.rayfleet("logs", "--job", "grow", clusterName)
	s.must(err)
	s.requireContains(log, "held 2 nodes")

	imported := s.newWorkspace(sleeping)
	for _, target := range [][]string{{clusterAddress, ""}, {"rayfleet_node_type.cpu", "/cpu"}, {groupAddress, "/cpu"}, {"rayfleet_job.grow", "/grow"}} {
		imported.run(succeeds, "import", target[0], clusterName+target[1])
	}
	imported.run(succeeds, "plan", "-detailed-exitcode")
	s.must(os.WriteFile(filepath.Join(source, "new.txt"), nil, 0o600))
	s.requireContains(imported.run(hasChanges, "plan", "-detailed-exitcode"), "rayfleet_job.grow must be replaced")

	// Editing the cluster and its group, and removing the job, wake nothing.
	base = s.oneGroup(`max_workers = 5`, "min_replicas = 2")
	w.apply(base)
	s.awaitNoVM(lifecycle.Sleeping)
	requireGrown(1)

	// Two new jobs launch one head between them.
	base = s.oneGroup(`max_workers = 5`, "")
	w.apply(base + job("left", "echo left", `deletion_policy = "delete_self"`+"\n"+fmt.Sprintf("working_dir = %q", source)) +
		job("right", "echo $SIDE", `runtime_env = jsonencode({ env_vars = { SIDE = "right" } })`+"\n wait_for_completion = true"))
	s.awaitNoVM(lifecycle.Sleeping)
	record, err := os.ReadFile(filepath.Join(s.store, "heads", clusterName, "head.json"))
	s.must(err)
	s.requireContains(string(record), `"epoch":2,`)
	purged := !slices.ContainsFunc(s.files(), func(file string) bool { return strings.HasPrefix(file, "jobs/"+clusterName+"/left/") })
	if left, right := s.job("left"), s.job("right"); left.Status != fleet.JobSucceeded || !purged || !strings.Contains(right.LogTail, "\nright") {
		t.Fatalf("the jobs are %+v and %+v, with the files %v", left, right, s.files())
	}
}

func TestJobsFailRetryAndStop(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	base := s.oneGroup(`labels = { team = "ml" }`, "")
	w := s.newWorkspace(base + job("lost", "true", `cluster_selector = { team = "web" }`))
	defer w.run(succeeds, "destroy", "-auto-approve")
	s.requireContains(w.run(fails, "apply", "-auto-approve"), "no cluster has these labels", "test {team=ml}")

	// A failed job fails the apply with its log, and the next apply runs it again.
	flaky, requireFlaky := s.counted("flaky", "echo not yet; test -e "+filepath.Join(s.dir, "mended"))
	w.write(base + job("flaky", flaky, "wait_for_completion = true\n max_retries = 1\n"+`cluster_selector = { team = "ml" }`+"\n cluster = rayfleet_cluster.main.id") +
		job("refused", "true", `runtime_env = jsonencode({ pip = 7 })`) +
		job("late", "true", `entrypoint_resources = { GPU = 1 }`+"\n"+`active_deadline = "3s"`))
	s.requireContains(w.run(fails, "apply", "-auto-approve"), "cluster is ignored", "The job failed", "Its log ends", "not yet")
	requireFlaky(2)
	s.requireContains(s.awaitJob("refused", fleet.JobFailed).Message, "pip")
	s.requireContains(s.awaitJob("late", fleet.JobFailed).Message, "active_deadline")
	s.eventually("the stopped job no longer asks for a node", func() bool { return len(s.status().Unmet) == 0 })
	s.script("mended", "")
	w.run(succeeds, "apply", "-auto-approve")
	requireFlaky(3)
	w.requireEmptyPlans()

	// A wait that times out leaves the job running, and the next create adopts it.
	wait, open := s.gate("open")
	slow, requireSlow := s.counted("slow", wait)
	w.write(base + job("slow", slow, "wait_for_completion = true\n"+`timeouts = { create = "3s" }`))
	s.requireContains(w.run(fails, "apply", "-auto-approve"), "was not stopped", "next apply adopts it")
	forever, requireForever := s.counted("forever", "sleep 3601")
	w.apply(base + job("slow", slow, "") + job("forever", forever, "max_retries = 1"))
	requireSlow(1)
	requireForever(1)

	// Losing the head fails one and retries the other.
	s.killVM(s.head())
	s.requireContains(s.awaitJob("slow", fleet.JobFailed).Message, "head was lost")
	open()
	w.run(succeeds, "apply", "-auto-approve")
	requireForever(2)
	requireSlow(1)

	stopped := func() bool {
		_, runs := s.findProcess("", "sleep 3601")
		return !runs
	}
	w.apply(base + job("forever", forever, "suspend = true"))
	s.awaitJob("forever", fleet.JobSuspended)
	s.eventually("the suspended job has stopped", stopped)
	w.apply(base + job("forever", forever, ""))
	requireForever(3)
	w.apply(base)
	s.eventually("the destroyed job has stopped", stopped)
}

func TestTheNightlyExampleLeavesNoVM(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.name = "nightly"
	w := workspace{s, t.TempDir()}
	s.must(os.CopyFS(w.path, os.DirFS("../examples/nightly")))
	s.must(os.WriteFile(filepath.Join(w.path, "store_override.tf"), fmt.Appendf(nil, `provider "rayfleet" { local = { store = %q } }`, s.store), 0o600))
	w.run(succeeds, "init")
	defer w.run(succeeds, "destroy", "-auto-approve", "-var", "night=any")
	for _, night := range []string{"night=1", "night=2"} {
		w.run(succeeds, "apply", "-auto-approve", "-var", night)
		s.awaitNoVM(lifecycle.Sleeping)
		s.requireContains(s.job("report").LogTail, "total: 1999000")
		w.run(succeeds, "plan", "-detailed-exitcode", "-var", night)
	}
}
