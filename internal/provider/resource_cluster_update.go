package provider

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

func (r *clusterResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	const summary = "Cannot update the cluster"
	var model, prior clusterModel
	if refused(&resp.Diagnostics, req.Plan.Get(ctx, &model)) || refused(&resp.Diagnostics, req.State.Get(ctx, &prior)) {
		return
	}
	ctx, cancel := within(ctx, model.Timeouts.orDefaults().Update, defaultTimeout)
	defer cancel()
	cluster, err := r.conn.cluster(ctx, prior.ID, prior.storeModel)
	if failed(&resp.Diagnostics, summary, err) {
		return
	}
	spec := model.spec(cluster.Owner.Cluster)
	if !machineChanges(prior.Head.machine(), spec.HeadMachine()) && failed(&resp.Diagnostics, summary, r.prepareForRoll(ctx, cluster, &prior, spec, &resp.Diagnostics)) {
		return
	}
	launched, err := r.update(ctx, cluster, &prior, &spec)
	if failed(&resp.Diagnostics, summary, err) {
		return
	}
	defer func() {
		model.load(spec)
		resp.Diagnostics.Append(resp.State.Set(ctx, &model)...)
	}()

	woken, err := r.conn.wake(ctx, cluster)
	if failed(&resp.Diagnostics, summary, err) ||
		failed(&resp.Diagnostics, "Cannot upgrade the cluster", r.upgrade(ctx, cluster, &spec, launched || woken, &resp.Diagnostics)) {
		return
	}
	waits := (launched || woken) && model.WaitForReady.ValueBool()
	if waits && failed(&resp.Diagnostics, summary, cluster.AwaitHead(ctx)) {
		return
	}
	if !launched && !woken && model.WaitForReady.ValueBool() {
		awaitHeadFiles(ctx, cluster, spec, &resp.Diagnostics)
	}
	if spec.Suspension.On {
		warnIfRunning(&resp.Diagnostics, "cluster", cluster.CheckSuspended(ctx))
	}
	specs, err := cluster.Specs(ctx)
	if failed(&resp.Diagnostics, summary, err) {
		return
	}
	if !model.MaxHourlyCost.Equal(prior.MaxHourlyCost) {
		warnOfUnpriced(&resp.Diagnostics, spec, specs.NodeTypes)
	}
	if err := specs.CheckMinimums(); err != nil {
		resp.Diagnostics.AddWarning("The groups' minimums are above the cluster's limits",
			sentence(err)+" The limit wins, unless this apply goes on to lower the minimums.")
	} else if waits {
		awaitMinimums(ctx, cluster, specs, &resp.Diagnostics)
	}
}

// readForUpdate returns the stored spec, and fails if the cluster has been destroyed since the plan was made.
// A spec that is missing or a tombstone may be written again only by a plan that showed the repair, and a missing one only while VMs are left.
func readForUpdate(ctx context.Context, cluster lifecycle.Cluster, prior *clusterModel) (fleet.ClusterSpec, store.Version, error) {
	stored, version, err := cluster.Docs.Spec().ReadOrZero(ctx)
	if err != nil {
		return stored, version, err
	}
	deleted, repairs := deletedMeanwhile("the cluster "+cluster.Docs.Name, stored.Identity), prior.HeadNeedsRepair.ValueBool()
	if stored.ClusterID == cluster.Owner.Cluster.ID {
		if stored.Deleting && !repairs || prior.takenOver(cluster.Owner.Cluster, stored) {
			err = deleted
		}
		return stored, version, err
	}
	switch vms, err := cluster.VMs(ctx); {
	case err != nil:
		return stored, version, err
	case len(vms) == 0 || !repairs:
		return stored, version, deleted
	case version != store.Absent:
		return stored, version, errors.New("the name now belongs to another cluster; destroy this one, which removes only its own VMs")
	}
	return stored, version, nil
}

// prepareForRoll runs before an edit of the settings that workers boot with is stored, because the autoscaler starts to replace them at once.
// It upgrades the cluster first: an older agent would ignore the settings that it does not know, and its VM would count as up to date.
func (r *clusterResource) prepareForRoll(ctx context.Context, cluster lifecycle.Cluster, prior *clusterModel, spec fleet.ClusterSpec, diags *diag.Diagnostics) error {
	stored, _, err := readForUpdate(ctx, cluster, prior)
	if err != nil || stored.ClusterID != spec.ClusterID || spec.Suspension.On || len(stored.Settings.Differences(spec.Settings)) == 0 {
		return err
	}
	if err := cluster.CheckLocation(ctx, stored); err != nil {
		return err
	}
	head, _, err := cluster.RunningHead(ctx)
	if err != nil {
		return err
	}
	if err := checkPythonEdit(head, stored, spec); err != nil {
		return at("python_version", err)
	}
	return r.upgrade(ctx, cluster, &stored, false, diags)
}

// update writes the spec after replacing an edited head, so that an edit of head is not lost if the launch never happens.
func (r *clusterResource) update(ctx context.Context, cluster lifecycle.Cluster, prior *clusterModel, spec *fleet.ClusterSpec) (launched bool, err error) {
	stored, version, err := readForUpdate(ctx, cluster, prior)
	if err != nil {
		return false, err
	}
	if version == store.Absent {
		stored.AgentVersion = prior.AgentVersion.ValueString()
	}
	if err := cluster.CheckLocation(ctx, stored); err != nil {
		return false, err
	}
	if err := r.conn.complete(ctx, spec, stored); err != nil {
		return false, err
	}
	if version != store.Absent {
		spec.Ray = stored.Ray.EditedTo(spec.Ray)
	}
	if err := uploadClusterFiles(ctx, cluster, spec); err != nil {
		return false, err
	}
	if launched, err = r.conn.replaceEditedHead(ctx, cluster, prior.Head.machine(), *spec); err != nil {
		return false, err
	}
	_, err = cluster.Docs.Spec().Write(ctx, *spec, version)
	return launched, err
}

// awaitMinimums only warns, because the groups are not part of this resource and the same apply may be about to mend them.
func awaitMinimums(ctx context.Context, cluster lifecycle.Cluster, specs fleet.Specs, diags *diag.Diagnostics) {
	for _, name := range slices.Sorted(maps.Keys(specs.Groups)) {
		group := specs.Groups[name]
		if _, launchable := specs.NodeTypes[group.NodeType]; !launchable || !waitsFor(group) {
			continue
		}
		if err := cluster.AwaitGroup(ctx, group); err != nil {
			diags.AddWarning("A worker group is below its minimum", sentence(err))
		}
	}
}
