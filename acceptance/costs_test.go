//go:build acceptance

package acceptance

import (
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/report"
)

// awaitHourlyShares waits until status gives just these costs per hour, by job and service.
func (s *fixture) awaitHourlyShares(want map[string]float64) {
	s.Helper()
	s.eventually(fmt.Sprint("the costs per hour are ", want), func() bool {
		shares := s.status().Shares
		for _, share := range shares {
			if math.Abs(share.Hourly-want[share.Name]) > fleet.CostTolerance {
				return false
			}
		}
		return len(shares) == len(want)
	})
}

func TestCostsAreDividedAmongJobsAndServices(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.account.Provider = fmt.Sprintf(`local = { store = %q, ray_path = %q, instance_types = {
  large = { resources = { CPU = 8 }, hourly_price = 40 }
} }`, s.store, s.ray)
	base := s.config(`
resource "rayfleet_cluster" "main" {
  name = %q
  %s
}
resource "rayfleet_node_type" "cpu" {
  cluster       = rayfleet_cluster.main.id
  name          = "cpu"
  instance_type = "large"
}
resource "rayfleet_worker_group" "cpu" {
  cluster      = rayfleet_cluster.main.id
  name         = "cpu"
  node_type    = rayfleet_node_type.cpu.name
  min_replicas = 1
  max_replicas = 1
}
`, s.name, s.servePort())
	script, err := filepath.Abs("testdata/spend.py")
	s.must(err)
	gate := filepath.Join(s.dir, "gate")
	w := s.newWorkspace(base)
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	s.eventually("the idle worker has cost something", func() bool { return s.status().Cost.IdleSpend > 0 })

	// The declared job reserves 3 CPUs. The job from ray job submit and the service reserve one each.
	base += job("train", "python "+script+" 3 "+gate, "")
	w.apply(base)
	s.awaitHourlyShares(map[string]float64{"train": 40})
	s.rayCommand("job", "submit", "--no-wait", "--submission-id", "by-hand", "--", "python", script, "1", gate)
	base += service("api", s.writeApp(), "depends_on = [rayfleet_worker_group.cpu]")
	w.apply(base)
	s.awaitHourlyShares(map[string]float64{"train": 24, "api": 8})
	s.requireContains(s.fetch(s.status().MetricsURL), `rayfleet_share_hourly_cost{kind="job",name="train"}`, `rayfleet_share_hourly_cost{kind="submission",name=""}`)

	s.script("gate", "")
	s.awaitJob("train", fleet.JobSucceeded)
	s.awaitHourlyShares(map[string]float64{"train": 0, "api": 40})

	var (
		summary report.Summary
		runs    []struct{ Cost fleet.Share }
		spend   map[string]float64
	)
	// The history is stored up to 10 seconds after the job has ended.
	s.eventually("the job's one run has all of its cost", func() bool {
		s.must(json.Unmarshal([]byte(s.printed("runs", "--json", "--job", "train")), &runs))
		s.must(json.Unmarshal([]byte(s.printed("report", "--json")), &summary))
		spend = map[string]float64{}
		for _, share := range summary.Shares {
			spend[strings.TrimSpace(string(share.Kind)+" "+share.Name)] = share.Spend
		}
		last := summary.Periods[len(summary.Periods)-1]
		return last.Shares[fleet.Consumer{Kind: fleet.ConsumerJob, Name: "train"}].Spend == 0 && math.Abs(runs[0].Cost.Spend-spend["job train"]) < fleet.CostTolerance
	})
	sum := 0.0
	for name, part := range spend {
		if sum += part; strings.Contains(name, " ") && !slices.Contains([]string{"job train", "submission by-hand", "service api"}, name) {
			t.Errorf("%s has a share", name)
		}
	}
	if min(spend["job train"], spend["submission by-hand"], spend["service api"], spend["idle"]) <= 0 || math.Abs(sum-summary.Total.Spend) > fleet.CostTolerance {
		t.Errorf("the shares are %v, and the total is %g", spend, summary.Total.Spend)
	}
	t.Log(spend, "\n", s.printed("runs", "--job", "train"))
	s.requireContains(s.printed("report"), "job train", "submission by-hand", "service api", "idle workers")
	w.requireEmptyPlans()

	s.requireCheck(0)
	w.apply(base + job("broken", "exit 2", ""))
	s.eventually("the metrics show the failed run", func() bool {
		return strings.Contains(s.fetch(s.status().MetricsURL), `rayfleet_job_failed{job_name="broken"} 1`)
	})
	s.requireCheck(3)
	t.Log(s.printed("status"))
	w.apply(base + job("broken", "true", "wait_for_completion = true"))
	s.requireCheck(0)
	s.requireContains(s.fetch(s.status().MetricsURL), `rayfleet_job_failed{job_name="broken"} 0`)
}
