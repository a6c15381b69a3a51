package provider

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

type jobModel struct {
	memberModel
	codeModel
	ClusterSelector  scheduling.Labels `tfsdk:"cluster_selector"`
	EffectiveCluster types.String      `tfsdk:"effective_cluster"`

	Entrypoint    types.String            `tfsdk:"entrypoint"`
	Resources     amountsModel            `tfsdk:"entrypoint_resources"`
	LabelSelector scheduling.SelectorText `tfsdk:"entrypoint_label_selector"`
	Triggers      map[string]string       `tfsdk:"triggers"`

	ActiveDeadline    types.String   `tfsdk:"active_deadline"`
	MaxRetries        types.Number   `tfsdk:"max_retries"`
	Suspend           types.Bool     `tfsdk:"suspend"`
	WaitForCompletion types.Bool     `tfsdk:"wait_for_completion"`
	KeepRuns          types.Number   `tfsdk:"keep_runs"`
	Schedule          *scheduleModel `tfsdk:"schedule"`

	DeletionPolicy           types.String        `tfsdk:"deletion_policy"`
	ShutdownAfterJobFinishes *bool               `tfsdk:"shutdown_after_job_finishes"`
	TTLAfterFinished         types.String        `tfsdk:"ttl_after_finished"`
	DeletionRules            []deletionRuleModel `tfsdk:"deletion_rules"`
}

type deletionRuleModel struct {
	On     fleet.JobStatus `tfsdk:"on"`
	Policy fleet.Policy    `tfsdk:"policy"`
	TTL    types.String    `tfsdk:"ttl"`
}

// runAttributes are what a job runs, apart from its working directory.
func runAttributes() attributes {
	return attributes{
		"entrypoint":  textAttribute("The shell command to run, such as `python train.py`.", true),
		"runtime_env": runtimeEnvAttribute(),
		"entrypoint_resources": schema.MapAttribute{
			MarkdownDescription: "The Ray resources that the entrypoint itself reserves. With no resources and no label selector, the entrypoint runs on the head.",
			ElementType:         types.Float64Type, Optional: true, Validators: checkResources(scheduling.CheckAmount),
		},
		"entrypoint_label_selector": textMapAttribute("Labels that the entrypoint's node must have, in Ray's syntax. Ray 2.52 does not support this, "+
			"and fails the job.", validSelector),
		"triggers": textMapAttribute("Any values. A change runs the job again.", noNulls),
	}
}

func (r *jobResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	policy := []validator.String{stringvalidator.OneOf(convertEach(fleet.Policies, func(p fleet.Policy) string { return string(p) })...)}

	resp.Schema = schema.Schema{
		MarkdownDescription: "A Ray job. The autoscaler submits each attempt exactly once, and can clean up the cluster afterwards. " +
			"The job runs again only on its `schedule`, with `-replace`, or when what it runs or `triggers` changes. Destroying the resource stops the job. " +
			"Its status is in `rayfleet_cluster_status`.",
		Attributes: fleet.Merge(memberAttributes(ctx, "job", validName, "30 minutes"), runAttributes(), workingDirAttributes("job", "runs again"), attributes{
			"cluster": schema.StringAttribute{
				MarkdownDescription: "The `id` of the `rayfleet_cluster` to run on. Give this or `cluster_selector`.", Optional: true, Validators: validClusterID,
			},
			"cluster_selector": textMapAttribute("Selects the one existing cluster that has these `labels`. The job then stays on that cluster. "+
				"A job with a selector may not clean up. If `cluster` is set too, it is ignored.", checkLabels(scheduling.CheckLabelKey)),
			"effective_cluster": schema.StringAttribute{MarkdownDescription: "The `id` of the cluster that the job is on.", Computed: true, PlanModifiers: keepsState},

			"active_deadline": durationAttribute("How long a run may take, including retries and the wait for capacity. " +
				"After that the autoscaler stops the run and marks it as failed."),
			"max_retries": schema.NumberAttribute{
				MarkdownDescription: "How many times to run the job again after a failure or the loss of the head. Defaults to `0`.",
				Optional:            true, Computed: true, Default: defaultCount(0), Validators: validCount,
			},
			"schedule": scheduleAttribute(),
			"keep_runs": schema.NumberAttribute{
				MarkdownDescription: fmt.Sprintf("How many of the job's last runs the store keeps, with their logs, from 1 to %d. Defaults to `%d`.",
					fleet.MaxKeptRuns, fleet.DefaultKeptRuns),
				Optional: true, Validators: wholeNumberBetween(1, fleet.MaxKeptRuns),
			},
			"suspend": switchAttribute("Stops the job, or keeps it from starting. On resume it starts from the beginning, with a new deadline. " +
				"A schedule is not due while the job is suspended."),
			"wait_for_completion": switchAttribute("Whether the apply that creates the job waits for it to finish, for up to `timeouts.create`. " +
				"A failed job then fails the apply, and the next apply runs it again."),

			"deletion_policy": schema.StringAttribute{
				MarkdownDescription: "What to clean up when the job has finished: `delete_none` (the default), `delete_workers`, " +
					"`delete_cluster` (every VM), or `delete_self` (every VM, and the job's files and logs).",
				Optional: true, Validators: policy,
			},
			"shutdown_after_job_finishes": schema.BoolAttribute{MarkdownDescription: "Short for `deletion_policy = \"delete_cluster\"`.", Optional: true},
			"ttl_after_finished":          durationAttribute("How long after the job has finished to clean up. Defaults to no delay."),
			"deletion_rules": schema.ListNestedAttribute{
				MarkdownDescription: "Clean-up in stages, by outcome. If several rules are due, the one that deletes the most is applied.",
				Optional:            true, Validators: []validator.List{listvalidator.NoNullValues()},
				NestedObject: schema.NestedAttributeObject{Attributes: attributes{
					"on": schema.StringAttribute{
						MarkdownDescription: "`succeeded` or `failed`.", Required: true,
						Validators: []validator.String{stringvalidator.OneOf(string(fleet.JobSucceeded), string(fleet.JobFailed))},
					},
					"policy": schema.StringAttribute{MarkdownDescription: "One of the values of `deletion_policy`.", Required: true, Validators: policy},
					"ttl":    durationAttribute("How long after the job has finished. Defaults to no delay."),
				}},
			},
		}),
	}
}

// clusterID is the cluster that the job is bound to, once it is.
func (m *jobModel) clusterID() types.String {
	if given(m.EffectiveCluster) {
		return m.EffectiveCluster
	}
	return m.Cluster
}

// run has the directory's digest in place of its package's, which is known only when it is packed.
func (m *jobModel) run() fleet.JobRun {
	return fleet.JobRun{
		Entrypoint: m.Entrypoint.ValueString(), Package: fleet.Digest(m.WorkingDirDigest.ValueString()), RuntimeEnv: m.RuntimeEnv.ValueString(),
		Resources: m.Resources.spec(), LabelSelector: m.LabelSelector, Triggers: m.Triggers,
	}
}

func (m *jobModel) declared() fleet.JobSpec {
	spec := fleet.JobSpec{
		Run: m.run(), WorkingDir: m.WorkingDir.ValueString(), Excludes: m.Excludes, UseGitignore: m.UseGitignore.ValueBoolPointer(),
		WorkingDirDigest: m.WorkingDirDigest.ValueString(), Cluster: m.Cluster.ValueString(), ClusterSelector: m.ClusterSelector,
		ActiveDeadline: fleet.Duration(m.ActiveDeadline.ValueString()), MaxRetries: intOf(m.MaxRetries), Suspend: m.Suspend.ValueBool(),
		WaitForCompletion: m.WaitForCompletion.ValueBool(), KeepRuns: intOf(m.KeepRuns), Timeouts: timeoutsSpec(m.Timeouts),
		DeletionPolicy: fleet.Policy(m.DeletionPolicy.ValueString()), ShutdownAfterJobFinishes: m.ShutdownAfterJobFinishes,
		TTLAfterFinished: fleet.Duration(m.TTLAfterFinished.ValueString()), Schedule: m.Schedule.spec(),
	}
	if m.DeletionRules != nil {
		spec.DeletionRules = convertEach(m.DeletionRules, func(rule deletionRuleModel) fleet.DeletionRule {
			return fleet.DeletionRule{On: rule.On, Policy: rule.Policy, TTL: fleet.Duration(rule.TTL.ValueString())}
		})
	}
	return spec
}

func (m *jobModel) load(spec fleet.JobSpec) {
	m.EffectiveCluster, m.Cluster, m.ClusterSelector = m.clusterID(), stringOrNull(spec.Cluster), spec.ClusterSelector
	m.Entrypoint, m.RuntimeEnv, m.Triggers = stringOrNull(spec.Run.Entrypoint), stringOrNull(spec.Run.RuntimeEnv), spec.Run.Triggers
	m.WorkingDir, m.Excludes, m.WorkingDirDigest = stringOrNull(spec.WorkingDir), spec.Excludes, stringOrNull(spec.SourceDigest())
	m.UseGitignore = types.BoolPointerValue(spec.UseGitignore)
	m.Resources, m.LabelSelector = amountsOf(spec.Run.Resources), spec.Run.LabelSelector
	m.ActiveDeadline, m.MaxRetries, m.Timeouts = stringOrNull(spec.ActiveDeadline), numberOf(spec.MaxRetries), timeoutsOf(spec.Timeouts)
	m.Suspend, m.WaitForCompletion = types.BoolValue(spec.Suspend), types.BoolValue(spec.WaitForCompletion)
	m.Schedule = scheduleOf(spec.Schedule)
	if m.KeepRuns = types.NumberNull(); spec.KeepRuns > 0 {
		m.KeepRuns = numberOf(spec.KeepRuns)
	}
	m.DeletionPolicy, m.TTLAfterFinished = stringOrNull(spec.DeletionPolicy), stringOrNull(spec.TTLAfterFinished)
	if m.ShutdownAfterJobFinishes, m.DeletionRules = spec.ShutdownAfterJobFinishes, nil; spec.DeletionRules != nil {
		m.DeletionRules = convertEach(spec.DeletionRules, func(rule fleet.DeletionRule) deletionRuleModel {
			return deletionRuleModel{On: rule.On, Policy: rule.Policy, TTL: stringOrNull(rule.TTL)}
		})
	}
}
