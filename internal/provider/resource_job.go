package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

type jobResource struct {
	member[fleet.JobSpec, *fleet.JobSpec]
}

func newJobResource() resource.Resource {
	r := &jobResource{}
	r.typeName, r.document = "rayfleet_job", store.Cluster.Job
	r.newModel = func() specModel[fleet.JobSpec] { return &jobModel{} }
	return r
}

func (r *jobResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	const summary = "Cannot create the job"
	var model jobModel
	if refused(&resp.Diagnostics, req.Plan.Get(ctx, &model)) {
		return
	}
	ctx, cancel := within(ctx, model.Timeouts.orDefaults().Create, defaultTimeout)
	defer cancel()
	if model.ClusterSelector != nil {
		ref, err := r.conn.selectCluster(ctx, model.ClusterSelector)
		if failed(&resp.Diagnostics, summary, at("cluster_selector", err)) {
			return
		}
		model.EffectiveCluster = types.StringValue(ref.String())
	}
	cluster, spec, err := r.write(ctx, &model, true, func(_ context.Context, _ lifecycle.Cluster, spec *fleet.JobSpec, write func() error) error {
		spec.Creating = 1
		return write()
	})
	if failed(&resp.Diagnostics, summary, err) {
		return
	}
	err = whileCreating(ctx, cluster.Docs.Job(spec.Name), spec.Identity, func() error { return r.start(ctx, cluster, spec) })
	switch {
	case errors.Is(err, lifecycle.ErrSuspended):
		resp.Diagnostics.AddWarning("The job has not run", sentence(err))
	case errors.Is(err, lifecycle.ErrJobFailed):
		failed(&resp.Diagnostics, "The job failed", err)
	case err != nil:
		// A tainted job would be stopped by the next apply. One that is not in the state is adopted by it.
		failed(&resp.Diagnostics, "Stopped waiting for the job", err)
		return
	}
	model.load(spec)
	resp.Diagnostics.Append(model.noteUpgradedDigest(ctx, resp.Private)...)
	resp.Diagnostics.Append(resp.State.Set(ctx, &model)...)
}

// start wakes the job's cluster, and waits for the job if it should. It fails with errUnsaved if the job may yet run.
func (r *jobResource) start(ctx context.Context, cluster lifecycle.Cluster, spec fleet.JobSpec) error {
	if spec.Suspend {
		return nil
	}
	_, err := r.conn.wake(ctx, cluster)
	if err == nil && spec.WaitForCompletion {
		err = cluster.AwaitJob(ctx, spec)
	}
	switch {
	case err == nil, errors.Is(err, lifecycle.ErrJobFailed), errors.Is(err, lifecycle.ErrSuspended):
		return err
	case errors.Is(err, context.DeadlineExceeded):
		err = errors.New("timeouts.create has passed")
	}
	return fmt.Errorf("%w\n\nJob %s goes on, and is %w", err, spec.Name, errUnsaved)
}

func (r *jobResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var model, prior jobModel
	r.apply(ctx, req.Plan, &resp.State, &resp.Diagnostics, false)
	if refused(&resp.Diagnostics, resp.State.Get(ctx, &model)) || refused(&resp.Diagnostics, req.State.Get(ctx, &prior)) ||
		!prior.Suspend.ValueBool() || model.Suspend.ValueBool() {
		return
	}
	ctx, cancel := within(ctx, model.Timeouts.orDefaults().Update, defaultTimeout)
	defer cancel()
	cluster, _, err := r.open(ctx, &model)
	if err == nil {
		_, err = r.conn.wake(ctx, cluster)
	}
	failed(&resp.Diagnostics, "Cannot wake the job's cluster", err)
}

func (r *jobResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var model jobModel
	if refused(&resp.Diagnostics, req.State.Get(ctx, &model)) {
		return
	}
	ctx, cancel := within(ctx, model.Timeouts.orDefaults().Delete, defaultTimeout)
	defer cancel()
	err := r.deleteOwn(ctx, &model, func(cluster lifecycle.Cluster, spec fleet.JobSpec) error { return cluster.DeleteJob(ctx, spec) })
	if errors.Is(err, lifecycle.ErrJobNotStopped) {
		resp.Diagnostics.AddWarning("The deleted job may still run", sentence(err))
		return
	}
	failed(&resp.Diagnostics, "Cannot delete the job", err)
}

func hasLabels(cluster fleet.ClusterSpec, wanted scheduling.Labels) bool {
	for key, value := range wanted {
		if has, found := cluster.Labels[key]; !found || has != value {
			return false
		}
	}
	return true
}

// selectCluster returns the one cluster in the store that has the labels.
func (c *connection) selectCluster(ctx context.Context, wanted scheduling.Labels) (found fleet.ClusterRef, err error) {
	if c == nil {
		return found, errUnknownProvider
	}
	names, err := store.ClusterNames(ctx, c.Store)
	if err != nil && !errors.Is(err, store.ErrNoStore) {
		return found, err
	}
	var matching, others []string
	for _, name := range names {
		spec, _, err := store.Cluster{Store: c.Store, Name: name}.Spec().ReadOrZero(ctx)
		described := fmt.Sprintf("%s {%s}", name, strings.Join(fleet.Pairs(spec.Labels), ", "))
		switch {
		case err != nil:
			return found, err
		case spec.ClusterID == "" || spec.Deleting:
		case hasLabels(spec, wanted):
			found, matching = spec.Ref(), append(matching, described)
		default:
			others = append(others, described)
		}
	}
	switch len(matching) {
	case 1:
		return found, nil
	case 0:
		return found, fmt.Errorf("no cluster has these labels; the store has: %s. If this apply creates it, add depends_on",
			cmp.Or(strings.Join(others, ", "), "none"))
	default:
		return found, fmt.Errorf("%d clusters have these labels: %s. Add a label that tells them apart", len(matching), strings.Join(matching, ", "))
	}
}
