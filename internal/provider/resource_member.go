package provider

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// memberModel is what the resources that belong to a cluster have in common.
type memberModel struct {
	storeModel
	ID         types.String   `tfsdk:"id"`
	CreationID types.String   `tfsdk:"creation_id"`
	Cluster    types.String   `tfsdk:"cluster"`
	Name       types.String   `tfsdk:"name"`
	Timeouts   timeouts.Value `tfsdk:"timeouts"`
}

func (m *memberModel) common() *memberModel { return m }

func (m *memberModel) clusterID() types.String { return m.Cluster }

// locate fills in the computed attributes that say where the resource is.
func (m *memberModel) locate(cluster lifecycle.Cluster) {
	m.storeModel, m.ID = storeOf(cluster), types.StringValue(cluster.Docs.Name+"/"+m.Name.ValueString())
}

func (m *memberModel) identity(cluster lifecycle.Cluster) fleet.Identity {
	return fleet.Identity{ClusterID: cluster.Owner.Cluster.ID, Name: m.Name.ValueString(), CreationID: m.CreationID.ValueString()}
}

func memberAttributes(ctx context.Context, noun string, validName []validator.String, deleteDefault string) attributes {
	return fleet.Merge(commonAttributes(ctx, "`CLUSTER/NAME`, which is also the ID to import.", deleteDefault), attributes{
		"cluster": schema.StringAttribute{
			MarkdownDescription: "The `id` of the `rayfleet_cluster`.",
			Required:            true, Validators: validClusterID, PlanModifiers: replaces,
		},
		"name": schema.StringAttribute{
			MarkdownDescription: "The " + noun + "'s name within the cluster: up to 63 lowercase letters, digits, `-` and `_`. Changing the name replaces the resource.",
			Required:            true, Validators: validName, PlanModifiers: replaces,
		},
	})
}

// specModel is the Terraform model of a spec.
type specModel[S any] interface {
	common() *memberModel
	clusterID() types.String
	// declared returns the part of the spec that the user writes, without its Identity.
	declared() S
	load(S)
}

// member is a resource that belongs to a cluster. Each kind embeds it, and overrides the methods in which it differs.
type member[S any, P store.Spec[S]] struct {
	connected
	typeName string
	kind     lifecycle.MemberKind[S, P]
	newModel func() specModel[S]
}

func (r *member[S, P]) noun() string { return nounOf(r.typeName) }

// ModifyPlan must also be called by a resource that has its own.
func (r *member[S, P]) ModifyPlan(_ context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	r.conn.checkAgainstOtherPlans(r.typeName, req, resp)
}

func (r *member[S, P]) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = r.typeName
}

func (r *member[S, P]) clusterOf(ctx context.Context, model specModel[S]) (lifecycle.Cluster, error) {
	return r.conn.cluster(ctx, model.clusterID(), model.common().storeModel)
}

// writeSpec is the Create or Update method of a lifecycle.MemberKind.
type writeSpec[S any] func(ctx context.Context, applier *lifecycle.Applier, cluster lifecycle.Cluster, declared S) (S, error)

// write stores the model's spec, and loads the stored spec back into the model.
func (r *member[S, P]) write(ctx context.Context, model specModel[S], write writeSpec[S]) (cluster lifecycle.Cluster, spec S, err error) {
	if cluster, err = r.clusterOf(ctx, model); err != nil {
		return cluster, spec, err
	}
	r.conn.planned.applying.Store(true)
	common, declared := model.common(), model.declared()
	common.locate(cluster)
	*P(&declared).Identify() = common.identity(cluster)
	if spec, err = write(ctx, r.conn.Applier, cluster, declared); err != nil {
		description := fmt.Sprintf("a %s named %s of cluster %s", r.noun(), common.Name.ValueString(), cluster.Docs.Name)
		return cluster, spec, explainNameTaken(err, objectName{r.typeName, common.ID.ValueString()}, description)
	}
	common.CreationID = stringOrNull(P(&spec).Identify().CreationID)
	model.load(spec)
	return cluster, spec, nil
}

func (r *member[S, P]) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	model := r.newModel()
	if hasErrorAfter(&resp.Diagnostics, req.Plan.Get(ctx, model)) {
		return
	}
	ctx, cancel := withTimeout(ctx, model.common().Timeouts.Create, defaultTimeout, &resp.Diagnostics)
	defer cancel()
	if _, _, err := r.write(ctx, model, r.kind.Create); !failed(&resp.Diagnostics, "Cannot create the "+r.noun(), err) {
		resp.Diagnostics.Append(resp.State.Set(ctx, model)...)
	}
}

func (r *member[S, P]) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	model := r.newModel()
	if hasErrorAfter(&resp.Diagnostics, req.Plan.Get(ctx, model)) {
		return
	}
	ctx, cancel := withTimeout(ctx, model.common().Timeouts.Update, defaultTimeout, &resp.Diagnostics)
	defer cancel()
	if _, _, err := r.write(ctx, model, r.kind.Update); !failed(&resp.Diagnostics, "Cannot update the "+r.noun(), err) {
		resp.Diagnostics.Append(resp.State.Set(ctx, model)...)
	}
}

func (r *member[S, P]) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	model := r.newModel()
	if r.conn == nil || hasErrorAfter(&resp.Diagnostics, req.State.Get(ctx, model)) {
		return
	}
	var spec S
	cluster, err := r.clusterOf(ctx, model)
	if err == nil {
		spec, err = r.kind.Read(ctx, cluster, model.common().Name.ValueString())
	}
	switch found := P(&spec).Identify(); {
	case failed(&resp.Diagnostics, "Cannot read the "+r.noun(), err):
	case found.Deleting || !found.SameCreation(model.common().identity(cluster)):
		resp.State.RemoveResource(ctx)
	default:
		model.common().locate(cluster)
		model.load(spec)
		resp.Diagnostics.Append(resp.State.Set(ctx, model)...)
	}
}

func (r *member[S, P]) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	if model := r.newModel(); !hasErrorAfter(&resp.Diagnostics, req.State.Get(ctx, model)) {
		r.delete(ctx, model, defaultTimeout, &resp.Diagnostics)
	}
}

func (r *member[S, P]) delete(ctx context.Context, model specModel[S], fallbackTimeout time.Duration, diags *diag.Diagnostics) {
	ctx, cancel := withTimeout(ctx, model.common().Timeouts.Delete, fallbackTimeout, diags)
	defer cancel()
	cluster, err := r.clusterOf(ctx, model)
	if err == nil {
		err = r.kind.Delete(ctx, r.conn.Applier, cluster, model.common().identity(cluster))
	}
	if errors.Is(err, lifecycle.ErrJobNotStopped) {
		diags.AddWarning("The deleted job may still run", sentence(err))
		return
	}
	failed(diags, "Cannot delete the "+r.noun(), err)
}

func (r *member[S, P]) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	summary := "Cannot import the " + r.noun()
	clusterName, name, _ := strings.Cut(req.ID, "/")
	if fleet.CheckName(clusterName) != nil || fleet.CheckName(name) != nil {
		resp.Diagnostics.AddError(summary, fmt.Sprintf("%q is not an import ID. Write CLUSTER/NAME, such as demo/gpu.", req.ID))
		return
	}
	var spec S
	cluster, _, err := r.conn.find(ctx, clusterName)
	if err == nil {
		spec, err = r.kind.Read(ctx, cluster, name)
	}
	if failed(&resp.Diagnostics, summary, err) {
		return
	}
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("creation_id"), stringOrNull(P(&spec).Identify().CreationID))...)
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("cluster"), cluster.Owner.Cluster.String())...)
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("name"), name)...)
}
