package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// RequestDrain asks the autoscaler to remove one worker. It also deletes the earlier requests whose VMs are gone.
func (c Cluster) RequestDrain(ctx context.Context, vm string) error {
	specs, err := c.Specs(ctx)
	if err != nil {
		return err
	}
	seen, err := c.observe(ctx)
	if err != nil {
		return err
	}
	name, workers := c.Docs.Name, cloud.IDs(seen.workers)
	switch {
	case specs.Cluster == nil || specs.Cluster.Deleting:
		return fmt.Errorf("cluster %s is being destroyed, which terminates all of its nodes", name)
	case !seen.headRuns():
		return fmt.Errorf("cluster %s has no running head, so nothing can drain a node; see rayfleet status %[1]s", name)
	case vm == seen.head.ID:
		return fmt.Errorf("%s is the head of cluster %s, and only workers can be drained; to replace the head, apply with suspend = true and then without it", vm, name)
	case slices.Contains(cloud.IDs(seen.otherHeads), vm):
		return fmt.Errorf("%s is a standby or a former head of cluster %s, and only workers can be drained; if you terminate a standby, the autoscaler replaces it", vm, name)
	case !slices.Contains(workers, vm):
		return fmt.Errorf("cluster %s has no worker %q; rayfleet status %[1]s lists its nodes", name, vm)
	}
	if group := seen.workers[slices.Index(workers, vm)].Group; specs.Groups[group].Name == "" {
		return fmt.Errorf("the spec of group %s is missing or unreadable, so the autoscaler leaves %s running; apply the group again", group, vm)
	}
	request := fleet.DrainRequest{Identity: fleet.Identity{ClusterID: c.Owner.Cluster.ID, Name: vm}}
	if _, err := c.Docs.Drain(vm).Write(ctx, request, store.Overwrite); err != nil {
		return fmt.Errorf("storing the request to drain %s: %w", vm, err)
	}
	// A destroy that began meanwhile may have cleared the store already, and would leave this request behind.
	if spec, _, err := c.Docs.Spec().ReadOrZero(ctx); err == nil && (spec.ClusterID != request.ClusterID || spec.Deleting) {
		return errors.Join(fmt.Errorf("cluster %s is being destroyed, which terminates all of its nodes", name), c.Docs.Drain(vm).Delete(ctx))
	}
	for earlier := range specs.Drains {
		if !slices.Contains(workers, earlier) {
			// A request that stays does no harm, and destroy deletes it.
			_ = c.Docs.Drain(earlier).Delete(ctx)
		}
	}
	return nil
}
