//go:build acceptance

package acceptance

import (
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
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
  large = { resources = { CPU = 8 }, hourly_price = 43 }
} }`, s.store, s.ray)
	base := s.config(`
resource "rayfleet_cluster" "main" { name = %q }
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
`, s.name)
	script, err := filepath.Abs("testdata/spend.py")
	s.must(err)
	gate := filepath.Join(s.dir, "gate")
	w := s.newWorkspace(base)
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	s.eventually("the idle worker has cost something", func() bool { return s.status().Cost.IdleSpend > 0 })

	// The application reserves 0.3 CPUs, the declared job 3, and the job from ray job submit 1.
	w.apply(base + job("train", "python "+script+" 3 "+gate, ""))
	s.awaitHourlyShares(map[string]float64{"train": 43})
	s.rayCommand("job", "submit", "--no-wait", "--submission-id", "by-hand", "--", "python", script, "1", gate)
	d := s.startDriver()
	d.do(`sys.path.append("testdata"); from replicas import deploy`)
	d.do(`deploy(pairs=2, singles=1).result()`)
	d.stop()
	s.awaitHourlyShares(map[string]float64{"train": 30, "default": 3})
	s.requireContains(s.fetch(s.status().MetricsURL), `rayfleet_share_hourly_cost{kind="job",name="train"}`, `rayfleet_share_hourly_cost{kind="submission",name=""}`)

	s.script("gate", "")
	s.awaitJob("train", fleet.JobSucceeded)
	s.awaitHourlyShares(map[string]float64{"train": 0, "default": 43})
	t.Log(s.printed("status"))

	var summary report.Summary
	spend := map[string]float64{}
	s.eventually("the report has a share for each", func() bool {
		s.must(json.Unmarshal([]byte(s.printed("report", "--json")), &summary))
		clear(spend)
		for _, share := range summary.Shares {
			spend[string(share.Kind)+" "+share.Name] = share.Spend
		}
		return spend["job train"] > 0 && spend["submission by-hand"] > 0 && spend["service default"] > 0 && spend["idle "] > 0
	})
	sum := 0.0
	for _, part := range spend {
		sum += part
	}
	if t.Log(spend); math.Abs(sum-summary.Total.Spend) > fleet.CostTolerance {
		t.Errorf("the shares add up to %g, and the total is %g", sum, summary.Total.Spend)
	}
	s.requireContains(s.printed("report"), "job train", "submission by-hand", "service default", "idle workers")
	w.requireEmptyPlans()
}
