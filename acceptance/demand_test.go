//go:build acceptance

package acceptance

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

func TestServeReplicasAndLongQueuesAreSeen(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	holdBoots := s.slowBoots()
	w := s.newWorkspace(s.oneGroup("", "max_replicas = 3"))
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")
	d := s.startDriver()

	// By default Ray reports 100 shapes and 1,000 placement groups.
	const shapes, groups = 150, 1200
	d.do(`tasks = [labels.options(resources={"absent": i + 1}).remote() for i in range(%d)]`, shapes)
	d.do(`groups = [placement_group([{"absent": 1}]) for _ in range(%d)]`, groups)
	s.eventually("all the demand is reported", func() bool {
		count := 0
		for _, unmet := range s.status().Unmet {
			count += unmet.Count
		}
		return count == shapes+groups
	})
	d.stop()
	s.eventually("the demand has ended with its driver", func() bool { return len(s.status().Unmet) == 0 })

	// One node has the CPUs for all these replicas, so only max_replicas_per_node calls for more.
	d = s.startDriver()
	d.do(`sys.path.append("testdata"); from replicas import deploy`)
	d.do(`deploy(pairs=3, singles=2).result()`)
	if launched := s.launches()["cpu"]; launched != 2 {
		t.Fatalf("launched %d nodes, want 2\n%s", launched, s.headLog())
	}

	// Ray must accept the reports of a restarted autoscaler.
	s.kill("", "rayfleet autoscaler")
	holdBoots(true)
	d.do(`deploy(pairs=4, singles=4)`)
	s.eventually("ray status shows the third node", func() bool { return strings.Contains(s.rayCommand("status"), "booting") })
	holdBoots(false)
	s.awaitSize("cpu", 3)
	const waiting = "CPU=0.1 (default:Single, max_replicas_per_node=1)"
	if unmet := s.awaitUnmet(scheduling.ReasonMaxReplicas); unmet.Demand != waiting || unmet.Count != 1 {
		t.Fatalf("the unmet demand is %+v, want one of %s", unmet, waiting)
	}
	snapshot := filepath.Join(s.dir, "snapshot.json")
	s.eventually("simulate explains the snapshot likewise", func() bool {
		s.must(os.WriteFile(snapshot, []byte(s.printed("status", "--snapshot")), 0o600))
		output, _ := s.rayfleet("simulate", snapshot)
		return strings.Contains(output, waiting) && strings.Contains(output, string(scheduling.ReasonMaxReplicas))
	})
	if status := s.printed("status", "--json"); strings.Contains(status, scheduling.ImplicitPrefix) || strings.Contains(status, "implicit") {
		t.Fatalf("status shows an implicit resource:\n%s", status)
	}
	d.do(`ray.serve.shutdown()`)
}
