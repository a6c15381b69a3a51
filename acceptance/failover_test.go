//go:build acceptance

package acceptance

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/dir"
)

// countingCluster has two heads, and one worker on which a job counts with an actor.
type countingCluster struct {
	*fixture
	workspace     workspace
	worker        string
	entrypoint    string
	requireStarts func(int)
}

func newCountingCluster(t testing.TB) *countingCluster {
	c := &countingCluster{fixture: newFixture(t)}
	script, err := filepath.Abs("testdata/count.py")
	c.must(err)
	c.entrypoint, c.requireStarts = c.counted("count", fmt.Sprintf("python %s %s/progress %[2]s/stop", script, c.dir))
	c.workspace = c.newWorkspace(c.configWith(""))
	t.Cleanup(func() {
		c.logConsoles()
		c.workspace.run(succeeds, "destroy", "-auto-approve")
	})
	c.workspace.run(succeeds, "apply", "-auto-approve")
	c.worker = c.status().Nodes[0].ID
	c.awaitCounting()
	return c
}

func (c *countingCluster) configWith(head string) string {
	return c.oneGroup("high_availability = {}\n"+head, "min_replicas = 1\nmax_replicas = 1") + job("count", c.entrypoint, "entrypoint_resources = { CPU = 0.1 }")
}

// logConsoles shows the output of every VM, if the test has failed.
func (s *fixture) logConsoles() {
	if !s.Failed() {
		return
	}
	consoles, _ := filepath.Glob(filepath.Join(s.store, "vms", "*", "console.log"))
	for _, path := range consoles {
		text, _ := os.ReadFile(path)
		s.Logf("%s:\n%s", path, text)
	}
	for _, job := range s.status().Jobs {
		log, _ := s.rayfleet("logs", "--job", job.Name, s.name)
		s.Logf("the log of job %s:\n%s", job.Name, log)
	}
}

func (c *countingCluster) docs() store.Cluster {
	return store.Cluster{Store: dir.New(c.store), Name: c.name}
}

func (c *countingCluster) count() int {
	progress, _ := os.ReadFile(filepath.Join(c.dir, "progress"))
	return len(progress)
}

func (c *countingCluster) awaitCounting() {
	c.Helper()
	before := c.count()
	c.eventually("the actor counts on", func() bool { return c.count() > before })
}

// awaitNewActor returns once the job's driver has started another actor, and called it.
func (c *countingCluster) awaitNewActor() {
	c.Helper()
	request := c.script("progress.wants-actor", "")
	c.eventually("the job has started an actor", func() bool {
		_, err := os.Stat(request)
		return errors.Is(err, fs.ErrNotExist)
	})
}

// signalVM signals every process of a VM.
func (c *countingCluster) signalVM(vm string, signal syscall.Signal) {
	for _, p := range c.processes() {
		if p.vm == vm {
			// The process may have ended with an earlier one.
			_ = syscall.Kill(p.PID, signal)
		}
	}
}

// awaitNewTask returns once the head has started Ray, and a new driver's task has run on the worker.
func (c *countingCluster) awaitNewTask(head string) *driver {
	c.Helper()
	c.eventually(head+" runs Ray", func() bool {
		_, runs := c.findProcess(head, "rayfleet autoscaler")
		status := c.status()
		return runs && status.HeadID == head && status.HeadAddress != ""
	})
	d := c.startDriver()
	if vm := ask[string](d, `get(labels.options(num_cpus=0.1).remote())["rayfleet.io/hostname"]`); vm != c.worker {
		c.Fatalf("the task ran on %s, not on %s", vm, c.worker)
	}
	return d
}

// requireTakeover fails unless the standby is now the head, Ray still knows the actor, and a new standby replaces the old head.
func (c *countingCluster) requireTakeover(old, standby string, kind fleet.EventKind) {
	c.Helper()
	d := c.awaitNewTask(standby)
	d.do(`ray.get_actor("counter", namespace="test")`)
	d.stop()
	c.awaitEvent(standby, kind, old, "keeps Ray's session")
	c.awaitCounting()
	c.awaitNewActor()
	c.awaitPair(old)
	c.eventually("the old head is terminated", func() bool { return !slices.Contains(c.vms(), old) && len(c.vms()) == 3 })
}

// requireNothingLost ends the job, which checks its actor, its task and its placement group.
func (c *countingCluster) requireNothingLost() {
	c.Helper()
	c.requireNodes("cpu", c.worker)
	c.script("stop", "")
	c.awaitJob("count", fleet.JobSucceeded)
	c.requireStarts(1)
	c.eventually("the job's log is stored", func() bool {
		log, _ := c.rayfleet("logs", "--job", "count", c.name)
		return strings.Contains(log, fmt.Sprint("counted to ", c.count()))
	})
	c.workspace.requireEmptyPlans()
}

func (c *countingCluster) requirePasswordHidden() {
	c.Helper()
	password, _, err := c.docs().ValkeyPassword().Read(c.Context())
	c.must(err)
	for _, p := range c.processes() {
		if env, _ := p.Environ(); strings.Contains(p.command+strings.Join(env, " "), password) {
			c.Errorf("the arguments or the environment of %.100s hold Valkey's password", p.command)
		}
	}
	for _, path := range c.files() {
		if content, _ := os.ReadFile(filepath.Join(c.store, path)); !strings.HasPrefix(path, "secrets/") && strings.Contains(string(content), password) {
			c.Errorf("%s holds Valkey's password", path)
		}
	}
}

func TestFailoverTwiceRunningLosesNoWork(t *testing.T) {
	t.Parallel()
	c := newCountingCluster(t)
	c.requirePasswordHidden()
	for range 2 {
		old, standby := c.awaitPair("")
		c.signalVM(old, syscall.SIGKILL)
		c.workspace.requireEmptyPlans()
		c.requireTakeover(old, standby, fleet.EventTookOver)
	}
	c.requireNothingLost()
}

func TestFailoverFromAFrozenHead(t *testing.T) {
	t.Parallel()
	c := newCountingCluster(t)
	old, standby := c.awaitPair("")

	// With both heads frozen for longer than the lease, nobody takes over, and the head goes on when it resumes.
	c.signalVM(standby, syscall.SIGSTOP)
	c.signalVM(old, syscall.SIGSTOP)
	time.Sleep(15 * time.Second)
	c.signalVM(old, syscall.SIGCONT)
	c.signalVM(standby, syscall.SIGCONT)
	c.awaitNewTask(old).stop()
	_, standby = c.awaitPair("")

	c.signalVM(old, syscall.SIGSTOP)
	c.requireTakeover(old, standby, fleet.EventTookOver)
	c.requireNothingLost()
}

func TestFailoverIsNotNeededWhenTheStandbyOrOneProcessIsLost(t *testing.T) {
	t.Parallel()
	c := newCountingCluster(t)
	head, standby := c.awaitPair("")
	gcs, _ := c.findProcess(head, "gcs_server")
	c.signalVM(standby, syscall.SIGKILL)
	c.awaitPair(standby)
	if now, _ := c.findProcess(head, "gcs_server"); now.PID != gcs.PID {
		t.Fatal("the loss of the standby restarted Ray")
	}
	for _, process := range []string{"gcs_server", "valkey-server"} {
		gcs, _ = c.findProcess(head, "gcs_server")
		c.kill(head, process)
		c.eventually("Ray has restarted", func() bool {
			now, runs := c.findProcess(head, "gcs_server")
			return runs && now.PID != gcs.PID
		})
		c.awaitPair("")
		c.awaitNewTask(head).stop()
	}
	c.requireNothingLost()
}

func TestFailoverHandsOverAfterAnEditToTheHead(t *testing.T) {
	t.Parallel()
	c := newCountingCluster(t)
	old, _ := c.awaitPair("")
	c.workspace.write(c.configWith(`head = { ray_start_flags = ["--mistyped"] }`))
	c.requireContains(c.workspace.run(fails, "apply", "-auto-approve"), "the old head still runs", "check ray_start_flags")
	c.workspace.write(c.configWith(`head = { resources = { edited = 1 } }`))
	c.workspace.run(succeeds, "apply", "-auto-approve")
	c.requireTakeover(old, c.status().HeadID, fleet.EventHandedOver)
	d := c.startDriver()
	c.eventually("the head has the edit", func() bool { return ask[float64](d, `ray.cluster_resources().get("edited", 0)`) == 1 })
	d.stop()
	c.requireNothingLost()
}

// BenchmarkFailover measures from kill -9 of every process of the head until the job's driver has called a new actor,
// and until a new driver's first task has finished on the worker.
func BenchmarkFailover(b *testing.B) {
	c := newCountingCluster(b)
	seconds := map[string][]float64{}
	for range 3 {
		old, standby := c.awaitPair("")
		killedAt := time.Now()
		c.signalVM(old, syscall.SIGKILL)
		c.awaitNewActor()
		seconds["new-actor"] = append(seconds["new-actor"], time.Since(killedAt).Seconds())
		d := c.awaitNewTask(standby)
		seconds["new-driver"] = append(seconds["new-driver"], time.Since(killedAt).Seconds())
		d.stop()
	}
	c.requireNothingLost()
	b.ReportMetric(0, "ns/op")
	for name, times := range seconds {
		slices.Sort(times)
		b.ReportMetric(times[1], "s/"+name+"-median")
		b.ReportMetric(times[2], "s/"+name+"-max")
	}
}

// Ray by itself cannot end an actor that is older than its head.
func TestFailoverLeavesNoActorThatCannotBeEnded(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	w := s.newWorkspace(s.oneGroup(withStandby, `drain_timeout = "1h"`))
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	d := s.startDriver()
	const detached = `num_cpus=0.1, lifetime="detached", namespace="test", max_restarts=1, max_task_retries=-1, name=`
	worker := d.startActor("killed", detached+`"killed"`).VM
	d.startActor("moved", detached+`"moved"`)
	d.stop()
	head, _ := s.requireStandby()
	s.killVM(head)
	s.awaitPair(head)

	d = s.startDriver()
	defer d.stop()
	d.do(`ray.kill(ray.get_actor("killed", namespace="test")); moved = ray.get_actor("moved", namespace="test")`)
	_, err := s.rayfleet("drain", s.name, worker)
	s.must(err)
	s.eventually(worker+" is terminated", func() bool { return !slices.Contains(nodes(s.status(), "cpu"), worker) })
	s.requireNodes("cpu", d.findActor("moved").VM)
	d.do("ray.kill(moved)")
	if events := s.printed("events"); strings.Contains(events, "ending actor") {
		t.Errorf("the events are:\n%s", events)
	}
}
