package cloudtest

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// TargetGroup is a well-formed ARN.
const TargetGroup fleet.BackendGroup = "arn:aws:elasticloadbalancing:us-west-2:123456789012:targetgroup/serve/0f"

// AddBackendGroup creates an empty group. Like a group of addresses on AWS, it keeps the targets of terminated VMs.
func (f *Fake) AddBackendGroup(group fleet.BackendGroup) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.groups = fleet.Merge(f.groups, map[fleet.BackendGroup]map[fleet.Proxy]fleet.TargetHealth{group: {}})
}

// DeleteBackendGroup deletes a group with its targets.
func (f *Fake) DeleteBackendGroup(group fleet.BackendGroup) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.groups, group)
}

// Targets returns a group's proxies, with their health.
func (f *Fake) Targets(group fleet.BackendGroup) map[fleet.Proxy]fleet.TargetHealth {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.groups[group])
}

// PassChecks makes every target of a group healthy.
func (f *Fake) PassChecks(group fleet.BackendGroup) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for proxy := range f.groups[group] {
		f.groups[group][proxy] = fleet.TargetHealth{State: fleet.TargetHealthy}
	}
}

// withGroup calls use with mu held.
func (f *Fake) withGroup(ctx context.Context, group fleet.BackendGroup, use func(map[fleet.Proxy]fleet.TargetHealth) error) error {
	if err := f.fault(ctx, func(faults Faults) func(context.Context) error { return faults.BeforeLoadBalancer }); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return use(f.groups[group])
}

func requireGroup(group fleet.BackendGroup, targets map[fleet.Proxy]fleet.TargetHealth) error {
	if targets == nil {
		return cloud.Refuse(cloud.BadRequest, "%s does not exist", group.Label())
	}
	return nil
}

// CheckBackendGroups implements cloud.LoadBalancers.
func (f *Fake) CheckBackendGroups(ctx context.Context, groups []fleet.BackendGroup, _ []fleet.Zone) error {
	for _, group := range groups {
		if _, err := f.TargetHealth(ctx, group, nil); err != nil {
			return err
		}
	}
	return nil
}

// Register implements cloud.LoadBalancers.
func (f *Fake) Register(ctx context.Context, group fleet.BackendGroup, proxy fleet.Proxy) error {
	return f.withGroup(ctx, group, func(targets map[fleet.Proxy]fleet.TargetHealth) error {
		if !slices.Contains(cloud.IDs(f.vms), proxy.VM) {
			return cloud.Refuse(cloud.BadRequest, "%s does not run", proxy.VM)
		}
		if _, found := targets[proxy]; !found && targets != nil {
			targets[proxy] = fleet.TargetHealth{State: fleet.TargetUnhealthy, Detail: "it has not been checked"}
		}
		return requireGroup(group, targets)
	})
}

// Deregister implements cloud.LoadBalancers.
func (f *Fake) Deregister(ctx context.Context, _ cloud.Owner, group fleet.BackendGroup, proxies []fleet.Proxy) error {
	return f.withGroup(ctx, group, func(targets map[fleet.Proxy]fleet.TargetHealth) error {
		for _, proxy := range proxies {
			delete(targets, proxy)
		}
		return nil
	})
}

// TargetHealth implements cloud.LoadBalancers.
func (f *Fake) TargetHealth(ctx context.Context, group fleet.BackendGroup, proxies []fleet.Proxy) (map[fleet.Proxy]fleet.TargetHealth, error) {
	healths := map[fleet.Proxy]fleet.TargetHealth{}
	err := f.withGroup(ctx, group, func(targets map[fleet.Proxy]fleet.TargetHealth) error {
		for _, proxy := range proxies {
			healths[proxy] = cmp.Or(targets[proxy], fleet.TargetHealth{State: fleet.TargetAbsent})
		}
		return requireGroup(group, targets)
	})
	if err != nil {
		return nil, err
	}
	return healths, nil
}
