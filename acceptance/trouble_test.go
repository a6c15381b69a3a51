//go:build acceptance

package acceptance

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

func (s *fixture) requireCheck(want int) {
	s.Helper()
	output, err := s.rayfleet("status", "--check", s.name)
	code := 0
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	}
	if code != want {
		s.Fatalf("status --check should exit with %d: %v\n%s", want, err, output)
	}
}

// freezeWithLock starts a process that takes the store's lock and stops. It belongs to the VM, if one is given. Once resumed, it exits.
func (s *fixture) freezeWithLock(vm string) *os.Process {
	holder := exec.Command("flock", "--no-fork", s.store, "sh", "-c", "kill -STOP $$")
	holder.Env, holder.SysProcAttr = append(os.Environ(), "RAYFLEET_VM="+vm), &syscall.SysProcAttr{Setsid: true}
	s.must(holder.Start())
	s.Cleanup(func() { _, _ = holder.Process.Kill(), holder.Wait() })
	s.eventually("status names the process", func() bool {
		status := s.status()
		return status.Phase == lifecycle.Degraded && strings.Contains(status.Detail, fmt.Sprint("process ", holder.Process.Pid))
	})
	return holder.Process
}

func TestTroubleIsNamed(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	const running = "min_replicas = 1\n max_replicas = 1\n"
	w := s.newWorkspace(s.oneGroup("", running))
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	vm := s.awaitSize("cpu", 1)[0]

	d := s.startDriver()
	d.do(`large = ray.remote(lambda: bytes(5_000_000)).remote(); ray.wait([large], fetch_local=False)`)
	d.do(`group = placement_group([{"CPU": 0.5}]); get(group.ready())`)
	d.do(`Cache = ray.remote(type("Cache", (), {"ping": lambda self: 1}))`)
	d.do(`cache = Cache.options(name="shared", num_cpus=0.25, placement_group=group).remote(); get(cache.ping.remote())`)
	awaitHolders := func(want ...fleet.HolderKind) {
		s.eventually(fmt.Sprint("the node is held by ", want), func() bool {
			return slices.EqualFunc(s.status().Nodes[0].HeldBy, want, func(holder fleet.Holder, kind fleet.HolderKind) bool { return holder.Kind == kind })
		})
	}
	d.do(`task = hold.options(num_cpus=0.25, placement_group=group).remote("task")`)
	awaitHolders(fleet.HeldByTasks, fleet.HeldByActors, fleet.HeldByPlacementGroups, fleet.HeldByObjects)
	d.finish("task")
	awaitHolders(fleet.HeldByActors, fleet.HeldByPlacementGroups, fleet.HeldByObjects)
	s.requireCheck(0)

	held := []string{`actor "shared" (Cache)`, "placement group", "objects (5.0 MB)"}
	s.requireContains(w.apply(s.oneGroup("", running+"suspend = true")), append(held, "Warning: The suspended worker group", vm, "grace_period")...)
	s.requireCheck(4)
	s.requireContains(w.apply(s.oneGroup("suspend = true", running+"suspend = true")), "Warning: The suspended cluster", "(head) is held by 1 driver", vm)
	w.apply(s.oneGroup("", running+"suspend = true\n"+`suspend_options = { grace_period = "1s" }`))
	s.awaitEvent(vm, fleet.EventWorkKilled, held...)
	s.awaitSize("cpu", 0)
	d.stop()

	head := s.status().HeadID
	stranger := s.freezeWithLock("")
	s.requireContains(w.run(fails, "destroy", "-auto-approve"), fmt.Sprint("kill -CONT ", stranger.Pid), "still run: "+head+" (head)")
	s.must(stranger.Signal(syscall.SIGCONT))
	s.awaitPhase(lifecycle.Ready)

	// The group has no VM, so its deletion needs no Ray. The destroy resumes the cluster's own process.
	gcs, _ := s.findProcess(head, "gcs_server")
	s.must(syscall.Kill(gcs.PID, syscall.SIGSTOP))
	w.apply(s.config(`resource "rayfleet_cluster" "main" { name = %q }`, s.name))
	s.freezeWithLock(head)
}
