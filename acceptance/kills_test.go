//go:build acceptance

package acceptance

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gofrs/flock"
	"github.com/prometheus/procfs"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

// killVM ends every process of one of the fixture's VMs, all stopped first so that none sees another die.
func (s *fixture) killVM(vm string) {
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		for _, p := range s.processes() {
			if p.vm == vm {
				// It may have ended by itself.
				_ = syscall.Kill(p.PID, signal)
			}
		}
	}
}

// vms returns those that the local cloud has, running or not.
func (s *fixture) vms() (ids []string) {
	records, err := filepath.Glob(filepath.Join(s.store, "vms", "*", "vm.json"))
	s.must(err)
	for _, record := range records {
		ids = append(ids, filepath.Base(filepath.Dir(record)))
	}
	return ids
}

func (s *fixture) head() string {
	autoscaler, _ := s.findProcess("", "rayfleet autoscaler")
	return autoscaler.vm
}

// killDestroy kills Terraform when it has marked the cluster as deleting, and waits for the cloud to remove the head.
func (w workspace) killDestroy() {
	cloud := flock.New(filepath.Join(w.store, "vms"), flock.SetFlag(os.O_RDONLY))
	w.must(cloud.Lock())
	w.interrupt("destroy", syscall.SIGKILL, "the cluster is being destroyed", func() bool { return w.status().Phase == lifecycle.Deleting })
	w.awaitProvidersEnd()
	w.must(cloud.Unlock())
}

func (w workspace) awaitProvidersEnd() {
	w.eventually("the killed Terraform's provider has ended", func() bool {
		all, err := procfs.AllProcs()
		w.must(err)
		return !slices.ContainsFunc(all, func(proc procfs.Proc) bool {
			cwd, _ := proc.Cwd()
			return cwd == w.path
		})
	})
}

func TestKillsInMidFlightLeaveNothingAndLeakNoToken(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	holdBoots := s.slowBoots()
	sized := func(bounds string) string { return s.oneGroup("", bounds+"\n"+`idle_timeout = "1h"`) }
	w := s.newWorkspace(sized("max_replicas = 3"))
	defer w.run(succeeds, "destroy", "-auto-approve")
	trace := w.tracedApply()
	s.requireContains(trace, "Waiting for the head to run Ray", "is booting")

	// The autoscaler dies with its launch under way, and the next one neither loses nor repeats it.
	d := s.startDriver()
	holdBoots(true)
	d.do(`work = [hold.remote("work") for _ in range(2)]`)
	s.eventually("a worker has been launched", func() bool { return len(s.vms()) > 1 })
	killed := s.kill("", "rayfleet autoscaler")
	s.eventually("another autoscaler has taken over", func() bool { return strings.Count(s.headLog(), "autoscaler: started") == 2 })
	holdBoots(false)
	s.eventually("the tasks run", func() bool { return len(ask[[]string](d, `holders("work")`)) == 2 })
	workers := s.awaitSize("cpu", 2)
	d.finish("work")

	// A whole worker dies, and is replaced for the task that needs it.
	s.killVM(workers[0])
	s.eventually("the dead worker is removed", func() bool { return !slices.Contains(s.vms(), workers[0]) })
	if busy := d.occupy("more", 2); !slices.Contains(busy, workers[1]) || len(s.vms()) != 3 {
		t.Fatalf("%s and one new worker should be busy, but %v are, of %v", workers[1], busy, s.vms())
	}
	s.requireRayRefusesStrangers()
	s.requireTokenIsKept(w, trace)

	// Terraform dies while a destroy waits for that work, and an apply takes the group back.
	w.interrupt("destroy", syscall.SIGKILL, "the group drains", func() bool { return len(nodes(s.status(), "cpu", fleet.NodeDraining)) == 2 })
	w.awaitProvidersEnd()
	s.requireContains(w.run(succeeds, "apply", "-auto-approve"), "1 added, 0 changed, 0 destroyed")
	w.requireEmptyPlans()
	if len(s.vms()) != 3 {
		t.Fatalf("the busy workers should still run, but the VMs are %v", s.vms())
	}

	// The whole head dies, and one apply replaces it and all that is left of its workers.
	before := s.vms()
	d.stop()
	s.killVM(killed.vm)
	s.awaitPhase(lifecycle.Dead)
	s.requireContains(w.run(succeeds, "apply", "-auto-approve"), "The cluster needs repair", "0 added, 1 changed, 0 destroyed")
	head := s.head()
	if vms := s.vms(); !slices.Equal(vms, []string{head}) || slices.ContainsFunc(s.processes(), func(p process) bool { return slices.Contains(before, p.vm) }) {
		t.Fatalf("the VMs were %v and are %v, with the processes %v", before, vms, s.processes())
	}

	// Terraform dies in the cluster's own destroy. An apply undoes that, and a destroy finishes it.
	w.killDestroy()
	w.run(succeeds, "apply", "-auto-approve")
	if s.awaitPhase(lifecycle.Ready); s.head() != head {
		t.Fatalf("the head was %s and is %s", head, s.head())
	}
	w.killDestroy()
}
