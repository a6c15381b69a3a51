package cloudtest

import (
	"context"
	"slices"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// NewOwner returns a cluster that no other test has.
func NewOwner() cloud.Owner {
	return cloud.Owner{StoreID: fleet.NewID(), Cluster: fleet.ClusterRef{Name: "test", ID: fleet.NewID()}}
}

// Request returns a launch of workers with a token of its own.
func Request(owner cloud.Owner, order fleet.Order, count int) cloud.LaunchRequest {
	return cloud.RequestFor(owner, fleet.Lease{Epoch: 3}, fleet.Launch{Token: fleet.NewID(), Group: "a_group", Count: count, Order: order})
}

// Order looks a machine and a network up, and returns the order for their first placement.
func Order(t *testing.T, vms cloud.Cloud, machine fleet.Machine, network fleet.Network) fleet.Order {
	t.Helper()
	zones, err := vms.Zones(t.Context(), network)
	if err != nil {
		t.Fatal(err)
	}
	offer, err := vms.Describe(t.Context(), machine)
	if err != nil || offer.Defaults.Resources[scheduling.CPU] == 0 {
		t.Fatalf("the offer is %+v: %v", offer, err)
	}
	template, err := machine.Template(fleet.Settings{}, fleet.RayVersion{}, offer)
	if err != nil {
		t.Fatal(err)
	}
	placements, err := template.Placements(zones, offer)
	if err != nil {
		t.Fatal(err)
	}
	return fleet.Order{Template: template, Placement: placements[0], Network: network, Agent: fleet.Digest(fleet.NewSecret())}
}

// Run checks a cloud that lists and terminates without delay against the contract.
func Run(t *testing.T, vms cloud.Cloud, machine fleet.Machine, network fleet.Network) {
	order := Order(t, vms, machine, network)
	ours := NewOwner()
	otherCluster, otherStore := ours, ours
	otherCluster.Cluster.ID, otherStore.StoreID = fleet.NewID(), fleet.NewID()

	launch := func(request cloud.LaunchRequest) []string {
		t.Helper()
		ids, err := vms.Launch(t.Context(), request)
		t.Cleanup(func() {
			if err := vms.Terminate(context.WithoutCancel(t.Context()), ids); err != nil {
				t.Error(err)
			}
		})
		if err != nil || len(ids) != request.Count {
			t.Fatalf("asked for %d VMs and got %v: %v", request.Count, ids, err)
		}
		return slices.Sorted(slices.Values(ids))
	}
	requireListed := func(owner cloud.Owner, want []string) []cloud.VM {
		t.Helper()
		listed, err := vms.List(t.Context(), owner)
		if got := slices.Sorted(slices.Values(cloud.IDs(listed))); err != nil || !slices.Equal(got, want) {
			t.Fatalf("listed %v (%v), want %v", got, err, want)
		}
		return listed
	}

	requireListed(ours, nil)
	request := Request(ours, order, 3)
	ids := launch(request)
	neighbours, strangers := launch(Request(otherCluster, order, 1)), launch(Request(otherStore, order, 1))
	if replayed := launch(request); !slices.Equal(replayed, ids) {
		t.Fatalf("the launch made %v, and its replay %v", ids, replayed)
	}
	for _, vm := range requireListed(ours, ids) {
		if vm.Tags != request.Tags || vm.Stopped || vm.IP == "" || vm.LaunchedAt.IsZero() ||
			vm.InstanceType != machine.InstanceType || vm.Zone != order.Placement.Zone.Name || vm.Market != order.Placement.Market {
			t.Errorf("launched with %+v, and listed as %+v", request.Tags, vm)
		}
	}
	for _, vm := range requireListed(cloud.Owner{StoreID: ours.StoreID}, slices.Sorted(slices.Values(slices.Concat(ids, neighbours)))) {
		if slices.Contains(neighbours, vm.ID) != (vm.Owner == otherCluster) {
			t.Errorf("the store's listing gives %s to %+v", vm.ID, vm.Owner)
		}
	}
	// A cluster that has lost its ID must not be taken for the whole store.
	requireListed(cloud.Owner{StoreID: ours.StoreID, Cluster: fleet.ClusterRef{Name: ours.Cluster.Name}}, nil)
	// The second round names VMs that are gone beside one that is not.
	for _, victims := range [][]string{ids[:2], ids} {
		if err := vms.Terminate(t.Context(), victims); err != nil {
			t.Fatal(err)
		}
		requireListed(ours, ids[len(victims):])
	}
	terminated, err := vms.ListTerminated(t.Context(), cloud.Owner{StoreID: ours.StoreID})
	if err != nil || slices.ContainsFunc(terminated, func(vm cloud.VM) bool { return !slices.Contains(ids, vm.ID) || !vm.Stopped || !vm.Ending }) {
		t.Errorf("terminated %v, and the cloud remembers %+v (%v)", ids, terminated, err)
	}
	requireListed(otherCluster, neighbours)
	requireListed(otherStore, strangers)
}

// Matching returns the catalog for some requirements. It checks that Describe says the same of the first and the last type,
// or a node would be replaced when its node type goes from instance_type to instance_requirements.
func Matching(t *testing.T, vms cloud.Cloud, requirements fleet.Requirements) fleet.Catalog {
	t.Helper()
	catalog, err := vms.Catalog(t.Context(), fleet.Machine{Requirements: &requirements})
	if err != nil {
		t.Fatal(err)
	}
	for i, name := range catalog.Names() {
		if i == 0 || i == len(catalog)-1 {
			described, err := vms.Describe(t.Context(), fleet.Machine{InstanceType: name})
			if described.Prices = catalog[name].Prices; err != nil || !fleet.SameDocument(described, catalog[name]) {
				t.Errorf("%s is listed as %+v, and described as %+v (%v)", name, catalog[name], described, err)
			}
		}
	}
	return catalog
}
