package lifecycle

import (
	"context"
	"errors"
	"fmt"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/dirlock"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// Destroy removes every VM and document of the cluster. It can be repeated from any point at which it was killed.
func (c Cluster) Destroy(ctx context.Context) error {
	return c.Deleting(ctx, func() error {
		ownsDocuments, err := c.markDeleting(ctx)
		switch {
		case ownsDocuments && (refusesWrites(err) || errors.Is(err, dirlock.ErrLocked)):
			return c.destroyUnmarked(ctx)
		case err != nil:
			return err
		default:
			return c.removeVMsAndDocuments(ctx, ownsDocuments)
		}
	})
}

// destroyUnmarked destroys a cluster whose store refuses the tombstone. Terminating VMs needs no write, and may itself make room for one.
func (c Cluster) destroyUnmarked(ctx context.Context) error {
	if err := c.terminateAll(ctx, true); err != nil {
		return err
	}
	ownsDocuments, err := c.markDeleting(ctx)
	if refusesWrites(err) && ownsDocuments {
		// No tombstone keeps a job's create from launching a head until the spec is gone, so the VMs are listed once more below.
		ownsDocuments, err = false, c.deleteDocuments(ctx)
	}
	if err != nil {
		return fmt.Errorf("every VM of the cluster was terminated, but its documents remain; destroy again when the store accepts writes: %w", err)
	}
	return c.removeVMsAndDocuments(ctx, ownsDocuments)
}

// terminateAll removes the cluster's VMs. If the documents are its own, that includes the launches in flight that they record.
func (c Cluster) terminateAll(ctx context.Context, ownsDocuments bool) error {
	// A launch that cannot be resolved keeps the documents for another try. Every listed VM is still terminated.
	var unresolved error
	// The head is terminated first, because it launches workers.
	if ownsDocuments {
		c.leaveLoadBalancers(ctx)
		unresolved = ifReadable(ctx, c.Docs.Head(), func(record fleet.HeadRecord) error { return c.cancelHead(ctx, record) })
	}
	if err := c.terminateMatching(ctx, cloud.VM.IsHead); err != nil {
		return fmt.Errorf("terminating the head: %w", err)
	}
	if ownsDocuments {
		unresolved = errors.Join(unresolved,
			ifReadable(ctx, c.Docs.Ledger(), func(ledger fleet.Ledger) error { return c.cancel(ctx, ledger.Lease, ledger.Launches) }))
	}
	if err := c.terminateMatching(ctx, func(cloud.VM) bool { return true }); err != nil {
		return fmt.Errorf("terminating the workers: %w", err)
	}
	if unresolved != nil {
		return fmt.Errorf("every listed VM was terminated, but an unanswered launch may have created more; destroy again: %w", unresolved)
	}
	if !ownsDocuments {
		return nil
	}
	// The autoscaler may have registered a proxy just before it was terminated.
	if _, err := c.deregisterAll(ctx); err != nil {
		return fmt.Errorf("every VM was terminated, but a load balancer may still list their proxies; destroy again once this is corrected, or delete its group: %w", err)
	}
	return nil
}

// removeVMsAndDocuments removes the cluster's VMs, and then the documents if they are its own and marked as deleting.
func (c Cluster) removeVMsAndDocuments(ctx context.Context, ownsDocuments bool) error {
	if err := c.terminateAll(ctx, ownsDocuments); err != nil || !ownsDocuments {
		return err
	}
	// Another destroy may have finished meanwhile, and a new cluster taken the name.
	switch spec, _, err := c.Docs.Spec().ReadOrZero(ctx); {
	case err != nil || spec.ClusterID != c.Owner.Cluster.ID:
		return err
	case !spec.Deleting:
		return errors.New("someone applied the cluster again during this destroy, so it was not deleted and may have running VMs; " +
			"to keep the cluster, apply again; to delete it, destroy again")
	}
	return c.deleteDocuments(ctx)
}

func (c Cluster) deleteDocuments(ctx context.Context) error {
	if err := c.Docs.Clear(ctx); err != nil {
		return err
	}
	return c.Docs.Spec().Delete(ctx)
}

// markDeleting reports false if the name now belongs to a later cluster.
func (c Cluster) markDeleting(ctx context.Context) (bool, error) {
	spec, version, err := c.Docs.Spec().ReadOrZero(ctx)
	if err != nil && !errors.Is(err, store.ErrDamaged) {
		return false, err
	}
	if spec.ClusterID != "" && spec.ClusterID != c.Owner.Cluster.ID {
		return false, nil
	}
	if err := c.CheckLocation(ctx, spec); err != nil {
		return false, err
	}
	return true, c.writeTombstone(ctx, spec, version)
}

func (c Cluster) writeTombstone(ctx context.Context, spec fleet.ClusterSpec, expected store.Version) error {
	spec.Identity = fleet.Identity{ClusterID: c.Owner.Cluster.ID, Name: c.Owner.Cluster.Name, Deleting: true}
	_, err := c.Docs.Spec().Write(ctx, spec, expected)
	return err
}

// ifReadable skips a damaged document, which no later try could read either.
func ifReadable[T any](ctx context.Context, document store.Document[T], use func(T) error) error {
	value, _, err := document.ReadOrZero(ctx)
	switch {
	case errors.Is(err, store.ErrDamaged):
		return nil
	case err != nil:
		return err
	default:
		return use(value)
	}
}

// DeleteCluster destroys the cluster that the create with this ID made, unless another create has adopted it.
func (a *Applier) DeleteCluster(ctx context.Context, c Cluster, creationID string) error {
	return a.names.delete(ctx, resourceName{clusterNoun, c.Docs.Name}, func() error {
		// Destroy handles a spec that cannot be read.
		if spec, _, _ := c.Docs.Spec().ReadOrZero(ctx); c.adoptedByAnother(spec, creationID) {
			return nil
		}
		return c.Destroy(ctx)
	})
}
