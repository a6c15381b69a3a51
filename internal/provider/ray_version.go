package provider

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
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
	var (
		running  string
		reported bool
	)
	cluster, err := c.cluster(ctx, prior.ID, prior.storeModel)
	if err == nil {
		running, reported, err = cluster.RayVersion(ctx)
	}
	if failed(diags, "Cannot tell which version of Ray the cluster runs", err) {
		return false
	}
	if !reported && running != "" {
		diags.AddAttributeWarning(rayVersionPath, "The cluster has not reported its version of Ray", fmt.Sprintf(
			"The head has not started Ray yet, or Rayfleet 0.1.0 launched it. This plan assumes that it runs Ray %s, which Rayfleet installs if the image has no Ray. "+
				"If your image has its own Ray, check `ray --version` on the head before you apply.", running))
	}
	if running == planned.RayVersion.ValueString() {
		return false
	}
	// The refresh has reported what is wrong with the store or the cloud.
	if head, err := cluster.Head(ctx); err == nil && !head.Runs {
		return false
	}
	diags.AddAttributeWarning(rayVersionPath, rayRestarts, fmt.Sprintf("The cluster runs Ray %s. Changing ray_version %s", running, restart))
	return true
}
