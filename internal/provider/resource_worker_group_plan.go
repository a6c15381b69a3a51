package provider

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

var replicasPath = path.Root("replicas")

// sizing is the configured attributes that decide a group's size. Each may be null or unknown.
type sizing struct {
	autoscaling           types.Bool
	least, most, replicas types.Number
}

func sizingOf(ctx context.Context, config tfsdk.Config) (sizing, diag.Diagnostics) {
	var s sizing
	diags := slices.Concat(
		config.GetAttribute(ctx, path.Root("autoscaling"), &s.autoscaling),
		config.GetAttribute(ctx, path.Root("min_replicas"), &s.least),
		config.GetAttribute(ctx, path.Root("max_replicas"), &s.most),
		config.GetAttribute(ctx, replicasPath, &s.replicas),
	)
	return s, diags
}

func (s sizing) fixed() bool { return given(s.autoscaling) && !s.autoscaling.ValueBool() }

func (r *workerGroupResource) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	s, diags := sizingOf(ctx, req.Config)
	if hasErrorAfter(&resp.Diagnostics, diags) {
		return
	}
	if given(s.least) && given(s.most) && intOf(s.least) > intOf(s.most) {
		resp.Diagnostics.AddAttributeError(path.Root("min_replicas"), "min_replicas is above max_replicas",
			fmt.Sprintf("min_replicas is %s and max_replicas is %s. Lower min_replicas or raise max_replicas.", s.least, s.most))
	}
	if s.fixed() && s.replicas.IsNull() {
		resp.Diagnostics.AddAttributeError(replicasPath, "A fixed group needs replicas",
			"With autoscaling = false the group has exactly replicas nodes. Set replicas, or switch autoscaling on.")
	}
}

// ModifyPlan keeps Terraform from fighting the autoscaler: while autoscaling is on, replicas is planned as it was.
func (r *workerGroupResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	r.member.ModifyPlan(ctx, req, resp)
	if req.Plan.Raw.IsNull() {
		return
	}
	s, diags := sizingOf(ctx, req.Config)
	if hasErrorAfter(&resp.Diagnostics, diags) {
		return
	}
	planned := s.replicas
	if unchanged(req.State, req.Plan, "cluster", "name") {
		var prior types.Number
		resp.Diagnostics.Append(req.State.GetAttribute(ctx, replicasPath, &prior)...)
		planned = s.replicasAfter(prior, &resp.Diagnostics)
		if !unchanged(req.State, req.Plan, "node_type") {
			warnOfRoll(&resp.Diagnostics, "this group")
		}
	} else if planned.IsNull() {
		resp.Diagnostics.Append(req.Plan.GetAttribute(ctx, path.Root("min_replicas"), &planned)...)
	}
	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, replicasPath, planned)...)
}

// replicasAfter plans replicas for a group that exists.
func (s sizing) replicasAfter(prior types.Number, diags *diag.Diagnostics) types.Number {
	switch {
	case s.replicas.IsNull() || s.replicas.Equal(prior):
		return prior
	case s.fixed(), s.autoscaling.IsUnknown() && s.replicas.IsUnknown():
		return s.replicas
	case s.autoscaling.IsUnknown():
		diags.AddAttributeError(replicasPath, "Cannot plan replicas while autoscaling is unknown",
			fmt.Sprintf("replicas changes from %s to %s only if autoscaling is off, but autoscaling is not known until apply. "+
				"Make autoscaling known at plan time, or change replicas in a separate apply.", prior, s.replicas))
	case !s.replicas.IsUnknown():
		diags.AddAttributeWarning(replicasPath, "replicas has no effect while autoscaling is on",
			fmt.Sprintf("The autoscaler decides this group's size. The attribute replicas gave only its initial size of %s, so the edit to %s changes nothing. "+
				"To keep more nodes running, set min_replicas; for an exact size, set autoscaling = false. "+
				"Removing replicas ends this warning.", prior, s.replicas))
	}
	return prior
}
