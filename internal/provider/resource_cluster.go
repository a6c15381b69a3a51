package provider

import (
	"context"
	"errors"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const clusterType = "rayfleet_cluster"

type clusterResource struct {
	connected
	// version is the provider's.
	version         string
	plannedClusters *plannedClusters
}

func (r *clusterResource) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = clusterType
}

func (r *clusterResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	const summary = "Cannot create the cluster"
	var model clusterModel
	if refused(&resp.Diagnostics, req.Plan.Get(ctx, &model)) {
		return
	}
	ctx, cancel := within(ctx, model.Timeouts.orDefaults().Create, defaultTimeout)
	defer cancel()
	if r.conn == nil {
		failed(&resp.Diagnostics, summary, errUnknownProvider)
		return
	}
	var (
		cluster       lifecycle.Cluster
		spec, adopted fleet.ClusterSpec
	)
	model.CreationID = types.StringValue(fleet.NewID())
	err := r.conn.names.create(ctx, objectName{clusterType, model.Name.ValueString()}, func() (err error) {
		cluster, spec, adopted, err = r.claimName(ctx, &model)
		return err
	})
	if failed(&resp.Diagnostics, summary, err) {
		return
	}
	// From here on the state is saved even on failure, so that destroy finds whatever was made.
	model.ID, model.storeModel = types.StringValue(cluster.Owner.Cluster.String()), storeOf(cluster)
	defer func() {
		model.load(spec)
		resp.Diagnostics.Append(resp.State.Set(ctx, &model)...)
	}()
	failed(&resp.Diagnostics, summary, whileCreating(ctx, cluster.Docs.Spec(), spec.Identity, func() error {
		launched, err := r.furnish(ctx, cluster, &spec, adopted)
		if err == nil {
			err = r.upgrade(ctx, cluster, &spec, launched, &resp.Diagnostics)
		}
		if err != nil || !spec.Waiting.ForReady || spec.Suspension.On {
			return err
		}
		return cluster.AwaitHead(ctx)
	}))
}

// claimName writes the spec of a new cluster. If a killed create left one, it takes that cluster over and also returns its old spec.
func (r *clusterResource) claimName(ctx context.Context, model *clusterModel) (cluster lifecycle.Cluster, spec, adopted fleet.ClusterSpec, err error) {
	storeID, err := store.Initialize(ctx, r.conn.Store)
	if err != nil {
		return cluster, spec, adopted, err
	}
	name := model.Name.ValueString()
	cluster = r.conn.Cluster(cloud.Owner{StoreID: storeID, Cluster: fleet.ClusterRef{Name: name, ID: fleet.NewID()}})
	orphan, version, err := claim(ctx, cluster.Docs.Spec(), func(fleet.Identity) bool { return false })
	if err == nil && orphan != nil {
		adopted, cluster.Owner.Cluster = *orphan, orphan.Ref()
		err = cluster.CheckLocation(ctx, adopted)
	}
	spec = model.spec(cluster.Owner.Cluster)
	if spec.Creating = 1; err == nil {
		err = r.conn.complete(ctx, &spec, adopted)
	}
	if orphan == nil {
		spec.AgentVersion = r.version
	}
	if err == nil {
		_, err = cluster.Docs.Spec().Write(ctx, spec, version)
	}
	if errors.Is(err, errNameTaken) || errors.Is(err, store.ErrConflict) {
		err = nameTaken(objectName{clusterType, name}, "a cluster named "+name)
	}
	return cluster, spec, adopted, err
}

// furnish gives a cluster whose name has just been claimed its files and its head, and reports whether that head is new.
func (r *clusterResource) furnish(ctx context.Context, cluster lifecycle.Cluster, spec *fleet.ClusterSpec, adopted fleet.ClusterSpec) (bool, error) {
	if adopted.ClusterID == "" {
		// A cluster whose spec was deleted by hand may have left the rest behind.
		if err := cluster.Docs.Clear(ctx); err != nil {
			return false, err
		}
	}
	if err := uploadClusterFiles(ctx, cluster, spec); err != nil {
		return false, err
	}
	err := cluster.EditSpec(ctx, func(stored *fleet.ClusterSpec) { stored.Settings, stored.Head = spec.Settings, spec.Head })
	if err != nil {
		return false, err
	}
	replaced, err := r.conn.replaceEditedHead(ctx, cluster, adopted.HeadMachine(), *spec)
	if err != nil {
		return false, err
	}
	woken, err := r.conn.wake(ctx, cluster)
	return replaced || woken, err
}

func (r *clusterResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var model clusterModel
	if r.conn == nil || refused(&resp.Diagnostics, req.State.Get(ctx, &model)) {
		return
	}
	exists, err := r.refresh(ctx, &model)
	switch {
	case failed(&resp.Diagnostics, "Cannot read the cluster", err):
	case exists:
		resp.Diagnostics.Append(resp.State.Set(ctx, &model)...)
	default:
		resp.State.RemoveResource(ctx)
	}
}

func (r *clusterResource) refresh(ctx context.Context, model *clusterModel) (exists bool, err error) {
	cluster, err := r.conn.cluster(ctx, model.ID, model.storeModel)
	if err != nil {
		return false, err
	}
	model.storeModel, model.HeadNeedsRepair = storeOf(cluster), types.BoolValue(true)
	spec, _, err := cluster.Docs.Spec().ReadOrZero(ctx)
	if err != nil || model.takenOver(cluster.Owner.Cluster, spec) {
		return false, err
	}
	if spec.ClusterID != cluster.Owner.Cluster.ID {
		// Without its spec the cluster stays in the state for as long as it has VMs to destroy.
		vms, err := cluster.VMs(ctx)
		return len(vms) > 0, err
	}
	if err := cluster.CheckLocation(ctx, spec); err != nil {
		return false, err
	}
	model.load(spec)
	head, err := cluster.Head(ctx)
	// A create that was cut short and then imported or untainted must be marked as finished, or gc would take it for abandoned.
	model.HeadNeedsRepair = types.BoolValue(head.Missing || head.HasLeftoverVMs || spec.Deleting || spec.Creating > 0)
	return true, err
}

func (r *clusterResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var model clusterModel
	if refused(&resp.Diagnostics, req.State.Get(ctx, &model)) {
		return
	}
	ctx, cancel := within(ctx, model.Timeouts.orDefaults().Delete, defaultTimeout)
	defer cancel()
	cluster, err := r.conn.cluster(ctx, model.ID, model.storeModel)
	if err == nil {
		err = r.conn.names.delete(ctx, objectName{clusterType, cluster.Docs.Name}, func() error {
			// Destroy deals with a spec that cannot be read.
			if spec, _, _ := cluster.Docs.Spec().ReadOrZero(ctx); model.takenOver(cluster.Owner.Cluster, spec) {
				return nil
			}
			return cluster.Destroy(ctx)
		})
	}
	failed(&resp.Diagnostics, "Cannot destroy the cluster", err)
}

func (r *clusterResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	cluster, spec, err := r.conn.find(ctx, req.ID)
	if !failed(&resp.Diagnostics, "Cannot import the cluster", err) {
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("id"), cluster.Owner.Cluster.String())...)
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("creation_id"), stringOrNull(spec.CreationID))...)
	}
}
