//go:build acceptance

package acceptance

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/formattest"
)

func (s *fixture) jobLog(name string, flags ...string) string {
	s.Helper()
	log, err := s.rayfleet(append([]string{"logs", "--job", name, s.name}, flags...)...)
	s.must(err)
	return log
}

func TestJobsKeepTheirFilesAndLogs(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	// Ray 2.52 unpacks no modes, whoever submits the job.
	start := "./run.sh"
	if strings.Contains(rayVersion, "version 2.52.") {
		start = "sh run.sh"
	}
	// What a job prints is not in its entrypoint, which Ray also writes to the log.
	wait, open := s.gate("open")
	drained := s.script("drained", "echo first words; "+wait+"; seq 2000000; echo last words")
	jobs := job("latin", start, `working_dir = "src"`+"\n"+`excludes = ["**/*.ckpt"]`+"\n wait_for_completion = true") +
		job("unstarted", "true", `runtime_env = jsonencode({ py_modules = ["file:///no/such.zip"] })`) +
		job("drained", drained, `entrypoint_resources = { CPU = 1 }`+"\n"+`deletion_policy = "delete_cluster"`)
	w := s.newWorkspace(s.oneGroup("", "") + jobs)
	defer w.run(succeeds, "destroy", "-auto-approve")
	s.must(os.CopyFS(filepath.Join(w.path, "src"), fstest.MapFS{
		"run.sh": {Mode: 0o755, Data: []byte("#!/bin/sh\necho has $(find . | sort)\nprintf 'caf\\351\\0\\n'; echo the real error; exit 3\n")},
		"out":    {Mode: os.ModeDir}, "a/b/model.ckpt": {},
	}))

	// Ray may add its own line to the log between any two of these.
	s.requireContains(w.run(fails, "apply", "-auto-approve"), "Job entrypoint command failed", "has . ./out ./run.sh", "caf\uFFFD", "the real error")
	s.requireContains(s.jobLog("latin"), "caf\uFFFD\x00", "the real error")
	s.awaitJob("unstarted", fleet.JobFailed)
	_, err := s.rayfleet("logs", "--job", "unstarted", s.name)
	s.requireContains(fmt.Sprint(err), "its entrypoint never started", "such.zip")

	// A draining worker leaves Ray the moment that its job ends, and the clean-up then takes the head.
	s.awaitJob("drained", fleet.JobRunning)
	w.write(s.oneGroup("", "max_replicas = 0") + jobs)
	w.run(succeeds, "apply", "-auto-approve", "-target", groupAddress)
	s.eventually("the worker drains", func() bool { return len(nodes(s.status(), "cpu", fleet.NodeDraining)) == 1 })
	open()
	finished := s.awaitJob("drained", fleet.JobSucceeded)
	s.eventually("no VM is left", func() bool { return len(s.vms()) == 0 })
	if log := s.jobLog("drained"); len(log) != fleet.MaxJobLogBytes || !strings.Contains(log, "\n2000000\nlast words\n") || finished.LogWarning != "" {
		t.Fatalf("the log has %d bytes, and the job is %+v", len(log), finished)
	}
}

// The recording is edited to what version 0.1.0 stores for an executable, an empty directory and a pattern that it matched against nothing.
func TestAJobOfTheFirstReleaseRunsAgainOnlyAfterAChange(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	w := workspace{s, t.TempDir()}
	s.must(os.CopyFS(w.path, os.DirFS(filepath.Join(formattest.Root(), "v0.1-local"))))
	in := func(name string) string { return filepath.Join(w.path, name) }
	rewrite := func(file, from, to string) {
		data, err := os.ReadFile(in(file))
		s.must(errors.Join(err, os.WriteFile(in(file), bytes.ReplaceAll(data, []byte(from), []byte(to)), 0o600)))
	}
	exclude := func(from, to string) {
		for _, file := range []string{"main.tf", "terraform.tfstate", "store/spec/test/jobs/hello.json"} {
			rewrite(file, from, to)
		}
	}
	s.must(errors.Join(
		os.Rename(in("state.json"), in("terraform.tfstate")), os.Chmod(in("src/hello.sh"), 0o700), os.Mkdir(in("src/out"), 0o700),
		os.WriteFile(in("store_override.tf"), []byte(`provider "rayfleet" { local = { store = "store" } }`), 0o600),
	))
	w.run(succeeds, "init")
	requirePlan := func(replaces bool, args ...string) {
		t.Helper()
		plan := w.run(succeeds, append([]string{"plan"}, args...)...)
		if strings.Contains(plan, "# rayfleet_job.hello") != replaces || replaces && !strings.Contains(plan, "rayfleet_job.hello must be replaced") {
			t.Fatalf("the job should be replaced: %t, but the plan is:\n%s", replaces, plan)
		}
	}

	exclude("*.log", "**/*.sh")
	requirePlan(false)
	exclude("**/*.sh", "*.log")
	requirePlan(false, "-refresh=false")
	w.run(succeeds, "apply", "-refresh-only", "-auto-approve")
	requirePlan(false)
	s.must(os.Chmod(in("src/hello.sh"), 0o600))
	requirePlan(true)
}

// BenchmarkLongJobLogs measures the autoscaler while it copies logs of 300 MB.
func BenchmarkLongJobLogs(b *testing.B) {
	const bytes = " | head -c 300000000"
	s := newFixture(b)
	w := s.newWorkspace(s.oneGroup("", ""))
	defer w.run(succeeds, "destroy", "-auto-approve")
	for _, c := range []struct{ name, command string }{
		{"lines", "seq -f 'step %.0f of the training has ended' 100000000" + bytes},
		{"one-line", "cat /dev/zero" + bytes},
		{"random", "cat /dev/urandom" + bytes},
	} {
		// The pause is longer than the time between two copies.
		w.apply(s.oneGroup("", "") + job(c.name, s.script(c.name, c.command+"; sleep 20; echo the end"), "wait_for_completion = true"))
		s.requireContains(s.jobLog(c.name), "the end")
		autoscaler, _ := s.findProcess("", "rayfleet autoscaler")
		status, err := autoscaler.NewStatus()
		s.must(err)
		b.ReportMetric(float64(status.VmHWM)/1e6, "MB-peak-rss-after-"+c.name)
	}
	b.ReportMetric(0, "ns/op")
}
