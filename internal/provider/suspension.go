package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// suspensionModel is what a group and a cluster have in common for being suspended.
type suspensionModel struct {
	Suspend        types.Bool           `tfsdk:"suspend"`
	SuspendOptions *suspendOptionsModel `tfsdk:"suspend_options"`
}

type suspendOptionsModel struct {
	Force       *bool        `tfsdk:"force"`
	GracePeriod types.String `tfsdk:"grace_period"`
}

func suspensionAttributes(description string) attributes {
	return attributes{
		"suspend": switchAttribute(description),
		"suspend_options": schema.SingleNestedAttribute{
			MarkdownDescription: "Limits how long `suspend` waits for running work. By default it waits indefinitely. An edit also applies to a drain in progress.",
			Optional:            true, Validators: []validator.Object{forceOrGrace{"pair of options"}},
			Attributes: attributes{
				"force": schema.BoolAttribute{MarkdownDescription: "Terminates the VMs at once, which ends their running work.", Optional: true},
				"grace_period": schema.StringAttribute{
					MarkdownDescription: "Terminates the VMs this long after the suspension began.", Optional: true, Validators: validDuration,
				},
			},
		},
	}
}

type forceOrGrace struct{ subject }

func (forceOrGrace) ValidateObject(_ context.Context, req validator.ObjectRequest, resp *validator.ObjectResponse) {
	if options := req.ConfigValue.Attributes(); given(req.ConfigValue) && options["force"].Equal(types.BoolValue(true)) && given(options["grace_period"]) {
		resp.Diagnostics.AddAttributeError(req.Path, "force and grace_period conflict",
			"force = true terminates the VMs at once, so grace_period has no effect. Remove one of the two.")
	}
}

func (m suspensionModel) suspension() fleet.Suspension {
	suspension := fleet.Suspension{On: m.Suspend.ValueBool()}
	if options := m.SuspendOptions; options != nil {
		suspension.Options = &fleet.SuspendOptions{Force: options.Force, GracePeriod: fleet.Duration(options.GracePeriod.ValueString())}
	}
	return suspension
}

// warnIfRunning takes the outcome of a check of a suspension. It only warns, because the suspension is stored.
func warnIfRunning(diags *diag.Diagnostics, subject string, err error) {
	if err != nil {
		diags.AddWarning("The suspended "+subject+" still has running VMs", sentence(err))
	}
}

func suspensionOf(spec fleet.Suspension) suspensionModel {
	m := suspensionModel{Suspend: types.BoolValue(spec.On)}
	if options := spec.Options; options != nil {
		m.SuspendOptions = &suspendOptionsModel{Force: options.Force, GracePeriod: stringOrNull(options.GracePeriod)}
	}
	return m
}
