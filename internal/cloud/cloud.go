// Package cloud says what Rayfleet needs of a place that runs VMs.
package cloud

import (
	"context"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// Cloud is the control plane. It is safe for concurrent use.
type Cloud interface {
	Traits() Traits
	// Location says whose VMs, in which region, this cloud sees.
	Location(ctx context.Context) (fleet.Location, error)
	// Zones returns the places in a network, in the user's order.
	// It fails with a Refusal if the network is another cloud's, is missing, or has tags that the cloud would not take.
	Zones(ctx context.Context, network fleet.Network) ([]fleet.Zone, error)
	// Describe looks up a machine's instance type, and fails with a Refusal if the cloud cannot run the machine.
	// The offer's defaults are CPU, GPU, and the labels of the region, the instance type and any accelerator.
	// A price that cannot be had is left out, and is no error.
	Describe(ctx context.Context, machine fleet.Machine) (fleet.Offer, error)
	// Launch makes up to request.Count VMs, at most MaxBatch, and returns their IDs. Repeating a request makes no more.
	// A definite Refusal means that the IDs returned with it are all there will be. After any
	// other error VMs may exist, and the caller must repeat the request to learn of them.
	Launch(ctx context.Context, request LaunchRequest) ([]string, error)
	// List returns every VM of the owner that is not wholly gone, or fails. It is never partial.
	// An owner without a cluster stands for all the clusters of its store.
	List(ctx context.Context, owner Owner) ([]VM, error)
	// ListTerminated returns the owner's VMs that List no longer has, for as long as the cloud remembers why they ended.
	ListTerminated(ctx context.Context, owner Owner) ([]VM, error)
	// Terminate starts to end VMs and delete their disks. It takes any number, and one that is already gone is no error.
	// One that cannot be ended spares none of the others.
	Terminate(ctx context.Context, ids []string) error
}

// PriceList is a Cloud that has prices.
type PriceList interface {
	// Prices returns the hourly prices of an instance type that it found. With them it may return the error that kept it from finding others.
	Prices(ctx context.Context, instanceType string) (map[fleet.Market]float64, error)
}

// MaxBatch is the most VMs in one launch.
const MaxBatch = 100

// TerminationPatience is how long a VM may stay listed, after Terminate has succeeded, before it is worth another call.
const TerminationPatience = 30 * time.Second

// Traits are the ways in which a cloud differs that its callers must allow for.
type Traits struct {
	// Remote says that calls cost time and quota, and that VMs fetch this program from the store.
	Remote bool
	// ListingDelay is how long List may miss a VM that was just launched.
	ListingDelay time.Duration
}

// Owner is the cluster that a VM belongs to.
type Owner struct {
	StoreID string           `json:"store_id"`
	Cluster fleet.ClusterRef `json:"cluster"`
}

// WholeStore reports whether the owner names no cluster.
func (o Owner) WholeStore() bool { return o.Cluster == fleet.ClusterRef{} }

// Covers reports whether listing this owner shows the VMs of another.
func (o Owner) Covers(other Owner) bool {
	return o == other || o.WholeStore() && o.StoreID == other.StoreID
}

// Tags are on a VM from birth. Each value is at most 63 lowercase letters, digits, "-" and "_".
type Tags struct {
	Owner
	Group      string `json:"group"`
	Epoch      int    `json:"epoch"`
	LaunchHash string `json:"launch_hash"`
	// LaunchToken makes the launch idempotent.
	LaunchToken string `json:"launch_token"`
}

// IsHead reports whether the VM is, or was, a head.
func (t Tags) IsHead() bool { return t.Group == fleet.HeadGroup }

// Boot is what a VM is told at birth. It is short and holds no secret; the VM reads its template from the store.
type Boot struct {
	Tags      Tags            `json:"tags"`
	Placement fleet.Placement `json:"placement"`
	// HeadAddress is the HOST:PORT that a worker joins.
	HeadAddress string `json:"head_address,omitzero"`
}

// LaunchRequest asks for identical VMs.
type LaunchRequest struct {
	fleet.Order
	Tags        Tags
	HeadAddress string
	Count       int
}

// Boot returns what the request's VMs are told.
func (r LaunchRequest) Boot() Boot {
	return Boot{Tags: r.Tags, Placement: r.Placement, HeadAddress: r.HeadAddress}
}

// RequestFor returns the request that a recorded launch stands for. The lease is that of the head which the VMs belong to.
func RequestFor(owner Owner, lease fleet.Lease, launch fleet.Launch) LaunchRequest {
	if launch.Lease != nil {
		lease = *launch.Lease
	}
	tags := Tags{Owner: owner, Epoch: lease.Epoch, Group: launch.Group, LaunchHash: launch.Template.Hash(), LaunchToken: launch.Token}
	return LaunchRequest{Order: launch.Order, Tags: tags, HeadAddress: lease.HeadAddress, Count: launch.Count}
}

// VM is a machine that the cloud lists.
type VM struct {
	// ID is all that Terminate needs. It may hold letters, digits, "-", "_" and ".".
	ID string
	Tags
	// IP is the private address, and may be empty at first.
	IP string
	// Zone is a name. Market is OnDemand or Spot.
	Zone       string
	Market     fleet.Market
	LaunchedAt time.Time
	// Pending says that the cloud has accepted the VM and not yet started it, so it may still refuse it.
	Pending bool
	// Stopped VMs run nothing, but remain until they are terminated.
	Stopped bool
	// Ending is set, with Stopped, when the cloud is surely removing the VM already.
	Ending bool
	// StopReason is zero unless the VM is Stopped and the cloud says why.
	StopReason StopReason
}

// IDs returns the IDs of the VMs.
func IDs(vms []VM) []string {
	ids := make([]string, len(vms))
	for i, vm := range vms {
		ids[i] = vm.ID
	}
	return ids
}
