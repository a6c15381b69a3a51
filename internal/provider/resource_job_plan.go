package provider

import (
	"context"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func (r *jobResource) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	// What is unknown reads as null here, and is checked again once it is known.
	config := tfsdk.Plan(req.Config)
	var m jobModel
	if getKnown(ctx, config, &m).HasError() {
		// The attributes' own validators say what is wrong.
		return
	}
	refuse := func(name, summary, detail string) {
		resp.Diagnostics.AddAttributeError(path.Root(name), summary, detail)
	}
	switch {
	case m.Cluster.IsNull() && m.ClusterSelector == nil && known(config, "cluster", "cluster_selector"):
		refuse("cluster", "The job has no cluster", "Set cluster to the id of a rayfleet_cluster, or cluster_selector to the labels of one that exists.")
	case m.ClusterSelector != nil && !rawAttribute(config.Raw, "cluster").IsNull():
		resp.Diagnostics.AddAttributeWarning(path.Root("cluster"), "cluster is ignored",
			"The job has both cluster and cluster_selector, so it uses cluster_selector. Remove one of them.")
	}

	var forms []string
	shutsDown := m.ShutdownAfterJobFinishes != nil && *m.ShutdownAfterJobFinishes
	for _, form := range []struct {
		name string
		used bool
	}{{"deletion_policy", !m.DeletionPolicy.IsNull()}, {"shutdown_after_job_finishes", shutsDown}, {"deletion_rules", len(m.DeletionRules) > 0}} {
		if form.used {
			forms = append(forms, form.name)
		}
	}
	cleansUp := shutsDown || len(m.DeletionRules) > 0 || fleet.Policy(m.DeletionPolicy.ValueString()).Strength() > 0
	switch {
	case len(forms) > 1:
		refuse(forms[1], "Two forms of clean-up", forms[0]+" and "+forms[1]+" both say what to clean up. Keep one of them.")
	case !m.TTLAfterFinished.IsNull() && m.DeletionPolicy.IsNull() && !shutsDown && known(config, "deletion_policy", "shutdown_after_job_finishes"):
		refuse("ttl_after_finished", "A TTL without a policy",
			"ttl_after_finished delays deletion_policy or shutdown_after_job_finishes; set one of them. With deletion_rules, give each rule its ttl.")
	case cleansUp && m.ClusterSelector != nil:
		refuse(forms[0], "A job with cluster_selector may not clean up", "The cluster that it selects is not its own, and other jobs may use it. Use cluster, "+
			"or remove "+forms[0]+".")
	}

	if schedule := rawAttribute(config.Raw, "schedule"); schedule.IsKnown() && !schedule.IsNull() {
		checkScheduledJob(&resp.Diagnostics, m)
	}

	rules := m.declared().DeletionRules
	for _, late := range rules {
		if slices.ContainsFunc(rules, func(early fleet.DeletionRule) bool {
			return early.On == late.On && early.Policy.EndsHead() && early.TTL.Length() < late.TTL.Length()
		}) {
			resp.Diagnostics.AddAttributeWarning(path.Root("deletion_rules"), "A rule is due after the head is terminated",
				"The head applies the rules, but an earlier rule terminates the head. So "+string(late.Policy)+" is not applied until a new job wakes the cluster.")
		}
	}

	m.validate(&resp.Diagnostics)
}

// ModifyPlan replaces the job, which runs it again, only if what it runs or where has changed.
func (r *jobResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	r.member.ModifyPlan(ctx, req, resp)
	var planned, prior jobModel
	if req.Plan.Raw.IsNull() || hasErrorAfter(&resp.Diagnostics, getKnown(ctx, req.Plan, &planned)) {
		return
	}
	noted, diags := req.Private.GetKey(ctx, upgradedDigestsKey)
	if hasErrorAfter(&resp.Diagnostics, diags) || !req.State.Raw.IsNull() && hasErrorAfter(&resp.Diagnostics, req.State.Get(ctx, &prior)) {
		return
	}
	digest, err := plannedDigest(req.Plan, planned.codeModel, prior.WorkingDirDigest.ValueString(), noted)
	if err != nil {
		r.conn.reportUnreadable(ctx, resp, "working_dir", "Cannot read the working directory", err)
	}
	if given(planned.WorkingDir) && known(req.Plan, packageAttributes...) {
		warnOfWorkingDir(&resp.Diagnostics, planned.codeModel, "runs the job again")
	}
	if resp.Diagnostics.HasError() || req.State.Raw.IsNull() {
		return
	}
	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("working_dir_digest"), digest)...)
	if planned.WorkingDirDigest = digest; err != nil {
		// A replacement would stop the job and then fail. An update fails and leaves it running.
		planned.WorkingDirDigest = prior.WorkingDirDigest
	}

	// Terraform replaces for those of these attributes that differ.
	if run := namesOf(runAttributes()); planned.WorkingDirDigest.IsUnknown() || !known(req.Plan, run...) || planned.run().Hash() != prior.run().Hash() {
		for _, name := range append(run, "working_dir_digest") {
			resp.RequiresReplace.Append(path.Root(name))
		}
	}
	if unchanged(req.State, req.Plan, "cluster", "cluster_selector") {
		return
	}
	if stays, err := r.staysOn(ctx, req.Plan, planned, prior); !failed(&resp.Diagnostics, "Cannot tell whether the job moves", err) && !stays {
		resp.RequiresReplace.Append(path.Root("cluster"), path.Root("cluster_selector"))
	}
}

// staysOn reports whether a new way of naming the cluster still names the one that the job is bound to.
func (r *jobResource) staysOn(ctx context.Context, plan tfsdk.Plan, planned, prior jobModel) (bool, error) {
	switch {
	case !known(plan, "cluster_selector"):
		return false, nil
	case planned.ClusterSelector == nil:
		return planned.Cluster.Equal(prior.EffectiveCluster), nil
	case prior.ClusterSelector != nil && maps.Equal(planned.ClusterSelector, prior.ClusterSelector):
		return true, nil
	}
	cluster, err := r.conn.cluster(ctx, prior.EffectiveCluster, prior.storeModel)
	if err != nil {
		return false, err
	}
	spec, _, err := cluster.Docs.Spec().Read(ctx)
	return spec.HasLabels(planned.ClusterSelector), err
}
