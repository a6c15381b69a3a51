// Package cloudtest is for tests: a cloud in memory that can be made to fail, and the contract of cloud.Cloud.
package cloudtest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// Faults are called around the fake's calls. An error from one is that of the call.
type Faults struct {
	BeforeLaunch, AfterLaunch, BeforeList, BeforeLoadBalancer func(context.Context) error
	// ListingDelay hides a new VM from List.
	ListingDelay time.Duration
	NoCapacity   []fleet.Placement
	// FailedStarts, by zone, make a new VM pending for StartTime and then terminated for that reason.
	FailedStarts map[string]cloud.StopReason
}

// StartTime is how long a VM that will fail to start is pending.
const StartTime = 20 * time.Second

// Fake is a cloud whose VMs run nothing.
type Fake struct {
	Remote bool

	mu       sync.Mutex
	faults   Faults
	onSale   fleet.Catalog
	vms      []cloud.VM
	launches map[string][]string
	made     int
	ended    []cloud.VM
	groups   map[fleet.BackendGroup]map[fleet.Proxy]fleet.TargetHealth
}

// Inject replaces the faults.
func (f *Fake) Inject(faults Faults) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.faults = faults
}

func (f *Fake) fault(ctx context.Context, pick func(Faults) func(context.Context) error) error {
	f.mu.Lock()
	fault := pick(f.faults)
	f.mu.Unlock()
	if fault == nil {
		return nil
	}
	return fault(ctx)
}

// Traits implements cloud.Cloud.
func (f *Fake) Traits() cloud.Traits {
	return cloud.Traits{Remote: f.Remote, ListingDelay: 5 * time.Minute}
}

// Location implements cloud.Cloud.
func (f *Fake) Location(context.Context) (fleet.Location, error) {
	return fleet.Location{Cloud: "fake"}, nil
}

// Zones implements cloud.Cloud.
func (f *Fake) Zones(context.Context, fleet.Network) ([]fleet.Zone, error) {
	return []fleet.Zone{{Name: "a"}, {Name: "b"}}, nil
}

// Describe implements cloud.Cloud. A type that is not on sale has one CPU.
func (f *Fake) Describe(_ context.Context, machine fleet.Machine) (fleet.InstanceTypeInfo, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if info, found := f.onSale[machine.InstanceType]; found {
		return info, nil
	}
	return fleet.InstanceTypeInfo{Defaults: fleet.Shape{Resources: scheduling.Resources{scheduling.CPU: scheduling.One}}}, nil
}

// Sell adds or replaces instance types.
func (f *Fake) Sell(types fleet.Catalog) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.onSale = fleet.Merge(f.onSale, types)
}

// Catalog implements cloud.Cloud.
func (f *Fake) Catalog(_ context.Context, machine fleet.Machine) (fleet.Catalog, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	catalog := fleet.Catalog{}
	for name, info := range f.onSale {
		if machine.Allows(fleet.Candidate{Name: name, Info: info}) {
			catalog[name] = info
		}
	}
	return catalog, nil
}

// Launch implements cloud.Cloud.
func (f *Fake) Launch(ctx context.Context, request cloud.LaunchRequest) ([]string, error) {
	if err := f.fault(ctx, func(faults Faults) func(context.Context) error { return faults.BeforeLaunch }); err != nil {
		return nil, err
	}
	if f.lacksCapacity(request.Placement) {
		return nil, cloud.Refuse(cloud.NoCapacity, "%v has no capacity", request.Placement)
	}
	ids := f.create(request)
	if err := f.fault(ctx, func(faults Faults) func(context.Context) error { return faults.AfterLaunch }); err != nil {
		return nil, err
	}
	return ids, nil
}

func (f *Fake) lacksCapacity(placement fleet.Placement) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Contains(f.faults.NoCapacity, placement)
}

func (f *Fake) create(request cloud.LaunchRequest) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	ids, replayed := f.launches[request.Tags.LaunchToken]
	for !replayed && len(ids) < request.Count {
		f.made++
		ids = append(ids, fmt.Sprintf("vm-%03d", f.made))
		vm := cloud.VM{
			ID: ids[len(ids)-1], Tags: request.Tags, IP: "192.0.2.1", LaunchedAt: time.Now(),
			InstanceType: request.Template.InstanceType, Zone: request.Placement.Zone.Name, Market: request.Placement.Market,
		}
		if reason, fails := f.faults.FailedStarts[vm.Zone]; fails {
			vm.Pending = true
			time.AfterFunc(StartTime, func() { f.End(vm.ID, reason) })
		}
		f.vms = append(f.vms, vm)
	}
	f.launches = fleet.Merge(f.launches, map[string][]string{request.Tags.LaunchToken: ids})
	return slices.Clone(ids)
}

// List implements cloud.Cloud.
func (f *Fake) List(ctx context.Context, owner cloud.Owner) ([]cloud.VM, error) {
	if err := f.fault(ctx, func(faults Faults) func(context.Context) error { return faults.BeforeList }); err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.vms), func(vm cloud.VM) bool {
		return !owner.Covers(vm.Owner) || time.Since(vm.LaunchedAt) < f.faults.ListingDelay
	}), nil
}

// End has the cloud itself terminate a VM, and remember why.
func (f *Fake) End(id string, reason cloud.StopReason) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if i := slices.Index(cloud.IDs(f.vms), id); i >= 0 {
		vm := f.vms[i]
		vm.Pending, vm.Stopped, vm.Ending, vm.StopReason = false, true, true, reason
		f.vms, f.ended = slices.Delete(f.vms, i, i+1), append(f.ended, vm)
	}
}

// ListTerminated implements cloud.Cloud.
func (f *Fake) ListTerminated(_ context.Context, owner cloud.Owner) ([]cloud.VM, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.ended), func(vm cloud.VM) bool { return !owner.Covers(vm.Owner) }), nil
}

// Terminate implements cloud.Cloud.
func (f *Fake) Terminate(_ context.Context, ids []string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.vms = slices.DeleteFunc(f.vms, func(vm cloud.VM) bool { return slices.Contains(ids, vm.ID) })
	return nil
}

// VMs returns every VM that exists, listed or not, and how many were ever made.
func (f *Fake) VMs() (vms []cloud.VM, made int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.vms), f.made
}
