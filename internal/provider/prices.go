package provider

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func (r *nodeTypeResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	r.member.Create(ctx, req, resp)
	r.warnIfUnpriced(ctx, resp.State, &resp.Diagnostics)
}

func (r *nodeTypeResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	r.member.Update(ctx, req, resp)
	r.warnIfUnpriced(ctx, resp.State, &resp.Diagnostics)
}

// warnIfUnpriced ignores a failed read: the node type has been written, and status gives the same warning.
func (r *nodeTypeResource) warnIfUnpriced(ctx context.Context, state tfsdk.State, diags *diag.Diagnostics) {
	var model nodeTypeModel
	if diags.HasError() || state.Get(ctx, &model).HasError() || !model.HourlyPrice.IsNull() {
		return
	}
	cluster, document, err := r.open(ctx, &model)
	if err != nil {
		return
	}
	if spec, _, err := cluster.Docs.Spec().Read(ctx); err == nil && spec.MaxHourlyCost != nil {
		if nodeType, _, err := document.Read(ctx); err == nil {
			warnOfUnpriced(diags, spec, map[string]fleet.NodeTypeSpec{nodeType.Name: nodeType})
		}
	}
}

// warnOfUnpriced names the node types that max_hourly_cost does not limit.
func warnOfUnpriced(diags *diag.Diagnostics, cluster fleet.ClusterSpec, nodeTypes map[string]fleet.NodeTypeSpec) {
	unpriced := slices.DeleteFunc(slices.Sorted(maps.Keys(nodeTypes)), func(name string) bool {
		return nodeTypes[name].Price(nodeTypes[name].Machine.Over(cluster.Settings).Market) != nil
	})
	if cluster.MaxHourlyCost != nil && len(unpriced) > 0 {
		diags.AddWarning("A node type has no price", fmt.Sprintf("The cloud gave no price for %s. Nodes without a price count as free against "+
			"max_hourly_cost. Set hourly_price on the node type. On AWS the autoscaler repeats the lookup, and `rayfleet status %s` warns until it succeeds.",
			strings.Join(unpriced, ", "), cluster.Name))
	}
}
