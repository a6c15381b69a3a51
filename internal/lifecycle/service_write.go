package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// restoreTimeout bounds the write that undoes an edit, and the wait for the earlier configuration, when the apply's own time may have run out.
const restoreTimeout = 5 * time.Minute

// completeService keeps the stored revision unless the service now runs something else.
// The declared WorkingDirDigest is the one that the plan found, or "" if the plan did not read the directory. An unchanged directory is not packed again.
func completeService(ctx context.Context, in parent, spec, stored fleet.ServiceSpec) (fleet.ServiceSpec, error) {
	if err := in.requireUpgrade(ctx, "services"); err != nil {
		return spec, err
	}
	ledger, _, err := in.Docs.Ledger().ReadOrZero(ctx)
	if err != nil {
		return spec, err
	}
	// The same code keeps the same package, so that Serve applies an edit of deployments to the replicas that it has.
	spec.Revision.ID, spec.Revision.Package = stored.Revision.ID, stored.Revision.Package
	if spec.WorkingDir == "" {
		spec.Revision.Package, spec.WorkingDirDigest = "", ""
	} else if spec.WorkingDirDigest == "" || spec.WorkingDirDigest != stored.WorkingDirDigest {
		var packed []byte
		dir := WorkingDir{spec.WorkingDir, spec.Excludes, spec.UseGitignore != nil && *spec.UseGitignore}
		if packed, spec.WorkingDirDigest, err = dir.Filter().Zip(dir.Path); err != nil {
			return spec, AtAttribute("working_dir", err)
		}
		if spec.WorkingDirDigest != stored.WorkingDirDigest {
			if spec.Revision.Package, err = in.Docs.PutServicePackage(ctx, spec.Name, packed); err != nil {
				return spec, err
			}
		}
	}
	record := ledger.Services[spec.Name]
	status, _ := record.StatusOf(stored)
	if spec.Fallback = stored.Fallback; spec.Revision == stored.Revision && status != fleet.ServiceFailed {
		return spec, nil
	}
	if spec.Revision.ID = fleet.NewID(); stored.Revision.ID != "" && record.LastHealthy == stored.Revision.ID {
		spec.Fallback = &stored.Revision
	}
	return spec, nil
}

// StartService finishes the create of a service: it wakes the cluster, and waits until the service is healthy, also behind any load balancer.
func (a *Applier) StartService(ctx context.Context, c Cluster, spec fleet.ServiceSpec) error {
	return withHeartbeat(ctx, c.Docs.Service(spec.Name), spec.Identity, func() error {
		_, err := a.EnsureHead(ctx, c)
		if err == nil {
			err = c.AwaitService(ctx, spec)
		}
		if err == nil {
			err = c.AwaitLoadBalancers(ctx)
		}
		if err != nil && !errors.Is(err, ErrServiceSuspended) {
			return taintError{err}
		}
		return err
	})
}

// RollOutService finishes an update that has replaced the earlier spec. Unless the new revision becomes healthy, it restores that spec,
// so that the next plan shows the edit again. An interrupted update is left to the autoscaler.
func (c Cluster) RollOutService(ctx context.Context, earlier, spec fleet.ServiceSpec) error {
	if spec.Revision.ID == earlier.Revision.ID {
		return nil
	}
	err := c.AwaitService(ctx, spec)
	if err == nil || errors.Is(err, ErrServiceSuspended) {
		c.deleteUnusedPackages(ctx, spec)
		return err
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	if ctx.Err() != nil {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, restoreTimeout)
	defer cancel()
	_, restoreErr := c.Docs.Service(spec.Name).Update(ctx, func(stored *fleet.ServiceSpec) error {
		if stored.Deleting || stored.Revision.ID != spec.Revision.ID {
			return errSuperseded
		}
		*stored = earlier
		return nil
	})
	if restoreErr != nil {
		return fmt.Errorf("%w\n\nThe edit could not be undone: %w", err, restoreErr)
	}
	if restoreErr = c.AwaitService(ctx, earlier); restoreErr != nil {
		return fmt.Errorf("%w\n\nThe edit was undone, but the earlier configuration is not healthy either: %w", err, restoreErr)
	}
	c.deleteUnusedPackages(ctx, earlier)
	return fmt.Errorf("%w\n\nThe edit was undone, and the earlier configuration is healthy", err)
}

// deleteUnusedPackages ignores a failure, because the next update or the service's deletion deletes them too.
func (c Cluster) deleteUnusedPackages(ctx context.Context, spec fleet.ServiceSpec) {
	used := []fleet.Digest{spec.Revision.Package}
	if spec.Fallback != nil {
		used = append(used, spec.Fallback.Package)
	}
	_ = c.Docs.DeleteServicePackages(ctx, spec.Name, used...)
}
