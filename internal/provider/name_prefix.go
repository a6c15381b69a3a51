package provider

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

var namePrefixPath = path.Root("name_prefix")

func clusterNameAttributes() attributes {
	return attributes{
		"name": schema.StringAttribute{
			MarkdownDescription: "The cluster's name in its store, which the commands and `terraform import` take: " +
				"up to 63 lowercase letters, digits, `-` and `_`. Changing the name replaces the cluster. Set exactly one of `name` and `name_prefix`.",
			Optional: true, Computed: true, Validators: validName, PlanModifiers: slices.Concat(keepsState, replaces),
		},
		"name_prefix": schema.StringAttribute{
			MarkdownDescription: "Names the cluster with this prefix and 8 random hexadecimal digits, so that with `create_before_destroy` a new cluster can run beside the old one. " +
				"With a prefix, a new `ray_version` replaces the cluster. Changing the prefix replaces the cluster, unless its name already begins with the new prefix. " +
				"Give each cluster in a store its own prefix.",
			Optional:   true,
			Validators: append(checkString("name prefix", fleet.CheckNamePrefix), stringvalidator.ExactlyOneOf(path.MatchRoot("name"))),
		},
	}
}

// replacedForPrefix returns the attribute whose edit replaces an existing cluster that is to have a name_prefix.
func (c *connection) replacedForPrefix(ctx context.Context, req resource.ModifyPlanRequest, prior, planned clusterModel, diags *diag.Diagnostics) path.Paths {
	switch {
	case !known(req.Plan, "name_prefix") || !strings.HasPrefix(prior.Name.ValueString(), planned.NamePrefix.ValueString()):
		return path.Paths{namePrefixPath}
	case planned.NamePrefix.IsNull() || unchanged(req.State, req.Plan, "ray_version") || known(req.Plan, "ray_version") && planned.RayVersion.IsNull():
		return nil
	case known(req.Plan, "ray_version") && c != nil:
		if running, found := c.runningRay(ctx, prior, diags); !found || running.version == planned.RayVersion.ValueString() {
			return nil
		}
	}
	return path.Paths{rayVersionPath}
}

// warnOfSamePrefix names the other clusters that have a cluster's prefix. Terraform can be killed after a create has finished and before it has saved
// the state. A fixed name would then fail the next create, but a generated one cannot.
func (c *connection) warnOfSamePrefix(ctx context.Context, own fleet.ClusterSpec, diags *diag.Diagnostics) {
	if own.NamePrefix == "" {
		return
	}
	specs, err := c.WithPrefix(ctx, own.NamePrefix)
	if err != nil {
		diags.AddWarning("Cannot look for other clusters with the same name_prefix", sentence(err))
	}
	for _, other := range specs {
		if other.Name == own.Name {
			continue
		}
		remedy := "If it is in no Terraform state, an interrupted apply left it. To keep or destroy it, import it:\n\n  terraform import " + clusterType + ".EXAMPLE " + other.Name
		if other.Creating > 0 {
			remedy = "Its create has not finished. If that was interrupted, the next create with this prefix adopts it, and rayfleet gc --delete removes it."
		}
		diags.AddWarning("Cluster "+other.Name+" has the same name_prefix", fmt.Sprintf(
			"The store has the cluster %s beside %s, and both have the prefix %q. That is expected until a replacement has finished. %s", other.Name, own.Name, own.NamePrefix, remedy))
	}
}
