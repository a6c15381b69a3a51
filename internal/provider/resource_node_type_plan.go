package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

// ModifyPlan looks the machine up, so that the plan shows what its nodes will have and fails if the cloud cannot run it.
func (r *nodeTypeResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	r.member.ModifyPlan(ctx, req, resp)
	var planned, prior nodeTypeModel
	if req.Plan.Raw.IsNull() || hasErrorAfter(&resp.Diagnostics, getKnown(ctx, req.Plan, &planned)) {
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
		err := r.conn.DescribeNodeType(ctx, &spec, fleet.ClusterSpec{Settings: inherited.image()}, fleet.NodeTypeSpec{})
		if postponed(&resp.Diagnostics, err) {
			break
		}
		if failed(&resp.Diagnostics, "Invalid node type", err) {
			return
		}
		if spec.InstanceTypeInfo.NoGPUDriver && inherited.imageKnown && spec.Machine.Over(inherited.image()).UsesDefaultImage() {
			resp.Diagnostics.AddAttributeWarning(path.Root("instance_type"), "The default image has no driver for these GPUs",
				"Nodes of "+spec.Machine.InstanceType+" boot plain Ubuntu. Set image to one that has the driver, or install it with host_commands.")
		}
		planned.load(spec)
	}
	filesChange := r.planFiles(ctx, req, resp, prior, planned)
	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("effective_resources"), planned.EffectiveResources)...)
	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("effective_labels"), planned.EffectiveLabels)...)

	if sameResource && (filesChange || !known(req.Plan, machine...) || !prior.machine().Equivalent(planned.machine())) {
		r.conn.warnOfRolls(ctx, &resp.Diagnostics, prior.Cluster, prior.storeModel, func(nodeType fleet.NodeTypeSpec) bool {
			return nodeType.Name == prior.Name.ValueString()
		})
	}
}

// checkInheritedImage fails if an edit of the cluster gives an unchanged node type an image that it cannot boot.
func (r *nodeTypeResource) checkInheritedImage(ctx context.Context, planned nodeTypeModel) error {
	inherited, _ := r.plannedClusters.lookUp(planned.Cluster)
	machine := planned.machine()
	machine.Settings = machine.Over(inherited.image())
	if r.conn == nil || !inherited.imageChanges || !inherited.imageKnown || machine.UsesDefaultImage() {
		return nil
	}
	_, err := r.conn.Cloud.Describe(ctx, machine)
	return err
}

// planFiles plans the node type's files, and reports whether they may have changed.
func (r *nodeTypeResource) planFiles(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse, prior, planned nodeTypeModel) bool {
	files, filesKnown := lifecycle.Upload{Own: planned.settings()}, known(req.Plan, fleet.SettingNames(fleet.AffectsUpload)...)
	if repacks := files.HasOwnFilter(); filesKnown && (repacks || len(files.Own.Files) > 0) {
		cluster := r.inheritedSettings(ctx, planned.Cluster, prior.storeModel)
		files.Inherited, filesKnown = cluster.settings, cluster.filterKnown && (!repacks || cluster.filesKnown)
		// Which files a new cluster has is only inferred, and a planned null digest could not be taken back.
		if !given(planned.Cluster) && len(files.Own.Files) == 0 {
			filesKnown = false
		}
	}
	return r.conn.planFilesDigest(ctx, resp, prior.FilesDigest, filesKnown, files)
}

// inheritedSettings falls back to the store for a cluster that this run does not plan.
func (r *nodeTypeResource) inheritedSettings(ctx context.Context, id types.String, in storeModel) inheritedSettings {
	if planned, found := r.plannedClusters.lookUp(id); found || !given(id) {
		return planned
	}
	var spec fleet.ClusterSpec
	cluster, err := r.conn.cluster(ctx, id, in)
	if err == nil {
		spec, err = cluster.RequireSpec(ctx)
	}
	// The apply reads the cluster again, and reports what is wrong with it.
	return inheritedSettings{settings: spec.Settings, filterKnown: err == nil, filesKnown: err == nil, imageKnown: err == nil}
}
