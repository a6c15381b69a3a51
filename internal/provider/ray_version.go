package provider

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

var rayVersionPath = path.Root("ray_version")

// warnOfRayChange warns if a plan may set ray_version to another version than the cluster runs, and reports whether Ray is sure to restart.
func (c *connection) warnOfRayChange(ctx context.Context, req resource.ModifyPlanRequest, prior, planned clusterModel, diags *diag.Diagnostics) bool {
	const restart = "launches a new head. All running tasks, actors and jobs end, and every VM is replaced. " +
		"The cluster keeps its ID, groups, events and spend, and finished jobs do not run again."
	switch {
	case unchanged(req.State, req.Plan, "ray_version") || known(req.Plan, "ray_version") && planned.RayVersion.IsNull():
		return false
	case !known(req.Plan, "ray_version") || c == nil:
		diags.AddAttributeWarning(rayVersionPath, "Ray may restart", "If ray_version turns out not to be the version that the cluster runs, apply "+restart)
		return false
	}
	running, found := c.runningRay(ctx, prior, diags)
	if !found || running.version == planned.RayVersion.ValueString() {
		return false
	}
	// The refresh has reported what is wrong with the store or the cloud.
	if head, err := running.cluster.Head(ctx); err == nil && !head.Runs {
		return false
	}
	diags.AddAttributeWarning(rayVersionPath, rayRestarts, fmt.Sprintf("The cluster runs Ray %s. Changing ray_version %s", running.version, restart))
	return true
}

// clusterRay is a cluster and the version of Ray that it runs.
type clusterRay struct {
	cluster lifecycle.Cluster
	version string
}

// runningRay warns if it has to assume the version.
func (c *connection) runningRay(ctx context.Context, prior clusterModel, diags *diag.Diagnostics) (running clusterRay, found bool) {
	var (
		reported bool
		err      error
	)
	if running.cluster, err = c.cluster(ctx, prior.ID, prior.storeModel); err == nil {
		running.version, reported, err = running.cluster.RayVersion(ctx)
	}
	if failed(diags, "Cannot tell which version of Ray the cluster runs", err) {
		return running, false
	}
	if !reported && running.version != "" {
		diags.AddAttributeWarning(rayVersionPath, "The cluster has not reported its version of Ray", fmt.Sprintf(
			"The head has not started Ray yet, or Rayfleet 0.1.0 launched it. This plan assumes that it runs Ray %s, which Rayfleet installs if the image has no Ray. "+
				"If your image has its own Ray, check `ray --version` on the head before you apply.", running.version))
	}
	return running, true
}
