//go:build acceptance

package acceptance

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

// requireSameVMsWork runs a task on the cluster's one worker, and fails unless the cluster has the VMs and the address that it had.
func (s *fixture) requireSameVMsWork(before lifecycle.Status) {
	s.Helper()
	s.awaitPhase(lifecycle.Ready)
	worker := before.Nodes[0].ID
	d := s.startDriver()
	defer d.stop()
	busy, after := d.occupy("work", 1), s.status()
	if d.finish("work"); busy[0] != worker || after.HeadID != before.HeadID || after.HeadAddress != before.HeadAddress || len(s.vms()) != 2 {
		s.Fatalf("the task ran on %v, of the VMs %v, and the cluster went from %+v to %+v", busy, s.vms(), before, after)
	}
}

func TestRayRestartsInPlaceWhenItsGCSOrRayletDies(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	holdBoots := s.slowBoots()
	once, requireOnce := s.counted("once", "sleep 3602")
	retried, requireRetried := s.counted("retried", "sleep 3603")
	w := s.newWorkspace(s.oneGroup("", "min_replicas = 1") + job("once", once, "") + job("retried", retried, "max_retries = 1"))
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	requireOnce(1)
	requireRetried(1)
	before := s.status()
	head, worker := before.HeadID, before.Nodes[0].ID

	holdBoots(true)
	s.kill(head, "gcs_server")
	s.awaitEvent(head, fleet.EventRayRestarting, "the control service (GCS) of Ray died")
	s.requireContains(s.status().Detail, "the head is restarting Ray", "restart 1 of")
	w.requireEmptyPlans()
	s.requireContains(w.run(succeeds, "apply", "-auto-approve"), "0 added, 0 changed, 0 destroyed")
	if _, runs := s.findProcess(head, "sleep 360"); runs {
		t.Error("a job of the old Ray still runs")
	}
	holdBoots(false)
	s.awaitEvent(head, fleet.EventRayRestarted)
	s.awaitEvent(worker, fleet.EventRejoining)
	s.awaitEvent(worker, fleet.EventJoined, "restarted Ray")
	s.requireContains(s.awaitJob("once", fleet.JobFailed).Message, "the head restarted Ray")
	requireRetried(2)
	s.requireNodes("cpu", worker)

	s.kill(head, "raylet/raylet")
	s.awaitEvent(head, fleet.EventRayRestarting, "the raylet of Ray died", "restart 2 of")
	s.awaitJob("retried", fleet.JobFailed)
	s.requireSameVMsWork(before)
	requireOnce(1)
	requireRetried(2)
	w.requireEmptyPlans()
}

func TestAFrozenRayIsRestartedAndABrokenOneIsGivenUp(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	broken := filepath.Join(s.dir, "broken")
	s.ray = s.script("breakable-ray", fmt.Sprintf(`[ -e %q ] && exit 2; exec %q "$@"`, broken, rayPath))
	w := s.newWorkspace(s.oneGroup("", "min_replicas = 1"))
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	before := s.status()
	head := before.HeadID

	gcs, _ := s.findProcess(head, "gcs_server")
	s.must(syscall.Kill(gcs.PID, syscall.SIGSTOP))
	s.awaitEvent(head, fleet.EventRayRestarting, "the control service (GCS) of Ray froze")
	s.awaitEvent(before.Nodes[0].ID, fleet.EventJoined, "restarted Ray")
	s.requireSameVMsWork(before)

	s.must(os.WriteFile(broken, nil, 0o600))
	s.kill(head, "gcs_server")
	s.awaitPhase(lifecycle.Dead)
	s.requireContains(s.status().Detail, "gave up after 5 restarts of Ray in a row", "`ray start` refused its arguments", "terraform apply launches a new one")
	s.awaitEvent(head, fleet.EventHeadDied, "gave up")
	s.requireContains(w.run(hasChanges, "plan", "-detailed-exitcode"), "The cluster needs repair")
}

func TestRayRestartsAfterTheHeadReboots(t *testing.T) {
	onEachEmulator(t, func(s cloudFixture) {
		s.bootVMs()
		w := s.newWorkspace(s.cluster(`setup_commands = ["mkdir once"]`) + s.group("cpu", s.account.SmallType, "min_replicas = 1"))
		defer w.run(succeeds, "destroy", "-auto-approve")
		w.run(succeeds, "apply", "-auto-approve")
		head, worker := s.emulator.Instances()[0], s.awaitSize("cpu", 1)[0]

		s.must(head.Machine.Reboot())
		s.awaitEvent(head.ID, fleet.EventRayRestarting, "the VM has restarted")
		s.awaitEvent(head.ID, fleet.EventSetUpFailed, "set-up command 1 of 1")
		s.awaitEvent(worker, fleet.EventRejoining)
		s.awaitPhase(lifecycle.Ready)
		d := s.startDriver()
		defer d.stop()
		if busy := d.occupy("work", 1); s.status().HeadID != head.ID || len(s.emulator.Instances()) != 2 {
			s.Fatalf("the task runs on %v, and the status is %+v", busy, s.status())
		}
		s.requireNodes("cpu", worker)
		d.finish("work")
		w.requireEmptyPlans()
	})
}

// BenchmarkRestartInPlace measures from kill -9 of the GCS until a new driver's first task has finished on the same worker.
func BenchmarkRestartInPlace(b *testing.B) {
	s := newFixture(b)
	w := s.newWorkspace(s.oneGroup("", "min_replicas = 1"))
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	before := s.status()
	// A local worker that is still starting Ray holds the machine's lock, for which the head would wait.
	s.awaitEvent(before.Nodes[0].ID, fleet.EventBooted)
	var times []time.Duration
	for range 3 {
		killedAt := time.Now()
		s.kill(before.HeadID, "gcs_server")
		s.awaitPhase(lifecycle.Degraded)
		s.requireSameVMsWork(before)
		times = append(times, time.Since(killedAt))
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[1].Seconds(), "s/restart-median")
	b.ReportMetric(times[2].Seconds(), "s/restart-max")
}
