package provider

import (
	"context"
	"errors"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray"
)

type serviceResource struct {
	member[fleet.ServiceSpec, *fleet.ServiceSpec]
}

func newServiceResource() resource.Resource {
	r := &serviceResource{}
	r.typeName, r.kind = "rayfleet_service", lifecycle.Services
	r.newModel = func() specModel[fleet.ServiceSpec] { return &serviceModel{} }
	return r
}

func (r *serviceResource) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	var m serviceModel
	if getKnown(ctx, tfsdk.Plan(req.Config), &m).HasError() {
		// The attributes' own validators say what is wrong.
		return
	}
	m.validate(&resp.Diagnostics)
	if unknown, _ := ray.CheckDeployments(m.Deployments.ValueString()); len(unknown) > 0 {
		resp.Diagnostics.AddAttributeWarning(path.Root("deployments"), "Serve may ignore an option",
			"Ray "+ray.DefaultVersion+" has no deployment option named "+strings.Join(unknown, " or ")+". Check the spelling. Resources such as num_cpus belong in ray_actor_options.")
	}
}

func (r *serviceResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	r.member.ModifyPlan(ctx, req, resp)
	var planned serviceModel
	if req.Plan.Raw.IsNull() || hasErrorAfter(&resp.Diagnostics, getKnown(ctx, req.Plan, &planned)) {
		return
	}
	digest, err := plannedDigest(req.Plan, planned.codeModel, "", nil)
	if err != nil {
		r.conn.reportUnreadable(ctx, resp, "working_dir", "Cannot read the working directory", err)
	}
	if given(planned.WorkingDir) && known(req.Plan, packageAttributes...) {
		warnOfWorkingDir(&resp.Diagnostics, planned.codeModel, "replaces the service's replicas")
	}
	if !resp.Diagnostics.HasError() && !req.State.Raw.IsNull() {
		resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("working_dir_digest"), digest)...)
	}
}

// Create puts a service that has failed in the state too, so that the next apply replaces it and a destroy removes it.
func (r *serviceResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var model serviceModel
	if hasErrorAfter(&resp.Diagnostics, req.Plan.Get(ctx, &model)) {
		return
	}
	ctx, cancel := withTimeout(ctx, model.Timeouts.Create, defaultTimeout, &resp.Diagnostics)
	defer cancel()
	cluster, spec, err := r.write(ctx, &model, r.kind.Create)
	if failed(&resp.Diagnostics, "Cannot create the service", err) {
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, &model)...)
	failedToDeploy(&resp.Diagnostics, r.conn.StartService(ctx, cluster, spec))
}

// Update leaves the state as it was if the edit fails.
func (r *serviceResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var model serviceModel
	if hasErrorAfter(&resp.Diagnostics, req.Plan.Get(ctx, &model)) {
		return
	}
	ctx, cancel := withTimeout(ctx, model.Timeouts.Update, defaultTimeout, &resp.Diagnostics)
	defer cancel()
	var earlier fleet.ServiceSpec
	cluster, spec, err := r.write(ctx, &model, func(ctx context.Context, a *lifecycle.Applier, c lifecycle.Cluster, declared fleet.ServiceSpec) (_ fleet.ServiceSpec, err error) {
		if earlier, err = r.kind.Read(ctx, c, declared.Name); err != nil {
			return declared, err
		}
		return r.kind.Update(ctx, a, c, declared)
	})
	if !failed(&resp.Diagnostics, "Cannot update the service", err) && !failedToDeploy(&resp.Diagnostics, cluster.RollOutService(ctx, earlier, spec)) {
		resp.Diagnostics.Append(resp.State.Set(ctx, &model)...)
	}
}

// Read warns of a configuration that failed when no apply was waiting for it, because the plan is then empty.
func (r *serviceResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	r.member.Read(ctx, req, resp)
	var model serviceModel
	if resp.Diagnostics.HasError() || resp.State.Raw.IsNull() || hasErrorAfter(&resp.Diagnostics, resp.State.Get(ctx, &model)) {
		return
	}
	if cluster, err := r.clusterOf(ctx, &model); err == nil {
		// A ledger that cannot be read is for the cluster to report.
		if failure, _ := cluster.ServiceFailure(ctx, model.Name.ValueString()); failure != "" {
			resp.Diagnostics.AddWarning("Service "+model.Name.ValueString()+" has failed",
				"Its last healthy configuration runs instead, if it has had one. Edit the service to deploy it again. It failed with: "+failure)
		}
	}
}

func failedToDeploy(diags *diag.Diagnostics, err error) bool {
	if errors.Is(err, lifecycle.ErrServiceSuspended) {
		diags.AddWarning("The service is not deployed", sentence(err))
		return false
	}
	return failed(diags, "The service is not healthy", err)
}
