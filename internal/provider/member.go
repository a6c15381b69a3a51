package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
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
	Timeouts   *timeoutsModel `tfsdk:"timeouts"`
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

func memberAttributes(noun string, validName []validator.String, deleteDefault string) attributes {
	return fleet.Merge(commonAttributes("`CLUSTER/NAME`, which is also the ID to import.", deleteDefault), attributes{
		"cluster": schema.StringAttribute{
			MarkdownDescription: "The `id` of the `rayfleet_cluster`.",
			Required:            true, Validators: validClusterID, PlanModifiers: replaces,
		},
		"name": schema.StringAttribute{
			MarkdownDescription: "The " + noun + "'s name within the cluster: up to 63 lowercase letters, digits, `-` and `_`. A new name replaces it.",
			Required:            true, Validators: validName, PlanModifiers: replaces,
		},
	})
}

// specModel is the Terraform side of a spec.
type specModel[S any] interface {
	common() *memberModel
	clusterID() types.String
	// spec returns the document for the model. Stored is the one that it replaces, which may be zero.
	spec(ctx context.Context, in parent, stored S) (S, error)
	load(S)
}

// parent is the cluster that a spec is written into.
type parent struct {
	lifecycle.Cluster
	conn *connection
	spec fleet.ClusterSpec
}

// member is a resource that is one spec in a cluster.
type member[S any, P store.Spec[S]] struct {
	connected
	typeName string
	document func(store.Cluster, string) store.Document[S]
	newModel func() specModel[S]
}

func (r *member[S, P]) noun() string { return nounOf(r.typeName) }

func (r *member[S, P]) objectName(cluster lifecycle.Cluster, m specModel[S]) objectName {
	return objectName{r.typeName, cluster.Docs.Name + "/" + m.common().Name.ValueString()}
}

// ModifyPlan must also be called by a resource that has its own.
func (r *member[S, P]) ModifyPlan(_ context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	r.conn.checkAgainstOtherPlans(r.typeName, req, resp)
}

func (r *member[S, P]) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = r.typeName
}

// open returns the model's cluster and its place there.
func (r *member[S, P]) open(ctx context.Context, m specModel[S]) (lifecycle.Cluster, store.Document[S], error) {
	cluster, err := r.conn.cluster(ctx, m.clusterID(), m.common().storeModel)
	return cluster, r.document(cluster.Docs, m.common().Name.ValueString()), err
}

// vacantIn reports of a stored spec whether it is no resource of the cluster: missing, a tombstone, or left by another.
func vacantIn(cluster lifecycle.Cluster) func(fleet.Identity) bool {
	return func(stored fleet.Identity) bool {
		return stored.ClusterID != cluster.Owner.Cluster.ID || stored.Deleting
	}
}

func requireCluster(ctx context.Context, cluster lifecycle.Cluster) (fleet.ClusterSpec, error) {
	spec, _, err := cluster.Docs.Spec().ReadOrZero(ctx)
	if (err == nil || errors.Is(err, store.ErrNoStore)) && vacantIn(cluster)(spec.Identity) {
		return spec, attributeError{"cluster", fmt.Errorf("the store %s has no cluster with the id %s; refer to the id of a "+
			"rayfleet_cluster that uses the same provider configuration", cluster.Docs.Store.Location(), cluster.Owner.Cluster)}
	}
	return spec, err
}

// write stores the model's spec, through admit. A create first claims the name, and an update requires the object that its state made.
func (r *member[S, P]) write(ctx context.Context, model specModel[S], creating bool, admit admission[S]) (lifecycle.Cluster, S, error) {
	var spec S
	cluster, document, err := r.open(ctx, model)
	in := parent{Cluster: cluster, conn: r.conn}
	if err == nil {
		in.spec, err = requireCluster(ctx, cluster)
	}
	if err != nil {
		return cluster, spec, err
	}
	common := model.common()
	common.locate(cluster)
	description := fmt.Sprintf("%s named %s of cluster %s", r.noun(), common.Name.ValueString(), cluster.Docs.Name)
	writeOver := func(stored S, version store.Version) (err error) {
		if spec, err = model.spec(ctx, in, stored); err != nil {
			return err
		}
		return admit(ctx, cluster, &spec, func() error {
			_, err := document.Write(ctx, spec, version)
			return err
		})
	}

	if !creating {
		stored, version, err := document.ReadOrZero(ctx)
		if found := *P(&stored).Identify(); err == nil && (found.Deleting || !found.SameCreation(common.identity(cluster))) {
			err = deletedMeanwhile("the "+description, found)
		}
		if err == nil {
			err = writeOver(stored, version)
		}
		return cluster, spec, err
	}

	// An adopted spec gets a new ID too, because the interrupted create may have left it in a state that will delete it.
	common.CreationID = types.StringValue(fleet.NewID())
	name := r.objectName(cluster, model)
	err = r.conn.names.create(ctx, name, func() error {
		adopted, version, err := claim[S, P](ctx, document, vacantIn(cluster))
		if err == nil {
			err = writeOver(*cmp.Or(adopted, new(S)), version)
		}
		if errors.Is(err, errNameTaken) || errors.Is(err, store.ErrConflict) {
			return nameTaken(name, "a "+description)
		}
		return err
	})
	return cluster, spec, err
}

// admission checks a spec against the rest of its cluster, and calls write if it may be stored.
type admission[S any] func(ctx context.Context, cluster lifecycle.Cluster, spec *S, write func() error) error

func admitAny[S any](_ context.Context, _ lifecycle.Cluster, _ *S, write func() error) error {
	return write()
}

func (r *member[S, P]) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	r.apply(ctx, req.Plan, &resp.State, &resp.Diagnostics, true)
}

func (r *member[S, P]) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	r.apply(ctx, req.Plan, &resp.State, &resp.Diagnostics, false)
}

func (r *member[S, P]) apply(ctx context.Context, plan tfsdk.Plan, state *tfsdk.State, diags *diag.Diagnostics, creating bool) {
	model := r.newModel()
	if refused(diags, plan.Get(ctx, model)) {
		return
	}
	verb, timeout := "update", model.common().Timeouts.orDefaults().Update
	if creating {
		verb, timeout = "create", model.common().Timeouts.orDefaults().Create
	}
	ctx, cancel := within(ctx, timeout, defaultTimeout)
	defer cancel()
	if _, spec, err := r.write(ctx, model, creating, admitAny); !failed(diags, "Cannot "+verb+" the "+r.noun(), err) {
		model.load(spec)
		diags.Append(state.Set(ctx, model)...)
	}
}

func (r *member[S, P]) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	model := r.newModel()
	if r.conn == nil || refused(&resp.Diagnostics, req.State.Get(ctx, model)) {
		return
	}
	var spec S
	cluster, document, err := r.open(ctx, model)
	if err == nil {
		spec, _, err = document.ReadOrZero(ctx)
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
	model := r.newModel()
	if refused(&resp.Diagnostics, req.State.Get(ctx, model)) {
		return
	}
	ctx, cancel := within(ctx, model.common().Timeouts.orDefaults().Delete, defaultTimeout)
	defer cancel()
	err := r.deleteOwn(ctx, model, func(cluster lifecycle.Cluster, _ S) error {
		return r.document(cluster.Docs, model.common().Name.ValueString()).Delete(ctx)
	})
	failed(&resp.Diagnostics, "Cannot delete the "+r.noun(), err)
}

// deleteOwn calls remove with the spec that the model's state made, unless that is gone.
func (r *member[S, P]) deleteOwn(ctx context.Context, m specModel[S], remove func(lifecycle.Cluster, S) error) error {
	cluster, document, err := r.open(ctx, m)
	if err != nil {
		return err
	}
	return r.conn.names.delete(ctx, r.objectName(cluster, m), func() error {
		spec, _, err := document.ReadOrZero(ctx)
		if err != nil || !P(&spec).Identify().SameCreation(m.common().identity(cluster)) {
			return err
		}
		return cluster.Deleting(ctx, func() error { return remove(cluster, spec) })
	})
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
		spec, _, err = r.document(cluster.Docs, name).ReadOrZero(ctx)
	}
	if failed(&resp.Diagnostics, summary, err) {
		return
	}
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("creation_id"), stringOrNull(P(&spec).Identify().CreationID))...)
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("cluster"), cluster.Owner.Cluster.String())...)
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("name"), name)...)
}
