//go:build acceptance

package acceptance

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/backend"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/aws"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/aws/awstest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/gcp"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/gcp/gcptest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/vm/vmtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// cloudClusterName is what the sweeper removes from a real account, so no user would choose it.
const cloudClusterName = "rayfleet-acceptance"

// cloudFixture is a fixture on a cloud. Its emulator is nil on a real account.
type cloudFixture struct {
	*fixture
	emulator vmtest.Emulator
	// cloud names the emulated cloud, and docs is its store.
	cloud string
	docs  store.Store
}

var emulatedClouds = []string{"aws", "gcp"}

func newEmulatedFixture(t testing.TB, cloud string) cloudFixture {
	s := cloudFixture{fixture: newFixture(t), cloud: cloud}
	var (
		docs store.Store
		err  error
	)
	if cloud == "aws" {
		emulator := awstest.Start(t)
		s.emulator = emulator
		docs, _, err = aws.Open(t.Context(), aws.Config{Store: emulator.Store(), Region: awstest.Region, Endpoints: emulator.Endpoints()})
	} else {
		emulator := gcptest.Start(t)
		s.emulator = emulator
		docs, _, err = gcp.Open(t.Context(), gcp.Config{Store: gcptest.Store, Endpoints: emulator.Endpoints()})
	}
	s.must(err)
	s.name, s.account, s.docs = cloudClusterName, s.emulator.Account(), docs
	return s
}

// onEachEmulator runs a test against each emulated cloud, and requires that it leaves nothing there.
func onEachEmulator(t *testing.T, test func(cloudFixture)) {
	t.Parallel()
	for _, name := range emulatedClouds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newEmulatedFixture(t, name)
			test(s)
			if instances, objects := s.emulator.Instances(), s.emulator.Objects(); len(instances) > 0 || !slices.Equal(objects, []string{"store.json"}) {
				t.Errorf("%d VMs are left, and the objects %v", len(instances), objects)
			}
		})
	}
}

// onEachAccount runs a test on the real account if one is asked for, and else on the emulators.
func onEachAccount(t *testing.T, test func(cloudFixture)) {
	if *realCloud == "" {
		onEachEmulator(t, test)
		return
	}
	waitTimeout = 30 * time.Minute
	s := cloudFixture{fixture: newFixture(t)}
	s.name, s.account = cloudClusterName, vmtest.Account{
		Provider: *realCloud + " = {}", Network: os.Getenv("RAYFLEET_TEST_NETWORK"),
		SmallType: map[string]string{"aws": "m6i.large", "gcp": "n2-standard-2"}[*realCloud],
	}
	if s.account.Network == "" || s.account.SmallType == "" || os.Getenv(backend.StoreVariable) == "" {
		t.Fatal("a real account needs -account aws or gcp, RAYFLEET_STORE, and the cluster's aws or gcp attribute in RAYFLEET_TEST_NETWORK")
	}
	defer func() { s.must(sweep(context.Background())) }()
	test(s)
}

// sweep destroys what a test that was killed left in the store and cloud of the environment.
func sweep(ctx context.Context) error {
	cluster, err := backend.Find(ctx, "", cloudClusterName)
	if errors.Is(err, lifecycle.ErrNoCluster) {
		return nil
	}
	if err != nil {
		return err
	}
	return cluster.Destroy(ctx)
}

// cluster declares one. Off a real account its VMs share this machine, so they need ports of their own and little memory.
func (s cloudFixture) cluster(attributes string) string {
	head := ""
	if s.emulator != nil {
		attributes += `
  ray_start_flags = ["--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0"]`
		head = fmt.Sprintf(`
    resources       = { object_store_memory = 100e6 }
    ray_start_flags = ["--port=%d", "--dashboard-port=%d", "--ray-client-server-port=%d", "--dashboard-agent-listen-port=%d"]`,
			s.freePort(), s.freePort(), s.freePort(), s.freePort())
	}
	return s.config(`
resource "rayfleet_cluster" "main" {
  name = %q
  %s
  %s
  head = {
    instance_type = %q
    %s
  }
}
`, s.name, s.account.Network, attributes, s.account.SmallType, head)
}

// group declares a node type and a group of that name.
func (s cloudFixture) group(name, instanceType, group string) string {
	return fmt.Sprintf(`
resource "rayfleet_node_type" "%[1]s" {
  cluster       = rayfleet_cluster.main.id
  name          = "%[1]s"
  instance_type = "%[2]s"
  resources     = { object_store_memory = 100e6 }
}
resource "rayfleet_worker_group" "%[1]s" {
  cluster   = rayfleet_cluster.main.id
  name      = "%[1]s"
  node_type = rayfleet_node_type.%[1]s.name
  %[3]s
}
`, name, instanceType, group)
}

// freePort counts up from below the ports that the kernel and the local cloud hand out.
func (s cloudFixture) freePort() int32 {
	for {
		port := 15000 + portsTaken.Add(1)
		if listener, err := net.Listen("tcp", fmt.Sprint(":", port)); err == nil {
			s.must(listener.Close())
			return port
		}
	}
}

var portsTaken atomic.Int32

func (s cloudFixture) bootVMs(env ...string) {
	if s.emulator != nil {
		s.emulator.BootVMs(append(env, "RAY_enable_worker_prestart=0")...)
	}
}

func (s cloudFixture) instance(id string) vmtest.Instance {
	s.Helper()
	for _, instance := range s.emulator.Instances() {
		if instance.ID == id {
			return instance
		}
	}
	s.Fatalf("there is no VM %s", id)
	return vmtest.Instance{}
}
