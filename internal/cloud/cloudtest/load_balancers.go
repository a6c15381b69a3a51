package cloudtest

import (
	"slices"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// Balancer is what a test can do to a group from outside Rayfleet.
type Balancer struct {
	// PassChecks makes every registered target healthy, and Delete deletes the group.
	PassChecks, Delete func()
}

// Proxies returns a proxy on each VM.
func Proxies(vms []cloud.VM) (proxies []fleet.Proxy) {
	for _, vm := range vms {
		proxies = append(proxies, fleet.Proxy{VM: vm.ID, IP: vm.IP, Port: 8000})
	}
	return proxies
}

// RunLoadBalancers checks the contract of cloud.LoadBalancers, with an empty group and the proxies of three running VMs.
func RunLoadBalancers(t *testing.T, vms cloud.Cloud, owner cloud.Owner, group fleet.BackendGroup, proxies []fleet.Proxy, outside Balancer) {
	const absent, unhealthy, healthy = fleet.TargetAbsent, fleet.TargetUnhealthy, fleet.TargetHealthy
	balancers, err := cloud.LoadBalancersOf(vms)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(err)
	require := func(want ...fleet.TargetState) {
		t.Helper()
		health, err := balancers.TargetHealth(t.Context(), group, proxies)
		must(err)
		if !slices.EqualFunc(proxies, want, func(proxy fleet.Proxy, state fleet.TargetState) bool { return health[proxy].State == state }) {
			t.Fatalf("the health of %v is %v, want %v", proxies, health, want)
		}
	}
	require(absent, absent, absent)
	for _, proxy := range slices.Concat(proxies, proxies[:1]) {
		must(balancers.Register(t.Context(), group, proxy))
	}
	require(unhealthy, unhealthy, unhealthy)
	outside.PassChecks()

	otherPort := proxies[2]
	otherPort.Port++
	for range 2 {
		must(balancers.Deregister(t.Context(), owner, group, []fleet.Proxy{proxies[0], otherPort}))
		require(absent, healthy, healthy)
	}
	must(balancers.Register(t.Context(), group, proxies[0]))
	require(unhealthy, healthy, healthy)

	must(vms.Terminate(t.Context(), []string{proxies[1].VM}))
	must(balancers.Deregister(t.Context(), owner, group, proxies[:2]))
	require(absent, absent, healthy)

	outside.Delete()
	must(balancers.Deregister(t.Context(), owner, group, proxies))
	if _, refused := cloud.Definite(balancers.Register(t.Context(), group, proxies[0])); !refused {
		t.Error("a deleted group did not refuse a proxy")
	}
}
