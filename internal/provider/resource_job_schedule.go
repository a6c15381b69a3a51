package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/objectplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cron"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

type scheduleModel struct {
	Cron             types.String `tfsdk:"cron"`
	TimeZone         types.String `tfsdk:"time_zone"`
	Overlap          types.String `tfsdk:"overlap"`
	StartingDeadline types.String `tfsdk:"starting_deadline"`
}

func scheduleAttribute() schema.Attribute {
	const replacement = "Adding or removing the schedule replaces the job."
	isAddedOrRemoved := func(_ context.Context, req planmodifier.ObjectRequest, resp *objectplanmodifier.RequiresReplaceIfFuncResponse) {
		resp.RequiresReplace = req.PlanValue.IsUnknown() || req.PlanValue.IsNull() != req.StateValue.IsNull()
	}
	return schema.SingleNestedAttribute{
		MarkdownDescription: "Runs the job at the times of a cron expression, and not when it is created. The cluster's head then keeps running. " + replacement,
		Optional:            true,
		PlanModifiers:       []planmodifier.Object{objectplanmodifier.RequiresReplaceIf(isAddedOrRemoved, replacement, replacement)},
		Attributes: attributes{
			"cron": schema.StringAttribute{
				MarkdownDescription: "The minute, hour, day of the month, month and day of the week, such as `0 2 * * *`. " +
					"Or `@hourly`, `@daily`, `@weekly`, `@monthly` or `@yearly`.",
				Required: true, Validators: checkString("cron expression", cron.CheckExpression),
			},
			"time_zone": schema.StringAttribute{
				MarkdownDescription: "The zone of those times, by its IANA name, such as `Europe/Berlin`. Defaults to `UTC`.",
				Optional:            true, Validators: append(checkString("time zone", cron.CheckZone), notEmpty...),
			},
			"overlap": schema.StringAttribute{
				MarkdownDescription: "What to do when a run is due and an earlier one has not finished: " +
					"`skip` the new run (the default), `replace` the earlier one, or `allow` both.",
				Optional:   true,
				Validators: []validator.String{stringvalidator.OneOf(convertEach(fleet.Overlaps, func(o fleet.Overlap) string { return string(o) })...)},
			},
			"starting_deadline": schema.StringAttribute{
				MarkdownDescription: "How long after its due time a run may still start, for example when the head was down. At least `10s`. " +
					"By default the latest missed run starts, however late it is.",
				Optional: true, Validators: checkString("duration", fleet.CheckStartingDeadline),
			},
		},
	}
}

func (m *scheduleModel) spec() *fleet.Schedule {
	if m == nil {
		return nil
	}
	return &fleet.Schedule{
		Cron: m.Cron.ValueString(), TimeZone: m.TimeZone.ValueString(),
		Overlap: fleet.Overlap(m.Overlap.ValueString()), StartingDeadline: fleet.Duration(m.StartingDeadline.ValueString()),
	}
}

func scheduleOf(spec *fleet.Schedule) *scheduleModel {
	if spec == nil {
		return nil
	}
	return &scheduleModel{
		Cron: stringOrNull(spec.Cron), TimeZone: stringOrNull(spec.TimeZone),
		Overlap: stringOrNull(spec.Overlap), StartingDeadline: stringOrNull(spec.StartingDeadline),
	}
}

// checkScheduledJob refuses the attributes that a job with a schedule cannot have.
func checkScheduledJob(diags *diag.Diagnostics, m jobModel) {
	if m.WaitForCompletion.ValueBool() {
		diags.AddAttributeError(path.Root("wait_for_completion"), "Apply cannot wait for a scheduled job",
			"A job with a schedule runs at its due times, not during the apply. Remove wait_for_completion, and follow the job with rayfleet runs.")
	}
	const summary, reason = "A scheduled job may not terminate the head", " terminates the head, and a cluster without a head cannot start the next run. "
	const remedy = `the policy "delete_workers", which terminates every worker until the next run is due.`
	if policy := fleet.Policy(m.DeletionPolicy.ValueString()); policy.EndsHead() {
		diags.AddAttributeError(path.Root("deletion_policy"), summary, string(policy)+reason+"Use "+remedy)
	}
	if m.ShutdownAfterJobFinishes != nil && *m.ShutdownAfterJobFinishes {
		diags.AddAttributeError(path.Root("shutdown_after_job_finishes"), summary, "shutdown_after_job_finishes"+reason+"Replace it with deletion_policy, and use "+remedy)
	}
	for i, rule := range m.DeletionRules {
		if rule.Policy.EndsHead() {
			diags.AddAttributeError(path.Root("deletion_rules").AtListIndex(i), summary, string(rule.Policy)+reason+"Use "+remedy)
		}
	}
}
