package provider

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/float64validator"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

type nodeTypeResource struct {
	member[fleet.NodeTypeSpec, *fleet.NodeTypeSpec]
	plannedClusters *plannedClusters
}

type nodeTypeModel struct {
	memberModel
	machineModel
	HourlyPrice        types.Float64 `tfsdk:"hourly_price"`
	FilesDigest        types.String  `tfsdk:"files_digest"`
	EffectiveResources types.Map     `tfsdk:"effective_resources"`
	EffectiveLabels    types.Map     `tfsdk:"effective_labels"`
}

func newNodeTypeResource(planned *plannedClusters) resource.Resource {
	r := &nodeTypeResource{plannedClusters: planned}
	r.typeName, r.kind = "rayfleet_node_type", lifecycle.NodeTypes
	r.newModel = func() specModel[fleet.NodeTypeSpec] { return &nodeTypeModel{} }
	return r
}

func (r *nodeTypeResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "A kind of worker, which worker groups launch. It inherits the settings of its cluster. " +
			"An edit that changes the VMs replaces its groups' nodes, a few at a time. If it is deleted, its groups keep their nodes and launch no more.",
		Attributes: fleet.Merge(
			memberAttributes(ctx, "node type", validName, "30 minutes"),
			machineAttributes("CPUs and GPUs default to the instance type's, and on the local cloud to one CPU. Unless `memory` is given, Ray measures it."),
			attributes{
				"hourly_price": schema.Float64Attribute{
					MarkdownDescription: "What one node costs an hour. The autoscaler uses it to choose the cheapest nodes, and to enforce `max_hourly_cost`. " +
						"On AWS it defaults to the price in US dollars at the time of the apply.",
					Optional: true, Validators: []validator.Float64{float64validator.AtLeast(0)},
				},
				"files_digest": filesDigestAttribute("`files`"),
				"effective_resources": schema.MapAttribute{
					MarkdownDescription: "The resources that a node is started with, defaults included.",
					ElementType:         types.Float64Type, Computed: true,
				},
				"effective_labels": schema.MapAttribute{
					MarkdownDescription: "The labels that a node is started with, defaults included. A node also gets labels for its group, zone, market and machine.",
					ElementType:         types.StringType, Computed: true,
				},
			}),
	}
}

func (m *nodeTypeModel) declared() fleet.NodeTypeSpec {
	return fleet.NodeTypeSpec{Machine: m.machine(), HourlyPrice: m.HourlyPrice.ValueFloat64Pointer(), Timeouts: timeoutsSpec(m.Timeouts)}
}

func (m *nodeTypeModel) load(spec fleet.NodeTypeSpec) {
	m.machineModel, m.HourlyPrice, m.Timeouts = machineOf(spec.Machine), types.Float64PointerValue(spec.HourlyPrice), timeoutsOf(spec.Timeouts)
	// The cluster's settings are left out, or an edit of the cluster would show as drift here. The error was checked when the spec was written.
	template, _ := spec.Template(fleet.ClusterSpec{})
	m.FilesDigest, m.EffectiveLabels = filesDigest(spec.Machine.Settings), textMap(template.Shape.Labels)
	m.EffectiveResources = types.MapValueMust(types.Float64Type,
		mapValues(fleet.Merge(template.Shape.Resources), func(amount scheduling.Quantity) attr.Value { return types.Float64Value(amount.Float()) }))
}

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
	cluster, err := r.clusterOf(ctx, &model)
	if err != nil {
		return
	}
	if spec, _, err := cluster.Docs.Spec().Read(ctx); err == nil && spec.MaxHourlyCost != nil {
		if nodeType, _, err := cluster.Docs.NodeType(model.Name.ValueString()).Read(ctx); err == nil {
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
