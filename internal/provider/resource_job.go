package provider

import (
	"context"
	"errors"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

type jobResource struct {
	member[fleet.JobSpec, *fleet.JobSpec]
}

func newJobResource() resource.Resource {
	r := &jobResource{}
	r.typeName, r.kind = "rayfleet_job", lifecycle.Jobs
	r.newModel = func() specModel[fleet.JobSpec] { return &jobModel{} }
	return r
}

func (r *jobResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	const summary = "Cannot create the job"
	var model jobModel
	if hasErrorAfter(&resp.Diagnostics, req.Plan.Get(ctx, &model)) {
		return
	}
	ctx, cancel := withTimeout(ctx, model.Timeouts.Create, defaultTimeout, &resp.Diagnostics)
	defer cancel()
	if r.conn == nil {
		failed(&resp.Diagnostics, summary, errUnknownProvider)
		return
	}
	if model.ClusterSelector != nil {
		ref, err := r.conn.SelectCluster(ctx, model.ClusterSelector)
		if failed(&resp.Diagnostics, summary, lifecycle.AtAttribute("cluster_selector", err)) {
			return
		}
		model.EffectiveCluster = types.StringValue(ref.String())
	}
	cluster, spec, err := r.write(ctx, &model, r.kind.Create)
	if failed(&resp.Diagnostics, summary, err) {
		return
	}
	switch err := r.conn.StartJob(ctx, cluster, spec); {
	case errors.Is(err, lifecycle.ErrSuspended):
		resp.Diagnostics.AddWarning("The job has not run", sentence(err))
	case errors.Is(err, lifecycle.ErrJobFailed):
		failed(&resp.Diagnostics, "The job failed", err)
	case err != nil:
		// Leave the job out of the state. The next apply then adopts it, whereas it would stop a tainted job.
		failed(&resp.Diagnostics, "Stopped waiting for the job", err)
		return
	}
	resp.Diagnostics.Append(model.noteUpgradedDigest(ctx, resp.Private)...)
	resp.Diagnostics.Append(resp.State.Set(ctx, &model)...)
}

func (r *jobResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var model, prior jobModel
	r.member.Update(ctx, req, resp)
	if hasErrorAfter(&resp.Diagnostics, resp.State.Get(ctx, &model)) || hasErrorAfter(&resp.Diagnostics, req.State.Get(ctx, &prior)) ||
		!prior.Suspend.ValueBool() || model.Suspend.ValueBool() {
		return
	}
	ctx, cancel := withTimeout(ctx, model.Timeouts.Update, defaultTimeout, &resp.Diagnostics)
	defer cancel()
	cluster, err := r.clusterOf(ctx, &model)
	if err == nil {
		_, err = r.conn.EnsureHead(ctx, cluster)
	}
	failed(&resp.Diagnostics, "Cannot wake the job's cluster", err)
}
