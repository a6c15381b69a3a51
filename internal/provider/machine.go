package provider

import (
	"errors"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// machineModel is what a head and a node type have in common.
type machineModel struct {
	settingsModel
	InstanceType types.String      `tfsdk:"instance_type"`
	GPUs         *gpusModel        `tfsdk:"gpus"`
	Resources    amountsModel      `tfsdk:"resources"`
	Labels       scheduling.Labels `tfsdk:"labels"`
}

type gpusModel struct {
	Type  string `tfsdk:"type"`
	Count int    `tfsdk:"count"`
}

func machineAttributes(resourceDefaults string) attributes {
	return fleet.Merge(settingsAttributes(), attributes{
		"instance_type": schema.StringAttribute{
			MarkdownDescription: "The EC2 instance type or GCE machine type. On the local cloud it is optional, and is a key of `local.instance_types`, or only a label if there is no such list.",
			Optional:            true,
			Validators:          checkString("instance type", checkInstanceType),
		},
		"gpus": schema.SingleNestedAttribute{
			MarkdownDescription: "GPUs to attach to a GCE machine type that has none built in.",
			Optional:            true,
			Attributes: attributes{
				"type":  textAttribute("The accelerator type, such as `nvidia-tesla-t4`.", true),
				"count": schema.NumberAttribute{MarkdownDescription: "The number of GPUs.", Required: true, Validators: wholeNumberFrom(1)},
			},
		},
		"resources": schema.MapAttribute{
			MarkdownDescription: "The node's Ray resources, as whole numbers: `CPU`, `GPU`, `memory`, `object_store_memory` and any custom name. " +
				"Memory is in bytes. " + resourceDefaults,
			ElementType: types.Float64Type, Optional: true, Validators: validNodeResources,
		},
		"labels": textMapAttribute("Ray labels of the node, for `label_selector`. They are fixed when the node starts.", validNodeLabels),
	})
}

func checkInstanceType(name string) error {
	if name == "" {
		return errors.New("the instance type is empty; name one, or leave the attribute out")
	}
	return scheduling.CheckLabelValue(name)
}

func (m machineModel) machine() fleet.Machine {
	return fleet.Machine{
		InstanceType: m.InstanceType.ValueString(), GPUs: (*fleet.GPUs)(m.GPUs), Resources: m.Resources.spec(), Labels: m.Labels, Settings: m.settings(),
	}
}

func machineOf(spec fleet.Machine) machineModel {
	return machineModel{
		InstanceType: stringOrNull(spec.InstanceType), GPUs: (*gpusModel)(spec.GPUs),
		Resources: amountsOf(spec.Resources), Labels: spec.Labels, settingsModel: settingsOf(spec.Settings),
	}
}

type headModel struct {
	machineModel
	RunTasks types.Bool `tfsdk:"run_tasks"`
}

func headAttributes() attributes {
	return fleet.Merge(machineAttributes("Ray sees no CPUs or GPUs on the head unless you give them here or set `run_tasks`."), attributes{
		"run_tasks": schema.BoolAttribute{
			MarkdownDescription: "Offers the head's own CPUs and GPUs to Ray, so that tasks and actors run on it. Defaults to `false`.", Optional: true,
		},
	})
}

func (m *headModel) machine() fleet.Machine {
	if m == nil {
		return fleet.Machine{}
	}
	machine := m.machineModel.machine()
	machine.RunTasks = m.RunTasks.ValueBoolPointer()
	return machine
}

func headOf(spec fleet.Machine) headModel {
	return headModel{machineModel: machineOf(spec), RunTasks: types.BoolPointerValue(spec.RunTasks)}
}
