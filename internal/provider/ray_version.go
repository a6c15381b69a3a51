package provider

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
)

var rayVersionPath = path.Root("ray_version")

// changesRay reports whether a plan sets ray_version to another version than the cluster runs.
func (c *connection) changesRay(ctx context.Context, req resource.ModifyPlanRequest, prior, planned clusterModel, diags *diag.Diagnostics) bool {
	switch {
	case !unchanged(req.State, req.Plan, "name") || unchanged(req.State, req.Plan, "ray_version"):
		return false
	case !known(req.Plan, "ray_version"):
		return true
	case planned.RayVersion.IsNull():
		return false
	case !prior.RayVersion.IsNull() || c == nil:
		return true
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
		return true
	}
	changes := running != planned.RayVersion.ValueString()
	if !reported && running != "" {
		diags.AddAttributeWarning(rayVersionPath, "The cluster has not reported its version of Ray", fmt.Sprintf(
			"The head has not started Ray yet, or Rayfleet 0.1.0 launched it. This plan assumes that it runs Ray %s, which Rayfleet installs if the image has no Ray. "+
				"If your image has its own Ray, check `ray --version` on the head before you apply.", running))
	} else if changes && reported {
		diags.AddAttributeWarning(rayVersionPath, "Changing the version of Ray replaces the cluster",
			fmt.Sprintf("The cluster runs Ray %s. Setting ray_version to that version would restart nothing.", running))
	}
	return changes
}
