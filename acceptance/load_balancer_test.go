//go:build acceptance

package acceptance

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/aws/awstest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/gcp/gcptest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// loadBalancer stands in for the cloud's. It checks the targets that the emulator lists, and sends each request to a healthy one, with no retry.
type loadBalancer struct {
	// attribute is the line of the cluster's serve attribute that names the groups.
	attribute string
	// targets are the HOST:PORT of each, and setHealth tells the emulator the result of a check.
	targets   func() []string
	setHealth func(target string, healthy bool)

	mu      sync.Mutex
	healthy []string
}

func awsLoadBalancer(emulator *awstest.Emulator) *loadBalancer {
	// AWS would itself remove a terminated VM from a group of instances.
	arn := emulator.NewTargetGroup("serve", "ip")
	return &loadBalancer{
		attribute: fmt.Sprintf("target_groups = [%q]", arn),
		targets: func() (addresses []string) {
			for _, target := range emulator.Targets(arn) {
				addresses = append(addresses, target.Address)
			}
			return addresses
		},
		setHealth: func(target string, healthy bool) {
			emulator.SetHealth(arn, target, map[bool]awstest.Health{true: awstest.Healthy, false: awstest.TimedOut}[healthy])
		},
	}
}

func gcpLoadBalancer(emulator *gcptest.Emulator) *loadBalancer {
	emulator.GrantLoadBalancer()
	var groups []string
	for _, zone := range gcptest.Zones {
		groups = append(groups, emulator.NewEndpointGroup(zone, "serve", "GCE_VM_IP_PORT", gcptest.Subnetwork))
	}
	return &loadBalancer{
		attribute: fmt.Sprintf(`network_endpoint_groups = ["%s"]`, strings.Join(groups, `", "`)),
		targets: func() (addresses []string) {
			for _, group := range groups {
				for _, endpoint := range emulator.EndpointsOf(group) {
					addresses = append(addresses, net.JoinHostPort(endpoint.IP, strconv.Itoa(int(endpoint.Port))))
				}
			}
			return addresses
		},
		setHealth: func(target string, healthy bool) {
			ip, _, _ := net.SplitHostPort(target)
			for _, group := range groups {
				emulator.SetHealth(group, ip, map[bool]string{true: "HEALTHY", false: "UNHEALTHY"}[healthy])
			}
		},
	}
}

// startLoadBalancer returns it with its URL. It learns of a deregistration only at its next round of checks, as a real one lags too.
func (s cloudFixture) startLoadBalancer() (b *loadBalancer, url string) {
	switch emulator := s.emulator.(type) {
	case *awstest.Emulator:
		b = awsLoadBalancer(emulator)
	case *gcptest.Emulator:
		b = gcpLoadBalancer(emulator)
	}
	var checking sync.WaitGroup
	checking.Go(func() {
		for ticks := time.Tick(2 * time.Second); s.Context().Err() == nil; <-ticks {
			b.check()
		}
	})
	server := httptest.NewServer(b)
	s.Cleanup(checking.Wait)
	s.Cleanup(server.Close)
	return b, server.URL
}

func (b *loadBalancer) check() {
	client, targets := http.Client{Timeout: 30 * time.Second}, b.targets()
	healthy := slices.DeleteFunc(slices.Clone(targets), func(target string) bool {
		response, err := client.Get("http://" + target + "/-/healthz")
		return err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK
	})
	b.mu.Lock()
	b.healthy = healthy
	b.mu.Unlock()
	for _, target := range targets {
		b.setHealth(target, slices.Contains(healthy, target))
	}
}

func (b *loadBalancer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	healthy := b.healthy
	b.mu.Unlock()
	if len(healthy) == 0 {
		http.Error(w, "no target is healthy", http.StatusServiceUnavailable)
		return
	}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: healthy[rand.IntN(len(healthy))]})
	proxy.Transport = &http.Transport{DisableKeepAlives: true}
	proxy.ServeHTTP(w, r)
}

// sharedMachine overrides the example's module for VMs that share this machine. Each cluster's head needs ports of its own.
func (s cloudFixture) sharedMachine() string {
	return fmt.Sprintf(`
resource "rayfleet_cluster" "main" {
  ray_start_flags = ["--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0"]
  head = {
    instance_type   = var.instance_type
    resources       = { object_store_memory = 100e6 }
    ray_start_flags = ["--port=%d", "--dashboard-port=%d", "--ray-client-server-port=%d", "--dashboard-agent-listen-port=%d"]
  }
}
resource "rayfleet_node_type" "cpu" {
  resources = { object_store_memory = 100e6 }
}`, s.freePort(), s.freePort(), s.freePort(), s.freePort())
}

// The clouds take turns, because each runs two clusters at once.
func TestALoadBalancerAnswersThroughANewRayVersion(t *testing.T) {
	t.Parallel()
	for _, cloud := range emulatedClouds {
		t.Run(cloud, func(t *testing.T) { replaceBehindLoadBalancer(newEmulatedFixture(t, cloud)) })
	}
}

func replaceBehindLoadBalancer(s cloudFixture) {
	balancer, url := s.startLoadBalancer()
	w, port := workspace{s.fixture, s.TempDir()}, s.freePort()
	module := filepath.Join(w.path, "api")
	s.must(os.CopyFS(module, os.DirFS("../examples/load-balancer/modules/api")))
	app, err := os.ReadFile(filepath.Join(module, "app", "app.py"))
	s.must(err)
	writeInModule := func(name, text string) { s.must(os.WriteFile(filepath.Join(module, name), []byte(text), 0o600)) }
	useRay := func(command, version string) {
		s.bootVMs("PATH=" + filepath.Dir(command) + ":" + os.Getenv("PATH"))
		writeInModule("machine_override.tf", s.sharedMachine())
		w.write(s.config(`
module "api" {
  source        = "./api"
  name_prefix   = "api-"
  ray_version   = %q
  instance_type = %q
  %s
  serve = {
    port = %d
    %s
  }
}
output "name" { value = module.api.cluster_name }`, version, s.account.SmallType, s.account.Network, port, balancer.attribute))
	}
	// requireTargets requires that the load balancer has the proxies of the state's cluster, and no others.
	requireTargets := func() {
		s.Helper()
		s.name = w.run(succeeds, "output", "-raw", "name")
		s.eventually("just the cluster's head and worker are healthy targets", func() bool {
			var own []string
			for _, target := range s.status().Targets {
				if target.State == fleet.TargetHealthy {
					own = append(own, fmt.Sprint(target.IP, ":", target.Port))
				}
			}
			return len(own) == 2 && slices.Equal(slices.Sorted(slices.Values(own)), slices.Sorted(slices.Values(balancer.targets())))
		})
	}

	useRay(s.otherRayCommand())
	w.run(succeeds, "init")
	w.run(succeeds, "apply", "-auto-approve")
	requests := s.startRequests(url)
	defer requests.stop()
	requireTargets()
	w.requireEmptyPlans()
	oldName, oldTargets := s.name, balancer.targets()

	useRay(rayPath, strings.TrimSpace(strings.TrimPrefix(rayVersion, "ray, version")))
	// The failure and the drain take minutes, and differ between the clouds only in calls that the rest makes too.
	thorough := s.cloud == "aws"
	if thorough {
		writeInModule("app/app.py", "import missing_module")
		s.requireContains(w.run(fails, "apply", "-auto-approve"), "forces replacement", "No module named 'missing_module'")
		if targets := balancer.targets(); !slices.Equal(targets, oldTargets) {
			s.Fatalf("a broken replacement changed the targets from %v to %v", oldTargets, targets)
		}
		requests.requireNoneFailed("a replacement that failed")
		writeInModule("app/app.py", string(app))
	}
	w.run(succeeds, "apply", "-auto-approve")
	requireTargets()
	if vms := s.emulator.Instances(); s.name == oldName || len(vms) != 2 {
		s.Fatalf("%s was replaced by %s, and %d VMs run", oldName, s.name, len(vms))
	}
	w.requireEmptyPlans()
	requests.requireNoneFailed("a replacement")

	if thorough {
		drained := s.awaitSize("cpu", 1)[0]
		_, err = s.rayfleet("drain", s.name, drained)
		s.must(err)
		s.eventually(drained+" is terminated", func() bool { return !slices.Contains(nodes(s.status(), "cpu"), drained) })
		requireTargets()
		requests.requireNoneFailed("a drain")
	}
	requests.stop()
	w.run(succeeds, "destroy", "-auto-approve")
	if targets, vms := balancer.targets(), s.emulator.Instances(); len(targets)+len(vms) > 0 {
		s.Errorf("the destroy left the targets %v, and %d VMs", targets, len(vms))
	}
}
