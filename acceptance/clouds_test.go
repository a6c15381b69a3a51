//go:build acceptance

package acceptance

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// TestACloudCluster needs nothing but Terraform and the store, so it also runs against real accounts, from outside their network.
func TestACloudCluster(t *testing.T) {
	onEachAccount(t, func(s cloudFixture) {
		s.bootVMs()
		file := s.script("greet", "echo hello")
		base := s.cluster(fmt.Sprintf(`
  files          = { "~/bin/greet" = %q }
  setup_commands = ["test $(~/bin/greet) = hello"]`, file)) +
			s.group("cpu", s.account.SmallType, `idle_timeout = "1s"`)
		s.steps(resource.TestStep{
			Config: base + `
resource "rayfleet_capacity_request" "warm" {
  cluster   = rayfleet_cluster.main.id
  name      = "warm"
  resources = { CPU = 2 }
}`,
			Check: resource.TestCheckResourceAttr("rayfleet_node_type.cpu", "effective_resources.CPU", "2"),
			PostApplyFunc: func() {
				s.awaitSize("cpu", 1)
				w := s.newWorkspace(base)
				w.run(succeeds, "import", clusterAddress, s.name)
				w.run(succeeds, "import", "rayfleet_node_type.cpu", s.name+"/cpu")
				w.run(succeeds, "import", groupAddress, s.name+"/cpu")
				w.run(succeeds, "plan", "-detailed-exitcode")
			},
		}, resource.TestStep{
			PreConfig:        func() { s.script("greet", "echo hello # edited") },
			Config:           base,
			ConfigPlanChecks: updatesInPlace(clusterAddress),
			PostApplyFunc:    func() { s.awaitSize("cpu", 0) },
		}, resource.TestStep{
			Config: base + job("last", "cat greet", fmt.Sprintf("working_dir = %q\n excludes = [\"work*\"]\n shutdown_after_job_finishes = true", s.dir)),
			PostApplyFunc: func() {
				s.awaitPhase(lifecycle.Sleeping)
				s.requireContains(s.job("last").LogTail, "edited")
				s.eventually("the head is gone", func() bool { return s.emulator == nil || len(s.emulator.Instances()) == 0 })
			},
		})
	})
}

func TestSpotWorkersScaleFallBackAndNeverLeak(t *testing.T) {
	onEachEmulator(t, func(s cloudFixture) {
		s.bootVMs("RAYFLEET_HEAD_SECONDS=20")
		s.emulator.SellOut(s.account.Zones[0], fleet.Spot)
		base := s.cluster(fmt.Sprintf(`
  market     = "spot_first"
  secret_env = { API_KEY = %q }`, s.emulator.PutSecret("api-key", "hunter2"))) +
			s.group("cpu", s.account.SmallType, `idle_timeout = "1h"`)
		w := s.newWorkspace(base)
		defer w.run(succeeds, "destroy", "-auto-approve")
		w.run(succeeds, "apply", "-auto-approve")
		head := s.emulator.Instances()[0]

		d := s.startDriver()
		d.occupy("work", 1)
		first := s.instance(s.awaitSize("cpu", 1)[0])
		labels := ask[scheduling.Labels](d, "get(labels.remote())")
		if head.Market != fleet.OnDemand || first.Market != fleet.Spot || first.Zone != s.account.Zones[1] ||
			labels[scheduling.LabelZone] != first.Zone || labels[scheduling.LabelMarket] != "spot" {
			s.Fatalf("the head is %s, and the worker is %s in %s with the labels %v", head.Market, first.Market, first.Zone, labels)
		}
		state, err := os.ReadFile(filepath.Join(w.path, "terraform.tfstate"))
		s.must(err)
		token, err := s.connected("printenv", "RAY_AUTH_TOKEN").Output()
		s.must(err)
		public := string(state) + first.UserData + first.Machine.Console() + head.Machine.Console()
		if secret := ask[string](d, `get(ray.remote(lambda: os.environ["API_KEY"]).remote())`); secret != "hunter2" ||
			strings.Contains(public, secret) || strings.Contains(public, strings.TrimSpace(string(token))) {
			s.Fatalf("a task saw the secret as %q; neither it nor the token may be in:\n%s", secret, public)
		}

		// An upgrade changes the autoscaler under the running task, and the next worker boots the new agent.
		agent := w.switchTo(laterVersion)
		s.requireContains(w.run(succeeds, "apply", "-auto-approve"), "0 added, 1 changed, 0 destroyed")
		s.requireContains(head.Machine.Console(), "upgrading the autoscaler")
		s.requireAutoscaler(head.Machine.Root, agent)
		s.requireNodes("cpu", first.ID)
		// Once the autoscaler shows a later edit, it has read the upgrade's too.
		w.apply(strings.Replace(base, `"1h"`, `"2h"`, 1))
		s.eventually("the autoscaler has read the specs again", func() bool {
			report, _, _ := store.Cluster{Store: s.docs, Name: s.name}.Report().Read(s.Context())
			return report.Group("cpu").Generation > 1
		})

		// The replacement comes while the task still runs, and on demand because spot is over quota.
		s.emulator.ExceedQuota(fleet.Spot)
		s.emulator.GiveNotice(first.ID)
		s.eventually("a replacement has joined beside the draining node", func() bool {
			status := s.status()
			return len(nodes(status, "cpu", fleet.NodeReady)) == 1 && slices.Contains(nodes(status, "cpu", fleet.NodeDraining), first.ID)
		})
		d.finish("work")
		if second := s.instance(s.awaitSize("cpu", 1)[0]); second.Market != fleet.OnDemand {
			s.Fatalf("the replacement is %s", second.Market)
		} else if s.digestOf(filepath.Join(second.Machine.Root, "opt", "rayfleet", "agent")) != agent {
			s.Fatal("the replacement has not booted the new agent")
		}
		w.requireEmptyPlans()

		s.emulator.ExceedQuota(fleet.OnDemand)
		w.write(base + s.group("gpu", s.account.GPUType, "min_replicas = 1"))
		s.requireContains(strings.ToLower(w.run(fails, "apply", "-auto-approve")), "no node of the worker group joined", "quota")

		// With the head's machine frozen there is no autoscaler, so the worker must end itself.
		d.stop()
		head.Machine.Unplug()
		s.eventually("only the head is left", func() bool { return len(s.emulator.Instances()) == 1 })
		// A frozen head is still listed, and destroy would wait to be sure that its autoscaler is dead.
		w.run(succeeds, "state", "rm", groupAddress, "rayfleet_worker_group.gpu")
	})
}

func TestCloudMistakesFailThePlan(t *testing.T) {
	onEachEmulator(t, func(s cloudFixture) {
		base := s.cluster("wait_for_ready = false\n tags = { team = \"ml\" }")
		w := s.newWorkspace(base + s.group("cpu", "m6i.lrage", ""))
		s.requireContains(w.run(fails, "plan"), "m6i.lrage")
		otherArchitecture := map[string]string{"amd64": s.account.ArmType, "arm64": s.account.SmallType}[runtime.GOARCH]
		w.write(base + s.group("cpu", otherArchitecture, ""))
		s.requireContains(w.run(fails, "plan"), "installed without rayfleet-linux-", "make install")
		w.write(strings.Replace(base, s.account.Network, "", 1))
		s.requireContains(w.run(fails, "plan"), "Invalid cluster")

		s.emulator.SellOut(s.account.Zones[0], fleet.OnDemand)
		base += s.group("gpu", s.account.GPUType, "")
		w.write(base)
		w.run(succeeds, "apply", "-auto-approve")
		w.requireEmptyPlans()
		s.requireContains(w.run(succeeds, "state", "show", "rayfleet_node_type.gpu"), `"GPU" = 1`, scheduling.LabelAccelerator)
		if head := s.emulator.Instances()[0]; head.Zone != s.account.Zones[1] || head.PublicIP || head.Tags["team"] != "ml" {
			s.Fatalf("the head is in %s, with the tags %v and a public address: %t", head.Zone, head.Tags, head.PublicIP)
		}
		if phase := s.status().Phase; phase != lifecycle.Starting {
			s.Fatalf("a head that has not booted is %s", phase)
		}

		// In another region the VMs would seem gone.
		w.write(regexp.MustCompile(`region\s*=\s*"(.*?)\d"`).ReplaceAllString(base, `region = "${1}9"`))
		s.requireContains(w.run(fails, "plan"), "switch to the cluster's account and region")
		w.write(strings.Replace(base, "wait_for_ready", `ray_version = "2.52.1"`+"\n wait_for_ready", 1))
		s.requireContains(w.run(hasChanges, "plan", "-detailed-exitcode"), "Warning: Ray will restart", "0 to add, 1 to change, 0 to destroy")

		// The group is dropped first because no autoscaler runs here to drain it.
		w.run(succeeds, "state", "rm", "rayfleet_worker_group.gpu")
		w.write(base)
		w.run(succeeds, "destroy", "-auto-approve")
	})
}

// TestSweeping is the sweeper on a real account. Otherwise it shows that the sweeper clears a cluster whose state is lost.
func TestSweeping(t *testing.T) {
	if *realCloud != "" {
		if err := sweep(t.Context()); err != nil {
			t.Fatal(err)
		}
		return
	}
	s := newEmulatedFixture(t, "aws")
	s.newWorkspace(s.cluster("wait_for_ready = false")).run(succeeds, "apply", "-auto-approve")
	for _, variable := range s.account.Env {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	s.must(sweep(t.Context()))
	if instances, objects := s.emulator.Instances(), s.emulator.Objects(); len(instances) > 0 || len(objects) > 1 {
		t.Fatalf("%d VMs are left, and the objects %v", len(instances), objects)
	}
}
