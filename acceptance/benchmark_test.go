//go:build acceptance

package acceptance

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray"
)

const (
	launchSamples = 10
	idleWindow    = time.Minute
)

// BenchmarkAutoscaler measures the real autoscaler of a local cluster.
func BenchmarkAutoscaler(b *testing.B) {
	s := newFixture(b)
	w := s.newWorkspace(s.oneGroup("", `idle_timeout = "1s"`))
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	d := s.startDriver()
	client := s.dialRay(1)[0]

	var fromZero, afterFilling []time.Duration
	for range launchSamples {
		s.awaitSize("cpu", 0)
		fromZero = append(fromZero, launchDelay(d, client, `refs = [labels.remote()]`))
		d.do(`get(refs)`)
	}
	w.write(s.oneGroup("", "min_replicas = 1\n"+`idle_timeout = "1s"`))
	w.run(succeeds, "apply", "-auto-approve")
	for i := range launchSamples {
		s.awaitSize("cpu", 1)
		d.do(`name = "burst%d"`, i)
		afterFilling = append(afterFilling, launchDelay(d, client, `refs = [hold.remote(name) for _ in range(2)]`))
		s.awaitSize("cpu", 2)
		d.do(`release(name); get(refs)`)
	}
	s.awaitSize("cpu", 1)

	autoscaler, _ := s.findProcess("", "rayfleet autoscaler")
	watchIdle(b, s, autoscaler.Proc)
	for name, delays := range map[string][]time.Duration{"from-zero": fromZero, "after-filling": afterFilling} {
		slices.Sort(delays)
		b.ReportMetric(delays[len(delays)/2].Seconds(), "s/launch-"+name+"-median")
		b.ReportMetric(slices.Max(delays).Seconds(), "s/launch-"+name+"-max")
	}
}

// BenchmarkIdleGroups measures the autoscaler of a local cluster whose groups are empty. Each group has a node type of its own.
func BenchmarkIdleGroups(b *testing.B) {
	for _, groups := range []int{30, 300} {
		b.Run(strconv.Itoa(groups), func(b *testing.B) {
			s := newFixture(b)
			w := s.newWorkspace(s.config(`
resource "rayfleet_cluster" "main" { name = %q }
resource "rayfleet_node_type" "each" {
  count   = %[2]d
  cluster = rayfleet_cluster.main.id
  name    = "type-${count.index}"
}
resource "rayfleet_worker_group" "each" {
  count     = %[2]d
  cluster   = rayfleet_cluster.main.id
  name      = "group-${count.index}"
  node_type = rayfleet_node_type.each[count.index].name
}`, clusterName, groups))
			defer w.run(succeeds, "destroy", "-auto-approve", "-parallelism=50")
			w.run(succeeds, "apply", "-auto-approve", "-parallelism=50")
			// The store's directories must have been still for a moment before their listing is kept.
			time.Sleep(10 * time.Second)
			autoscaler, _ := s.findProcess("", "rayfleet autoscaler")
			watchIdle(b, s, autoscaler.Proc)
		})
	}
}

// BenchmarkIdleCloudCluster measures a head and one worker that were booted against an emulator.
func BenchmarkIdleCloudCluster(b *testing.B) {
	for _, cloud := range emulatedClouds {
		b.Run(cloud, func(b *testing.B) {
			s := newEmulatedFixture(b, cloud)
			s.bootVMs()
			w := s.newWorkspace(s.cluster("") + s.group("cpu", s.account.SmallType, "min_replicas = 1"))
			defer w.run(succeeds, "destroy", "-auto-approve")
			w.run(succeeds, "apply", "-auto-approve")
			// The nodes ship their boot logs shortly after joining, and the autoscaler then copies their events.
			time.Sleep(time.Minute)

			before := s.emulator.Calls()
			watchIdle(b, s.fixture, s.autoscaler())
			b.ReportMetric(float64(s.emulator.Calls()-before)/idleWindow.Minutes(), "calls/min")
		})
	}
}

// BenchmarkWorkerPolls measures what the workers' agents cost the head's GCS. Clients stand in for the agents:
// each worker asks for Ray's session and for the version of the synced files, on a connection each.
func BenchmarkWorkerPolls(b *testing.B) {
	const interval = 2 * time.Second
	for _, workers := range []int{0, 1000} {
		b.Run(strconv.Itoa(workers), func(b *testing.B) {
			s := newFixture(b)
			w := s.newWorkspace(s.oneGroup("", ""))
			defer w.run(succeeds, "destroy", "-auto-approve")
			w.run(succeeds, "apply", "-auto-approve")
			questions := []func(*ray.Client, context.Context) (string, error){(*ray.Client).Session, (*ray.Client).AnnouncedFiles}
			clients := s.dialRay(workers * len(questions))
			var polls errgroup.Group
			end := time.Now().Add(interval + idleWindow)
			for i, client := range clients {
				polls.Go(func() error {
					// Real workers start at different times.
					time.Sleep(interval * time.Duration(i) / time.Duration(len(clients)))
					for ; time.Now().Before(end); time.Sleep(interval) {
						if _, err := questions[i%len(questions)](client, b.Context()); err != nil {
							return err
						}
					}
					return nil
				})
			}
			time.Sleep(interval)
			gcs, _ := s.findProcess("", "gcs_server")
			watchIdle(b, s, gcs.Proc)
			s.must(polls.Wait())
		})
	}
}

// dialRay returns clients of the head's GCS, each with a connection of its own.
func (s *fixture) dialRay(count int) (clients []*ray.Client) {
	token, err := s.connected("printenv", "RAY_AUTH_TOKEN").Output()
	s.must(err)
	address := s.status().HeadAddress
	for range count {
		client, err := ray.Dial(address, strings.TrimSpace(string(token)))
		s.must(err)
		s.Cleanup(func() { _ = client.Close() })
		clients = append(clients, client)
	}
	return clients
}

// autoscaler returns the process on the emulator's first VM, which is the head.
func (s cloudFixture) autoscaler() procfs.Proc {
	all, err := procfs.AllProcs()
	s.must(err)
	agent := filepath.Join(s.emulator.Instances()[0].Machine.Root, "opt", "rayfleet", "agent")
	return all[slices.IndexFunc(all, func(proc procfs.Proc) bool {
		args, _ := proc.CmdLine()
		return len(args) > 1 && args[0] == agent && args[1] == "autoscaler"
	})]
}

func watchIdle(b *testing.B, s *fixture, proc procfs.Proc) {
	before := cpuTime(s, proc)
	time.Sleep(idleWindow)
	used := cpuTime(s, proc) - before
	status, err := proc.NewStatus()
	s.must(err)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*used/idleWindow.Seconds(), "%core-idle")
	b.ReportMetric(float64(status.VmHWM)/1e6, "MB-peak-rss")
	b.ReportMetric(float64(status.RssAnon)/1e6, "MB-private")
}

// launchDelay submits work, and returns the time from Ray first reporting demand to a new VM's directory appearing.
func launchDelay(d *driver, client *ray.Client, submit string) time.Duration {
	vms := func() int {
		entries, err := os.ReadDir(filepath.Join(d.store, "vms"))
		d.must(err)
		return len(entries)
	}
	before := vms()
	d.do("%s", submit)
	var appeared time.Time
	for deadline := time.Now().Add(waitTimeout); vms() == before; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			d.Fatal("nothing was launched")
		}
		if appeared.IsZero() {
			state, err := client.State(d.Context())
			d.must(err)
			if len(state.Demands) > 0 {
				appeared = time.Now()
			}
		}
	}
	if appeared.IsZero() {
		return 0
	}
	return time.Since(appeared)
}

func cpuTime(s *fixture, proc procfs.Proc) float64 {
	stat, err := proc.Stat()
	s.must(err)
	return stat.CPUTime()
}
