package cloud

import (
	"context"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// LoadBalancers is a Cloud whose load balancers can send requests to Serve's proxies.
// Several clusters may share a group, so no method changes a target that it was not given.
type LoadBalancers interface {
	// CheckBackendGroups returns a Refusal if a group does not exist or cannot take the VMs of these zones, or if a zone has no group.
	CheckBackendGroups(ctx context.Context, groups []fleet.BackendGroup, zones []fleet.Zone) error
	// Register adds a proxy to a group. It succeeds if the proxy is there already.
	Register(ctx context.Context, group fleet.BackendGroup, proxy fleet.Proxy) error
	// Deregister starts to remove the owner's proxies from a group. It succeeds if a proxy, its VM or the group no longer exists.
	// It leaves a target whose address now belongs to a running VM outside the cluster.
	Deregister(ctx context.Context, owner Owner, group fleet.BackendGroup, proxies []fleet.Proxy) error
	// TargetHealth returns the health of each of the proxies.
	TargetHealth(ctx context.Context, group fleet.BackendGroup, proxies []fleet.Proxy) (map[fleet.Proxy]fleet.TargetHealth, error)
}

// LoadBalancersOf returns a Refusal for a cloud that has no load balancers.
func LoadBalancersOf(c Cloud) (LoadBalancers, error) {
	if balancers, ok := c.(LoadBalancers); ok {
		return balancers, nil
	}
	return nil, Refuse(BadRequest, "this cloud has no load balancers; remove target_groups and network_endpoint_groups from serve")
}
