// Package lifecycle manages clusters from outside them. It creates, adopts, repairs, upgrades and destroys a cluster and its
// resources, and reads its status. It uses only the store and the cloud, and never connects to a VM.
package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const (
	localPoll  = 250 * time.Millisecond
	remotePoll = 2 * time.Second
)

// ErrNoCluster means that the store has no cluster of that name.
var ErrNoCluster = errors.New("there is no cluster")

// Backend is a store together with the cloud that runs its clusters' VMs.
type Backend struct {
	Store store.Store
	Cloud cloud.Cloud
	// Progress may be nil.
	Progress Progress
}

// Cluster is one cluster. A later cluster of the same name is another Cluster.
type Cluster struct {
	Docs  store.Cluster
	Cloud cloud.Cloud
	Owner cloud.Owner

	progress Progress
}

// Cluster returns the cluster of an owner, whether or not it exists.
func (b Backend) Cluster(owner cloud.Owner) Cluster {
	return Cluster{Docs: store.Cluster{Store: b.Store, Name: owner.Cluster.Name}, Cloud: b.Cloud, Owner: owner, progress: b.Progress}
}

// Find returns the cluster that has a name now, and its spec, or fails with ErrNoCluster. It does not use the cloud.
func (b Backend) Find(ctx context.Context, name string) (Cluster, fleet.ClusterSpec, error) {
	if err := fleet.CheckName(name); err != nil {
		return Cluster{}, fleet.ClusterSpec{}, err
	}
	spec, _, err := store.Cluster{Store: b.Store, Name: name}.Spec().Read(ctx)
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrNoStore) {
		err = fmt.Errorf("%w named %s in the store %s", ErrNoCluster, name, b.Store.Location())
	}
	if err != nil {
		return Cluster{}, spec, err
	}
	storeID, err := store.ID(ctx, b.Store)
	return b.Cluster(cloud.Owner{StoreID: storeID, Cluster: spec.Ref()}), spec, err
}

// CheckLocation fails if the cloud client is for another account or region than the cluster's, where it would find none of the VMs.
func (c Cluster) CheckLocation(ctx context.Context, spec fleet.ClusterSpec) error {
	if spec.ClusterID != c.Owner.Cluster.ID || spec.Location == (fleet.Location{}) {
		return nil
	}
	here, err := c.Cloud.Location(ctx)
	if err == nil && here != spec.Location {
		err = fmt.Errorf("cluster %s runs in %s, but the current settings and credentials are for %s; switch to the cluster's account and region", spec.Name, spec.Location, here)
	}
	return err
}

// Specs reads all that Terraform has declared for the cluster.
func (c Cluster) Specs(ctx context.Context) (fleet.Specs, error) {
	return store.NewSpecReader(c.Docs.Store, c.Owner.Cluster).Read(ctx)
}

// VMs lists the cluster's VMs, its head included.
func (c Cluster) VMs(ctx context.Context) ([]cloud.VM, error) {
	vms, err := c.Cloud.List(ctx, c.Owner)
	if err != nil {
		return nil, fmt.Errorf("listing the VMs of %s: %w", c.Docs.Name, err)
	}
	return vms, nil
}

// terminatedVM returns what the cloud remembers of a VM that it does not list, which may be nothing.
func (c Cluster) terminatedVM(ctx context.Context, id string) (cloud.VM, error) {
	vms, err := c.Cloud.ListTerminated(ctx, c.Owner)
	if err != nil {
		return cloud.VM{}, fmt.Errorf("listing the terminated VMs of %s: %w", c.Docs.Name, err)
	}
	return withID(vms, id), nil
}

// withID returns the zero VM if none has the ID.
func withID(vms []cloud.VM, id string) cloud.VM {
	if i := slices.Index(cloud.IDs(vms), id); i >= 0 {
		return vms[i]
	}
	return cloud.VM{}
}

// terminateMatching terminates the chosen VMs until the cloud lists none.
func (c Cluster) terminateMatching(ctx context.Context, chosen func(cloud.VM) bool) error {
	terminatedAt := map[string]time.Time{}
	underWay := func(vm cloud.VM) bool {
		return vm.Ending || time.Since(terminatedAt[vm.ID]) < cloud.TerminationTimeout
	}
	progress := c.startWait(ctx, "the cloud to terminate VMs")
	return c.poll(ctx, func() (bool, error) {
		vms, err := c.VMs(ctx)
		vms = slices.DeleteFunc(vms, not(chosen))
		if err != nil || len(vms) == 0 {
			return true, err
		}
		progress(fmt.Sprintf("%d left", len(vms)))
		if vms = slices.DeleteFunc(vms, underWay); len(vms) == 0 {
			return false, nil
		}
		if err := c.Cloud.Terminate(ctx, cloud.IDs(vms)); err != nil {
			return false, err
		}
		for _, vm := range vms {
			terminatedAt[vm.ID] = time.Now()
		}
		return false, nil
	})
}

// poll calls step until it is done or fails, or the context ends. It retries when the cloud throttles.
func (c Cluster) poll(ctx context.Context, step func() (done bool, err error)) error {
	interval := localPoll
	if c.Cloud.Traits().Remote {
		interval = remotePoll
	}
	for {
		done, err := step()
		if refusal, ok := errors.AsType[*cloud.Refusal](err); ok && refusal.Kind == cloud.Throttled {
			done, err = false, nil
		}
		if done || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(interval):
		}
	}
}

// EditSpec changes the cluster's spec, unless the cluster has been deleted or is being deleted.
func (c Cluster) EditSpec(ctx context.Context, edit func(*fleet.ClusterSpec)) error {
	_, err := c.Docs.Spec().Update(ctx, func(spec *fleet.ClusterSpec) error {
		if spec.ClusterID != c.Owner.Cluster.ID || spec.Deleting {
			return fmt.Errorf("another run has deleted cluster %s; plan again", c.Docs.Name)
		}
		edit(spec)
		return nil
	})
	return err
}
