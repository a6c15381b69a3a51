//go:build acceptance

package acceptance

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

const clusterAddress = "rayfleet_cluster.main"

func (s *fixture) awaitPhase(phase lifecycle.Phase) {
	s.Helper()
	s.eventually("the cluster is "+string(phase), func() bool { return s.status().Phase == phase })
}

func TestCrashesAreRepaired(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	var before lifecycle.Status
	const group = "min_replicas = 1"
	requireNewRay := func() {
		after := s.status()
		fresh := nodes(after, "cpu", fleet.NodeReady)
		if after.ID != before.ID || after.Phase != lifecycle.Ready || after.HeadAddress == before.HeadAddress ||
			len(fresh) != 1 || len(after.Nodes) != 1 || slices.Contains(nodes(before, "cpu"), fresh[0]) {
			t.Fatalf("the same cluster should have a new head and worker, but went from %+v to %+v", before, after)
		}
		before = after
	}
	s.steps(resource.TestStep{
		Config: s.oneGroup("", group),
		PostApplyFunc: func() {
			first := s.awaitSize("cpu", 1)
			killed := s.kill("", "rayfleet autoscaler")
			s.eventually("the autoscaler is restarted", func() bool {
				p, found := s.findProcess("", "rayfleet autoscaler")
				return found && p.PID != killed.PID
			})
			s.requireNodes("cpu", first...)

			s.kill(first[0], "raylet/raylet")
			s.eventually("the worker is gone", func() bool {
				_, found := s.findProcess(first[0], "")
				return !found
			})
			s.awaitSize("cpu", 1)
			s.awaitEvent(first[0], fleet.EventNodeDied, "the raylet of Ray died")
			before = s.status()
		},
	}, resource.TestStep{
		PreConfig: func() {
			agent, _ := s.findProcess(before.HeadID, "rayfleet node")
			s.must(syscall.Kill(agent.PID, syscall.SIGTERM))
			s.awaitPhase(lifecycle.Dead)
			s.awaitEvent(before.HeadID, fleet.EventHeadDied, "the VM was told to shut down")
			s.requireContains(s.stepsWorkspace().run(hasChanges, "plan", "-detailed-exitcode"),
				"head_needs_repair = true -> false", "Warning: The cluster needs repair", "0 to add, 1 to change, 0 to destroy")
		},
		Config:           s.oneGroup("", group),
		ConfigPlanChecks: updatesInPlace(clusterAddress),
		PostApplyFunc: func() {
			s.awaitEvent(before.HeadID, fleet.EventHeadDied)
			requireNewRay()
		},
	}, resource.TestStep{
		PreConfig: func() {
			w := s.newWorkspace(s.oneGroup("head = { resources = { CPU = 1 } }", group))
			s.requireContains(w.run(hasChanges, "plan", "-detailed-exitcode", "-state", filepath.Join(s.stepsWorkspace().path, "terraform.tfstate")),
				"Warning: Ray will restart")
		},
		Config:           s.oneGroup("head = { resources = { CPU = 1 } }", group),
		ConfigPlanChecks: updatesInPlace(clusterAddress),
		PostApplyFunc:    func() { requireNewRay() },
	}, resource.TestStep{
		// The head's agent dies, and destroy must find whatever outlives it.
		PreConfig: func() {
			autoscaler, _ := s.findProcess("", "rayfleet autoscaler")
			s.kill(autoscaler.vm, "rayfleet node")
			s.awaitPhase(lifecycle.Dead)
		},
		Config:  s.oneGroup("head = { resources = { CPU = 1 } }", group),
		Destroy: true,
	})
}

func TestUnusableRayIsNamed(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.ray = filepath.Join(s.dir, "no-such-ray")
	missing := s.oneGroup("", "")
	s.ray = s.script("old-ray", "echo ray, version 2.49.2")
	old := s.oneGroup("", "")
	s.ray = s.script("broken-ray", `[ "$1" = --version ] && echo ray, version 2.54.0 && exit; echo the disk is on fire; exit 3`)
	s.steps(
		resource.TestStep{Config: missing, ExpectError: message("Ray is not installed", "ray_path")},
		resource.TestStep{Config: old, ExpectError: message("Ray is 2.49.2, and Rayfleet needs 2.52 or later", `pip install "ray[Default]==`)},
		resource.TestStep{Config: s.oneGroup("", ""), ExpectError: message("head stopped before Ray was ready", "exit status 3", "the disk is on fire")},
	)
}

func TestAnInterruptedCreateIsFinishedOrCleared(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	holdBoots := s.slowBoots()
	w := s.newWorkspace(s.oneGroup("", ""))
	headBoots := func() bool { return s.status().Phase == lifecycle.Starting }

	holdBoots(true)
	w.interrupt("apply", syscall.SIGINT, "the head boots", headBoots)
	w.run(succeeds, "destroy", "-auto-approve")
	s.requireNothingLeft()

	w.interrupt("apply", syscall.SIGKILL, "the head boots", headBoots)
	orphan := s.status().ID
	holdBoots(false)
	w.run(succeeds, "apply", "-auto-approve")
	if status := s.status(); status.ID != orphan || status.Phase != lifecycle.Ready {
		t.Fatalf("apply should have adopted %s, but left %+v", orphan, status)
	}

	holdBoots(true)
	w.write(strings.Replace(s.oneGroup("", "min_replicas = 1"), `name      = "cpu"`, `name = "late"`, 1))
	w.interrupt("apply", syscall.SIGKILL, "a worker boots", func() bool { return len(nodes(s.status(), "late")) == 1 })
	booting := nodes(s.status(), "late")
	holdBoots(false)
	w.run(succeeds, "apply", "-auto-approve")
	s.requireNodes("late", booting...)

	// With its spec deleted by hand, a cluster keeps its VMs and its place in the state.
	s.must(os.Remove(filepath.Join(s.store, "spec", clusterName, "cluster.json")))
	s.requireContains(w.run(succeeds, "apply", "-auto-approve"), "0 added, 1 changed, 0 destroyed")
	s.requireNodes("late", booting...)
	w.run(succeeds, "destroy", "-auto-approve")
}

func TestDeletingTheStoreEndsItsVMs(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.slowBoots()(true)
	w := s.newWorkspace(s.oneGroup("wait_for_ready = false", ""))
	w.run(succeeds, "apply", "-auto-approve")
	s.eventually("the head boots", func() bool {
		_, found := s.findProcess("", "gated-ray")
		return found
	})
	s.must(os.RemoveAll(s.store))
	s.eventually("no process is left", func() bool { return len(s.processes()) == 0 })
	s.requireContains(w.run(fails, "plan"), "deleted or replaced", "terraform state rm")
}
