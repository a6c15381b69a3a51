package cloudtest

import (
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func TestFakeMeetsTheContract(t *testing.T) { Run(t, &Fake{}, fleet.Machine{}, fleet.Network{}) }

func TestFakeLoadBalancersMeetTheContract(t *testing.T) {
	fake, owner := &Fake{}, NewOwner()
	fake.AddBackendGroup(TargetGroup)
	if _, err := fake.Launch(t.Context(), cloud.RequestFor(owner, fleet.Lease{}, fleet.Launch{Count: 3})); err != nil {
		t.Fatal(err)
	}
	vms, _ := fake.VMs()
	RunLoadBalancers(t, fake, owner, TargetGroup, Proxies(vms), Balancer{
		PassChecks: func() { fake.PassChecks(TargetGroup) }, Delete: func() { fake.DeleteBackendGroup(TargetGroup) },
	})
}
