//go:build acceptance

package acceptance

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/aws/awstest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/gcp/gcptest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// gc returns "ID REASON VMS" for each cluster that the command lists.
func (s *fixture) gc(args ...string) (listed []string) {
	s.Helper()
	output, err := s.rayfleet(append([]string{"gc", "--json"}, args...)...)
	s.must(err)
	var found struct {
		Clusters []struct {
			ID, Reason string
			VMs        []struct{ ID string }
		}
	}
	s.must(json.Unmarshal([]byte(output), &found))
	for _, cluster := range found.Clusters {
		listed = append(listed, fmt.Sprint(cluster.ID, " ", cluster.Reason, " ", len(cluster.VMs)))
	}
	return listed
}

func (s *fixture) requireGarbage(listed []string, want ...string) {
	s.Helper()
	if !slices.Equal(listed, want) {
		s.Fatalf("gc lists %q, want %q", listed, want)
	}
}

func TestGCRemovesAKilledCreateAndNoRunningOne(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.slowBoots()(true)
	w := s.newWorkspace(s.oneGroup("", ""))
	w.interrupt("apply", syscall.SIGKILL, "gc has passed over a create that runs", func() bool {
		if s.status().Phase != lifecycle.Starting {
			return false
		}
		s.requireGarbage(s.gc("--delete"))
		return true
	})
	w.awaitProvidersEnd()
	s.requireContains(w.run(succeeds, "destroy", "-auto-approve"), "0 destroyed")
	id := s.status().ID
	s.requireGarbage(s.gc("--delete"), id+" create_unfinished 1")
}

func TestGCRemovesTheVMsOfAClusterThatIsGone(t *testing.T) {
	onEachEmulator(t, func(s cloudFixture) {
		// No VM boots here, so the cluster may have every setting.
		only := map[string]string{"aws": "spot_max_price = 0.5\n  ssh_key = \"mine\"", "gcp": `ssh_key = "me:ssh-ed25519 AAAA"`}[s.cloud]
		w := s.newWorkspace(s.cluster(fmt.Sprintf(`wait_for_ready  = false
  ray_version     = "2.54.0"
  disk_gb         = 120
  market          = "spot_first"
  zones           = [%q]
  public_ip       = true
  tags            = { team = "ml" }
  env             = { GREETING = "hello" }
  secret_env      = { API_KEY = "api-key" }
  setup_commands  = ["pip install requests"]
  files           = { "~/src" = "src" }
  docker          = { image = "rayproject/ray:2.54.0", run_options = ["--cap-add=SYS_PTRACE"] }
  metrics_address = "0.0.0.0:9470"
  suspend_options = { grace_period = "10m" }
  %s`, s.account.Zones[1], only)) + s.group("cpu", s.account.GPUType, "max_unavailable = 2") + fullJob() + `
resource "rayfleet_capacity_request" "warm" {
  cluster   = rayfleet_cluster.main.id
  name      = "warm"
  resources = { GPU = 1 }
  prefer    = { "ray.io/market-type" = "spot" }
  timeouts  = { create = "1m" }
}
`).withSource()
		w.run(succeeds, "apply", "-auto-approve")
		head, id := s.emulator.Instances()[0], s.status().ID
		w.record(s.cloud, s.docs, &head)
		s.requireGarbage(s.gc("--delete"))

		// With no spec left, only the environment says where to look.
		s.account.Env = append(s.account.Env, "AWS_REGION="+awstest.Region, "GOOGLE_PROJECT="+gcptest.Project, "GOOGLE_REGION="+gcptest.Region)
		s.must(store.Cluster{Store: s.docs, Name: s.name}.Spec().Delete(s.Context()))
		if _, err := s.rayfleet("gc", "--delete"); err == nil || !strings.Contains(err.Error(), "terraform apply to repair it") {
			s.Fatalf("with only the cluster's own spec missing, gc gave %v", err)
		}
		specs, err := s.docs.List(s.Context(), "spec/")
		s.must(err)
		for _, spec := range specs {
			s.must(s.docs.Delete(s.Context(), spec.Key))
		}
		listing, err := s.rayfleet("gc")
		s.must(err)
		s.requireContains(listing, id, "it is no longer in the store", head.ID, "gc --delete")
		s.requireGarbage(s.gc("--delete"), id+" cluster_gone 1")
	})
}
