package provider

import (
	"context"
	"reflect"

	"github.com/hashicorp/terraform-plugin-framework-validators/float64validator"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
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
	r.typeName, r.document = "rayfleet_node_type", store.Cluster.NodeType
	r.newModel = func() specModel[fleet.NodeTypeSpec] { return &nodeTypeModel{} }
	return r
}

func (r *nodeTypeResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "A kind of worker, which worker groups launch. It inherits the settings of its cluster. " +
			"An edit to what a VM is replaces its groups' nodes, a few at a time. Deleting it keeps its groups' nodes, and they launch no more.",
		Attributes: fleet.Merge(
			memberAttributes("node type", validName, "30 minutes"),
			machineAttributes("CPUs and GPUs default to the instance type's, and on the local cloud to one CPU. Unless `memory` is given, Ray measures it."),
			attributes{
				"hourly_price": schema.Float64Attribute{
					MarkdownDescription: "What one node costs an hour. The autoscaler launches the cheapest mix, and counts it against `max_hourly_cost`. " +
						"On AWS it defaults to the price in US dollars when the node type is applied.",
					Optional: true, Validators: []validator.Float64{float64validator.AtLeast(0)},
				},
				"files_digest": filesDigestAttribute("`files`"),
				"effective_resources": schema.MapAttribute{
					MarkdownDescription: "The resources that a node is started with, defaults included.",
					ElementType:         types.Float64Type, Computed: true,
				},
				"effective_labels": schema.MapAttribute{
					MarkdownDescription: "The labels that a node is started with, defaults included. It also gets those of its group, zone, market and machine.",
					ElementType:         types.StringType, Computed: true,
				},
			}),
	}
}

// ModifyPlan looks the machine up, so that the plan shows what its nodes will have and fails if the cloud cannot run it.
func (r *nodeTypeResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	r.member.ModifyPlan(ctx, req, resp)
	var planned, prior nodeTypeModel
	if req.Plan.Raw.IsNull() || refused(&resp.Diagnostics, getKnown(ctx, req.Plan, &planned)) {
		return
	}
	machine := namesOf(machineAttributes(""))
	sameResource := unchanged(req.State, req.Plan, "cluster", "name")
	if sameResource {
		resp.Diagnostics.Append(req.State.Get(ctx, &prior)...)
	}
	sameMachine := sameResource && unchanged(req.State, req.Plan, machine...)
	planned.EffectiveResources, planned.EffectiveLabels = types.MapUnknown(types.Float64Type), types.MapUnknown(types.StringType)
	switch {
	case sameMachine:
		planned.EffectiveResources, planned.EffectiveLabels = prior.EffectiveResources, prior.EffectiveLabels
		if failed(&resp.Diagnostics, "Invalid node type", r.checkInheritedImage(ctx, planned)) {
			return
		}
	case r.conn != nil && known(req.Plan, append(machine, "name")...):
		spec := fleet.NodeTypeSpec{Identity: fleet.Identity{Name: planned.Name.ValueString()}, Machine: planned.machine()}
		inherited := r.inheritedSettings(ctx, planned.Cluster, prior.storeModel)
		err := r.conn.describeNodeType(ctx, &spec, fleet.ClusterSpec{Settings: inherited.boot()}, fleet.NodeTypeSpec{})
		if postponed(&resp.Diagnostics, err) {
			break
		}
		if failed(&resp.Diagnostics, "Invalid node type", err) {
			return
		}
		if spec.InstanceTypeInfo.NoGPUDriver && inherited.bootKnown && spec.Machine.Over(inherited.boot()).UsesDefaultImage() {
			resp.Diagnostics.AddAttributeWarning(path.Root("instance_type"), "The default image has no driver for these GPUs",
				"Nodes of "+spec.Machine.InstanceType+" boot plain Ubuntu. Set image to one that has the driver, or install it with host_commands.")
		}
		planned.load(spec)
	}
	filesChange := r.planFiles(ctx, req, resp, prior, planned)
	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("effective_resources"), planned.EffectiveResources)...)
	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("effective_labels"), planned.EffectiveLabels)...)

	if sameResource && (filesChange || !known(req.Plan, machine...) || machineChanges(prior.machine(), planned.machine())) {
		r.conn.warnOfRolls(ctx, &resp.Diagnostics, prior.Cluster, prior.storeModel, func(nodeType fleet.NodeTypeSpec) bool {
			return nodeType.Name == prior.Name.ValueString()
		})
	}
}

// checkInheritedImage fails if an edit of the cluster gives an unchanged node type an image that it cannot boot.
func (r *nodeTypeResource) checkInheritedImage(ctx context.Context, planned nodeTypeModel) error {
	inherited, _ := r.plannedClusters.lookUp(planned.Cluster)
	machine := planned.machine()
	machine.Settings = machine.Over(inherited.boot())
	if r.conn == nil || !inherited.bootChanges || !inherited.bootKnown || machine.UsesDefaultImage() {
		return nil
	}
	_, err := r.conn.Cloud.Describe(ctx, machine)
	return err
}

func (c *connection) describeNodeType(ctx context.Context, spec *fleet.NodeTypeSpec, cluster fleet.ClusterSpec, stored fleet.NodeTypeSpec) (err error) {
	earlier := earlierMachine{settings: stored.Machine.Over(cluster.Settings), info: stored.InstanceTypeInfo}
	if spec.InstanceTypeInfo, err = c.describe(ctx, spec.Machine, cluster.Settings, earlier); err != nil {
		return err
	}
	_, err = spec.Template(cluster)
	return at("resources", err)
}

func (m *nodeTypeModel) spec(ctx context.Context, in parent, stored fleet.NodeTypeSpec) (spec fleet.NodeTypeSpec, err error) {
	spec = fleet.NodeTypeSpec{
		Identity: m.identity(in.Cluster), Machine: m.machine(), InstanceTypeInfo: stored.InstanceTypeInfo,
		HourlyPrice: m.HourlyPrice.ValueFloat64Pointer(), Timeouts: m.Timeouts.spec(),
	}
	// An unchanged machine keeps its offer, even if the cloud or this release would now give another.
	if stored.Machine.Archives = nil; stored.Name == "" || !reflect.DeepEqual(stored.Machine, spec.Machine) {
		if err := in.conn.describeNodeType(ctx, &spec, in.spec, stored); err != nil {
			return spec, err
		}
	}
	template, err := spec.Template(in.spec)
	if err == nil {
		_, err = template.Placements(in.spec.Zones, spec.InstanceTypeInfo)
	}
	if err != nil {
		return spec, err
	}
	if err := uploadFiles(ctx, in.Cluster, &spec.Machine.Settings, in.spec.Settings); err != nil {
		return spec, at("files", err)
	}
	spec.Agent, err = in.conn.uploadAgent(ctx, in.Cluster, spec.InstanceTypeInfo)
	return spec, err
}

func (m *nodeTypeModel) load(spec fleet.NodeTypeSpec) {
	m.machineModel, m.HourlyPrice, m.Timeouts = machineOf(spec.Machine), types.Float64PointerValue(spec.HourlyPrice), timeoutsOf(spec.Timeouts)
	// The cluster's settings are left out, or an edit of the cluster would show as drift here. The spec resolved when it was written.
	template, _ := spec.Template(fleet.ClusterSpec{})
	m.FilesDigest, m.EffectiveLabels = filesDigest(spec.Machine.Settings), textMap(template.Shape.Labels)
	m.EffectiveResources = types.MapValueMust(types.Float64Type,
		mapValues(fleet.Merge(template.Shape.Resources), func(amount scheduling.Quantity) attr.Value { return types.Float64Value(amount.Float()) }))
}
