//go:build acceptance

package acceptance

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scenario/generate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

var (
	firstDraw = flag.Uint64("first-draw", 1, "the seed of BenchmarkBought's first draw")
	lastDraw  = flag.Uint64("last-draw", 12, "the seed of BenchmarkBought's last draw")
)

// BenchmarkBought runs bursts of tasks on real Ray, under Rayfleet's autoscaler and under Ray's own.
// It reports the hourly cost of the workers that exist when every task runs, and that of the packer's plan.
func BenchmarkBought(b *testing.B) {
	b.Run("rayfleet", func(b *testing.B) {
		s := newFixture(b)
		groups := generate.Burst(*firstDraw).Groups
		w := s.newWorkspace(s.burstConfig(groups, false))
		defer w.run(succeeds, "destroy", "-auto-approve", "-parallelism=50")
		measureDraws(b, func(draw binpack.Problem) burstResult {
			w.write(s.burstConfig(groups, false))
			w.run(succeeds, "apply", "-auto-approve", "-parallelism=50")
			result, endTasks := s.runBurst(s.connected, draw)
			// Ray does not list the VMs that are booting or terminating, and they cost as much.
			for _, node := range s.status().Nodes {
				result.Bought = append(result.Bought, node.Group)
			}
			endTasks()
			w.write(s.burstConfig(groups, true))
			w.run(succeeds, "apply", "-auto-approve", "-parallelism=50")
			s.eventually("every worker is terminated", func() bool { return len(s.status().Nodes) == 0 })
			return result
		})
	})
	b.Run("ray", func(b *testing.B) {
		s := newFixture(b)
		measureDraws(b, func(draw binpack.Problem) burstResult {
			connected, stop := s.startRaysAutoscaler(draw.Groups)
			defer stop()
			result, endTasks := s.runBurst(connected, draw)
			endTasks()
			for _, node := range result.Nodes {
				result.Bought = append(result.Bought, node.Group)
			}
			return result
		})
	})
}

// burstResult is the output of testdata/burst.py, and the group of each worker that was bought.
type burstResult struct {
	Seconds float64
	Nodes   []struct {
		Group string
		Tasks []int
	}
	Bought []string
}

func measureDraws(b *testing.B, run func(binpack.Problem) burstResult) {
	var allPlanned, allBought float64
	for seed := *firstDraw; seed <= *lastDraw; seed++ {
		draw := generate.Burst(seed)
		plan, result, bought := binpack.Pack(draw), run(draw), 0.0
		for _, name := range result.Bought {
			i := slices.IndexFunc(draw.Groups, func(g binpack.Group) bool { return g.Name == name })
			if i < 0 {
				b.Fatalf("draw %d has a worker of the unknown group %q", seed, name)
			}
			bought += *draw.Groups[i].HourlyPrice
		}
		// A benchmark's own log is cut after ten lines.
		fmt.Printf("%s, draw %d: planned %.3f, bought %.3f in %d nodes, all tasks ran after %.0f s\n  plan %v\n  tasks %v\n",
			b.Name(), seed, plan.HourlyCost, bought, len(result.Bought), result.Seconds, plan.Launch, result.Nodes)
		allPlanned, allBought = allPlanned+plan.HourlyCost, allBought+bought
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(allPlanned, "planned/h")
	b.ReportMetric(allBought, "bought/h")
}

// burstConfig has Ray's default idle timeout, so that neither autoscaler's timeout ends during a draw.
func (s *fixture) burstConfig(groups []binpack.Group, suspend bool) string {
	var config strings.Builder
	for _, g := range groups {
		resources, err := json.Marshal(g.Resources)
		s.must(err)
		fmt.Fprintf(&config, `
resource "rayfleet_node_type" %[1]q {
  cluster      = rayfleet_cluster.main.id
  name         = %[1]q
  resources    = %[2]s
  hourly_price = %[3]g
}
resource "rayfleet_worker_group" %[1]q {
  cluster      = rayfleet_cluster.main.id
  name         = %[1]q
  node_type    = rayfleet_node_type.%[1]s.name
  max_replicas = %[4]d
  idle_timeout = "5m"
  suspend      = %[5]t
}`, g.Name, resources, *g.HourlyPrice, g.Max, suspend)
	}
	return s.config(`resource "rayfleet_cluster" "main" { name = %q }%s`, clusterName, &config)
}

// runBurst returns once every task of the draw runs.
func (s *fixture) runBurst(connected func(args ...string) *exec.Cmd, draw binpack.Problem) (result burstResult, endTasks func()) {
	type shape struct {
		Resources scheduling.Resources `json:"resources"`
		Count     int                  `json:"count"`
	}
	var shapes []shape
	for _, demand := range draw.Demands {
		shapes = append(shapes, shape{demand.Resources, demand.Count})
	}
	encoded, err := json.Marshal(shapes)
	s.must(err)
	answers, answering, err := os.Pipe()
	s.must(err)
	defer answers.Close()
	log, err := os.Create(filepath.Join(s.dir, "burst.log"))
	s.must(err)
	defer log.Close()

	command := connected("python", "testdata/burst.py", string(encoded), s.TempDir())
	command.Stdout, command.Stderr, command.ExtraFiles = log, log, []*os.File{answering}
	input, err := command.StdinPipe()
	s.must(err)
	s.must(command.Start())
	s.must(answering.Close())
	s.must(answers.SetReadDeadline(time.Now().Add(waitTimeout)))
	if err := json.NewDecoder(answers).Decode(&result); err != nil {
		_ = command.Process.Kill()
		_ = command.Wait()
		output, _ := os.ReadFile(log.Name())
		status, _ := s.rayfleet("status", s.name)
		s.Fatalf("not every task of %s ran: %v\n%s\n%s\n%s", encoded, err, output, status, s.headLog())
	}
	return result, func() {
		s.must(input.Close())
		s.must(command.Wait())
	}
}
