package decide

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/balancers"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/jobs"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/services"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// balancedFixture has a head and the worker a1, each with a healthy proxy, and one target group.
type balancedFixture struct{ *fixture }

func newBalancedFixture(t *testing.T, names ...string) balancedFixture {
	s := newFixture(t, "a")
	s.listHead("head", "first", "x")
	return balanced(s, names...)
}

func balanced(f *fixture, names ...string) balancedFixture {
	s := balancedFixture{f}
	s.Specs.Cluster.Serve = &fleet.ServeOptions{TargetGroups: []fleet.BackendGroup{cloudtest.TargetGroup}}
	s.vm("head").IP = "10.0.0.1"
	s.Serve = &raystate.Serve{
		Controller: "controller", Patch: raystate.PatchApplied, ListenAddress: "0.0.0.0:8000",
		Applications: map[string]raystate.Application{}, Proxies: []raystate.Proxy{{VM: "head", Healthy: true}},
	}
	s.addProxy("a1", "10.0.0.2")
	s.Specs.Services, s.Ledger.Services = map[string]fleet.ServiceSpec{}, map[string]fleet.ServiceRecord{}
	for _, name := range names {
		s.Specs.Services[name] = fleet.ServiceSpec{Identity: fleet.Identity{Name: name, CreationID: name}, Revision: fleet.ServiceRevision{ID: "1"}}
		s.Ledger.Services[name] = fleet.ServiceRecord{CreationID: name, Revision: "1", Status: fleet.ServiceDeploying, Sent: true}
		s.setApplication(name, raystate.ApplicationRunning)
	}
	return s
}

// newServingFixture has both proxies registered and healthy.
func newServingFixture(t *testing.T, names ...string) balancedFixture {
	s := newBalancedFixture(t, names...)
	s.expect(0, "register head, register a1")
	s.readHealth(fleet.TargetHealthy)
	s.expect(time.Second, "")
	return s
}

func (s balancedFixture) addProxy(vm, ip string) {
	s.busy(vm)
	s.vm(vm).IP = ip
	s.Serve.Proxies = append(s.Serve.Proxies, raystate.Proxy{VM: vm, Healthy: true})
}

func (s balancedFixture) setApplication(name string, status raystate.ApplicationStatus) {
	s.Serve.Applications[name] = raystate.Application{Status: status, OfService: true}
}

func (s balancedFixture) deleteService(name string) {
	spec := s.Specs.Services[name]
	spec.Deleting = true
	s.Specs.Services[name] = spec
}

// readHealth has the load balancer say the same of every target.
func (s balancedFixture) readHealth(state fleet.TargetState) {
	s.TargetHealth = balancers.HealthRead{At: s.Now.Add(time.Millisecond), Targets: map[fleet.Target]fleet.TargetHealth{}}
	for _, r := range s.Ledger.Balancing.Registrations {
		s.TargetHealth.Targets[r.Target] = fleet.TargetHealth{State: state, Detail: "it timed out"}
	}
}

func (s balancedFixture) deregistered() { s.Answers.Deregistered = s.last.Actions.Deregister }

// expect also requires the actions on targets and on Serve.
func (s balancedFixture) expect(after time.Duration, want string) {
	s.Helper()
	if s.Serve != nil {
		s.Serve.At = s.Now.Add(after)
	}
	got := []string{s.tick(after)}
	for _, target := range s.last.Actions.Register {
		got = append(got, "register "+target.VM)
	}
	for _, r := range s.last.Actions.Deregister {
		got = append(got, "deregister "+r.VM)
	}
	for _, action := range s.last.Actions.Services {
		got = append(got, strings.TrimSpace(fmt.Sprint(action.Verb, " ", action.Service)))
	}
	if joined := strings.TrimPrefix(strings.Join(got, ", "), ", "); joined != want {
		s.Fatalf("decided %q, want %q; the events are %+v", joined, want, s.last.Events)
	}
}

func TestTheFirstRegistrationWaitsForEveryService(t *testing.T) {
	s := newBalancedFixture(t, "api", "web")
	s.setApplication("web", "DEPLOYING")
	s.expect(0, "")
	if warnings := s.last.Report.Warnings; len(warnings) != 1 || !strings.HasSuffix(warnings[0], "waits for: web") {
		t.Fatalf("the warnings are %q", warnings)
	}
	s.setApplication("web", raystate.ApplicationRunning)
	s.Serve.Proxies[1].Healthy = false
	s.expect(time.Second, "register head")
	s.readHealth(fleet.TargetHealthy)

	// From now on one broken service keeps no proxy from the others.
	s.setApplication("web", raystate.ApplicationUnhealthy)
	s.Serve.Proxies[1].Healthy = true
	s.expect(time.Second, "register a1")
}

func TestAProxyJoinsOnlyTheEndpointGroupOfItsZone(t *testing.T) {
	s := newBalancedFixture(t, "api")
	const inX, inY = "projects/p/zones/x/networkEndpointGroups/serve", "projects/p/zones/y/networkEndpointGroups/serve"
	s.Specs.Cluster.Serve = &fleet.ServeOptions{NetworkEndpointGroups: []fleet.BackendGroup{inX, inY, "projects/p/zones/z/networkEndpointGroups/serve"}}
	s.vm("a1").Zone = "y"
	s.expect(0, "register head, register a1")
	if targets := s.last.Actions.Register; targets[0].Group != inX || targets[1].Group != inY {
		t.Fatalf("the targets are %v", targets)
	}
	s.readHealth(fleet.TargetHealthy)
	s.expect(time.Second, "")
	if obstacle := s.Ledger.Balancing.Obstacle(s.Specs.Cluster.Serve); obstacle != "" {
		t.Errorf("an apply would wait, because %s", obstacle)
	}
}

func TestAProxyInAZoneWithNoEndpointGroupIsAProblem(t *testing.T) {
	s := newBalancedFixture(t, "api")
	s.Specs.Cluster.Serve = &fleet.ServeOptions{NetworkEndpointGroups: []fleet.BackendGroup{"projects/p/zones/x/networkEndpointGroups/serve"}}
	s.vm("a1").Zone = "y"
	s.expect(0, "register head")
	if problems := s.last.Report.Problems; len(problems) != 1 || !strings.Contains(problems[0], "a1 gets no requests, because its zone, y, has no network endpoint group; add one") {
		t.Fatalf("the problems are %q", problems)
	}
	s.readHealth(fleet.TargetHealthy)
	s.Specs.Cluster.Serve.NetworkEndpointGroups = append(s.Specs.Cluster.Serve.NetworkEndpointGroups, "projects/p/zones/y/networkEndpointGroups/serve")
	if s.expect(time.Second, "register a1"); len(s.last.Report.Problems) > 0 {
		t.Fatalf("the problems are %q", s.last.Report.Problems)
	}
}

func TestRespellingAnEndpointGroupKeepsItsTargets(t *testing.T) {
	s := newBalancedFixture(t, "api")
	const id = "projects/p/zones/x/networkEndpointGroups/serve"
	s.Specs.Cluster.Serve = &fleet.ServeOptions{NetworkEndpointGroups: []fleet.BackendGroup{id}}
	s.vm("a1").Zone = "x"
	s.expect(0, "register head, register a1")
	s.readHealth(fleet.TargetHealthy)
	s.Specs.Cluster.Serve.NetworkEndpointGroups[0] = "https://www.googleapis.com/compute/v1/" + id
	s.expect(time.Second, "")
}

func TestARefusedDeregistrationIsForgottenOnlyOnceItsGroupHasLeftTheSpec(t *testing.T) {
	s := newServingFixture(t, "api")
	refuse := func() { s.Answers.RefusedDeregistrations = s.last.Actions.Deregister }
	s.gone("a1")
	s.expect(time.Second, "deregister a1")
	refuse()
	s.expect(time.Hour, "deregister a1")

	s.Specs.Cluster.Serve = &fleet.ServeOptions{OpenToNetwork: new(true)}
	s.Serve.ListenAddress = s.Specs.Cluster.Serve.ListenAddress(s.HeadIP)
	refuse()
	s.expect(time.Second, "deregister head")
	refuse()
	s.expect(time.Second, "deregister head")
	s.deregistered()
	s.expect(time.Second, "")
	s.expect(3*time.Minute, "deregister head")
	refuse()
	s.expect(time.Second, "")
	saysSo := func(event fleet.Event) bool {
		return strings.Contains(event.Reason, "still lists 10.0.0.1:8000, remove the target")
	}
	if len(s.Ledger.Balancing.Registrations) > 0 || !slices.ContainsFunc(s.last.Events, saysSo) {
		t.Errorf("the ledger has %+v, and the events are %+v", s.Ledger.Balancing, s.last.Events)
	}
}

func TestATerminationWaitsForTheLoadBalancer(t *testing.T) {
	for name, answers := range map[string]bool{"until it has drained": true, "but not for ever": false} {
		t.Run(name, func(t *testing.T) {
			s := newServingFixture(t, "api")
			s.edit("a", func(group *fleet.GroupSpec) { group.Deleting, group.DrainTimeout = true, "0s" })
			s.expect(time.Second, "drain a1, deregister a1")
			s.expect(overdueDrainTimeout, "deregister a1")
			if !answers {
				s.expect(balancers.HoldLimit-overdueDrainTimeout-time.Second, "deregister a1")
				s.expect(time.Second, "terminate a1, deregister a1")
				return
			}
			s.deregistered()
			s.expect(time.Second, "")
			s.expect(fleet.TargetDrainTime-time.Second, "")
			s.expect(time.Second, "terminate a1")
		})
	}
}

func TestALostVMsTargetIsDeregisteredTwiceAndForgotten(t *testing.T) {
	s := newServingFixture(t, "api")
	s.gone("a1")
	s.expect(time.Second, "deregister a1")
	first := s.last.Actions.Deregister
	s.deregistered()
	s.expect(time.Second, "")
	s.Answers.Deregistered = first
	s.expect(3*time.Minute, "deregister a1")
	s.deregistered()
	s.expect(time.Second, "")
	if balancing := s.Ledger.Balancing; len(balancing.Registrations) != 1 || !balancing.IsSettled() {
		t.Errorf("the ledger has %+v", balancing)
	}
}

func TestANewVMWithALostOnesAddressStaysRegistered(t *testing.T) {
	s := newServingFixture(t, "api")
	s.gone("a1")
	s.expect(time.Second, "deregister a1")
	s.addProxy("a2", "10.0.0.2")
	s.expect(time.Second, "register a2")
}

func TestWorkersStayRegisteredThroughAFailover(t *testing.T) {
	s := newServingFixture(t, "api")
	recovering := *s.Serve
	s.Listing.VMs[0].ID, s.HeadVM, s.Serve = "standby", "standby", nil
	s.expect(time.Second, "deregister head")
	s.deregistered()
	for _, recovering.Proxies = range [][]raystate.Proxy{nil, {{VM: "a1"}}} {
		s.Serve = &recovering
		s.expect(time.Second, "")
	}
}

func TestAHandoverWaitsForTheHeadsProxyToDrain(t *testing.T) {
	s := balanced(newHAFixture(t, "a"), "api")
	s.editCluster(func(spec *fleet.ClusterSpec) { spec.Head = &fleet.Machine{InstanceType: "large"} })
	s.expect(0, "launch 1 head, register head, register a1")
	s.readHealth(fleet.TargetHealthy)
	s.standbyBoots("s1", "y")
	s.expect(time.Second, "")
	s.inSync("s1")
	s.expect(time.Second, "deregister head")
	s.deregistered()
	s.expect(time.Second, "")
	s.expect(fleet.TargetDrainTime, "hand over to s1")
}

func TestAProxyThatServeStopsIsDeregistered(t *testing.T) {
	s := newServingFixture(t, "api")
	s.Serve.Proxies[1] = raystate.Proxy{VM: "a1", Draining: true}
	s.expect(time.Second, "deregister a1")
	s.deregistered()
	s.Serve.Proxies[1] = raystate.Proxy{VM: "a1", Healthy: true}
	s.expect(time.Second, "register a1")
	s.readHealth(fleet.TargetUnhealthy)
	s.Serve.Proxies = s.Serve.Proxies[:1]
	s.expect(time.Second, "deregister a1")
}

func TestTheLoadBalancersOwnViewIsFollowed(t *testing.T) {
	s := newServingFixture(t, "api")
	s.readHealth(fleet.TargetAbsent)
	s.expect(time.Second, "register head, register a1")
	s.readHealth(fleet.TargetUnhealthy)
	s.expect(time.Second, "")
	if problems := s.last.Report.Problems; len(problems) > 0 {
		t.Fatalf("a new target is a problem: %q", problems)
	}
	s.expect(5*time.Minute, "")
	if problems := s.last.Report.Problems; len(problems) != 1 || !strings.Contains(problems[0], "target group serve: it timed out; in all, 2") {
		t.Fatalf("the problems are %q", problems)
	}
}

func TestTheLastApplicationsAreRemovedAfterTheirProxiesHaveDrained(t *testing.T) {
	s := newServingFixture(t, "api", "web")
	s.deleteService("api")
	s.expect(time.Second, "")
	s.deleteService("web")
	s.expect(5*time.Second, "deregister head, deregister a1")
	s.deregistered()
	s.expect(time.Second, "")
	s.expect(fleet.TargetDrainTime, "remove service api, remove service web")
}

func TestDeletingOneServiceKeepsTheProxiesRegistered(t *testing.T) {
	s := newServingFixture(t, "api", "web")
	s.deleteService("api")
	s.expect(time.Second, "")
	s.expect(15*time.Second, "remove service api")

	// An unreadable spec may be the last service's.
	s.Answers.Services = []services.Answer{{Action: s.last.Actions.Services[0]}}
	s.expect(time.Second, "")
	clear(s.Specs.Services)
	s.Specs.Unreadable = []string{"web.json is damaged"}
	s.expect(time.Second, "")
}

func TestASuspendedHeadOutlivesItsRequests(t *testing.T) {
	s := newServingFixture(t, "api")
	s.Specs.Cluster.Suspension.On = true
	s.gone("a1")
	s.Jobs = &jobs.Listing{At: s.Now}
	s.expect(time.Second, "deregister head, deregister a1")
	s.deregistered()
	if s.expect(time.Second, ""); s.Ledger.Stopping != nil || !strings.Contains(s.last.Report.HeadWaitsFor, "load balancer") {
		t.Fatalf("the head waits for %q", s.last.Report.HeadWaitsFor)
	}
	if s.expect(fleet.TargetDrainTime, "remove service api"); s.Ledger.Stopping == nil {
		t.Fatalf("the head waits for %q", s.last.Report.HeadWaitsFor)
	}
}

func TestServeRestartsOnAnotherPortOnceItsProxiesHaveDrained(t *testing.T) {
	s := newServingFixture(t, "api")
	s.Specs.Cluster.Serve.Port = new(8001)
	s.expect(time.Second, "deregister head, deregister a1")
	s.deregistered()
	s.expect(time.Second, "")
	s.expect(fleet.TargetDrainTime, "shut Serve down")
	s.Serve.ListenAddress = "0.0.0.0:8001"
	s.expect(time.Second, "register head, register a1")
	if proxies := slices.Collect(maps.Values(fleet.ProxiesByGroup(s.Ledger.Balancing.Staying()))); proxies[0][0].Port != 8001 {
		t.Errorf("the proxies are %v", proxies)
	}
}
