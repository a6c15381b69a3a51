//go:build acceptance

package acceptance

import (
	"strings"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func (s *fixture) cpuAndGPUGroups(cluster string) string {
	return s.config(`
resource "rayfleet_cluster" "main" {
  name = %q
  %s
}
resource "rayfleet_node_type" "main" {
  for_each  = { cpu = { CPU = 2 }, gpu = { CPU = 2, GPU = 1 } }
  cluster   = rayfleet_cluster.main.id
  name      = each.key
  resources = each.value
}
resource "rayfleet_worker_group" "main" {
  for_each     = rayfleet_node_type.main
  cluster      = rayfleet_cluster.main.id
  name         = each.key
  node_type    = each.value.name
  max_replicas = 2
  idle_timeout = "5s"
}`, s.name, cluster)
}

// startDataDriver returns a driver that has run sum and groupby, which both shuffle.
func (s *fixture) startDataDriver() *driver {
	d := s.startDriver()
	// Data would otherwise make its first request after 10 seconds.
	d.do(`os.environ["RAY_DATA_MIN_GAP_BETWEEN_AUTOSCALING_REQUESTS"] = "1"; import ray.data`)
	d.do(`rows = ray.data.range(10, override_num_blocks=2); assert rows.sum("id") == 45`)
	d.do(`assert sorted(row["sum(id)"] for row in rows.map(lambda row: {"odd": row["id"] %% 2, **row}).groupby("odd").sum("id").take_all()) == [20, 25]`)
	return d
}

func TestRayDataAndTrainScaleFromZero(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	requireGPULaunches := func(want int, after string) {
		t.Helper()
		// Data's request in Ray 2.52 cannot be told from a user's, so it may launch a GPU node once the CPU group is full.
		launches := s.launches()
		if mayOverflow := strings.Contains(rayVersion, "version 2.52.") && launches["cpu"] >= 2; launches["gpu"] != want && !mayOverflow {
			t.Fatalf("after %s the launches are %v, want %d of gpu\n%s", after, launches, want, s.headLog())
		}
	}
	w := s.newWorkspace(s.cpuAndGPUGroups(""))
	defer w.run(succeeds, "destroy", "-auto-approve")
	w.run(succeeds, "apply", "-auto-approve")

	d := s.startDataDriver()
	requireGPULaunches(0, "sum and groupby")
	d.do(`assert ray.data.from_items([1]).map(lambda row: {"gpus": len(ray.get_gpu_ids())}, num_gpus=1).take_all() == [{"gpus": 1}]`)
	s.awaitSize("gpu", 0)
	d.do(`from ray.train import RunConfig, ScalingConfig; from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer`)
	d.do(`DataParallelTrainer(lambda: ray.get_gpu_ids()[0], scaling_config=ScalingConfig(use_gpu=True), run_config=RunConfig(storage_path=SIGNALS)).fit()`)
	d.stop()
	gpuLaunches := s.launches()["gpu"]
	if gpuLaunches < 2 {
		t.Fatalf("Data and Train should each have launched a GPU node\n%s", s.headLog())
	}

	// Data submits no more tasks than the head has CPUs, so only its request can launch a worker.
	w.apply(s.cpuAndGPUGroups("head = { resources = { CPU = 2 } }"))
	d = s.startDataDriver()
	s.awaitSize("cpu", 0)
	wait, open := s.gate("rows")
	d.do(`from concurrent.futures import ThreadPoolExecutor`)
	d.do(`count = ThreadPoolExecutor().submit(ray.data.range(4, override_num_blocks=4).filter(lambda row: os.system(%q) == 0).count)`, wait)
	s.eventually("a CPU worker has joined", func() bool { return len(nodes(s.status(), "cpu", fleet.NodeReady)) > 0 })
	open()
	d.do(`assert count.result() == 4`)
	requireGPULaunches(gpuLaunches, "a dataset that filled the head")
}
