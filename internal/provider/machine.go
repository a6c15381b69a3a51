package provider

import (
	"context"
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
			MarkdownDescription: "The cloud's name for the kind of VM. It is required, except on the local cloud, where it is only a label.",
			Optional:            true,
			Validators: checkString("instance type", func(name string) error {
				if name == "" {
					return errors.New("the instance type is empty; name one, or leave the attribute out")
				}
				return scheduling.CheckLabelValue(name)
			}),
		},
		"gpus": schema.SingleNestedAttribute{
			MarkdownDescription: "GPUs to attach, on a GCE instance type that has none of its own.",
			Optional:            true,
			Attributes: attributes{
				"type":  textAttribute("Google's name for them, such as `nvidia-tesla-t4`.", true),
				"count": schema.NumberAttribute{MarkdownDescription: "How many.", Required: true, Validators: wholeNumberFrom(1)},
			},
		},
		"resources": schema.MapAttribute{
			MarkdownDescription: "What the node offers to Ray, in whole numbers and in Ray's names and units: `CPU`, `GPU`, `memory` and " +
				"`object_store_memory` in bytes, and any custom name. " + resourceDefaults,
			ElementType: types.Float64Type, Optional: true, Validators: validNodeResources,
		},
		"labels": textMapAttribute("Ray labels of the node, for `label_selector`. They are fixed when the node starts.", validNodeLabels),
	})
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
	return fleet.Merge(machineAttributes("The head has no CPUs or GPUs unless they are given here or `run_tasks` is set."), attributes{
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

// earlierMachine is what the store has of a machine that is looked up again. It is zero for a new one.
type earlierMachine struct {
	// settings include the inherited ones.
	settings fleet.Settings
	info     fleet.InstanceTypeInfo
}

// keepsImage reports whether the machine goes on booting the default image that it has booted so far, so that a new release
// of the image or of Rayfleet changes no node. Another GPU model may need another driver, so it gets today's default.
func (e earlierMachine) keepsImage(info fleet.InstanceTypeInfo) bool {
	before, now := e.info.Defaults, info.Defaults
	sameGPU := (before.Resources[scheduling.GPU] > 0) == (now.Resources[scheduling.GPU] > 0) && before.Labels[scheduling.LabelAccelerator] == now.Labels[scheduling.LabelAccelerator]
	return e.settings.UsesDefaultImage() && e.info.DefaultImage != "" && e.info.Architecture == info.Architecture && sameGPU
}

// renewUnusedImage gives today's default image to a GPU node type that boots an image of the user's, so no node changes.
// Version 0.1.0 stored a default with no driver, which the node type would boot once the cluster's image is removed.
func (c *connection) renewUnusedImage(ctx context.Context, nodeType *fleet.NodeTypeSpec, inherited fleet.Settings) {
	machine := nodeType.Machine
	if machine.Settings = machine.Over(inherited); machine.UsesDefaultImage() || nodeType.InstanceTypeInfo.Defaults.Resources[scheduling.GPU] == 0 {
		return
	}
	// A failed lookup must not stop an upgrade.
	if info, err := c.Cloud.Describe(ctx, machine); err == nil && info.DefaultImage != "" {
		nodeType.InstanceTypeInfo.DefaultImage, nodeType.InstanceTypeInfo.DefaultImageGB, nodeType.InstanceTypeInfo.NoGPUDriver = info.DefaultImage, info.DefaultImageGB, info.NoGPUDriver
	}
}

// describe looks a machine up, and makes sure that there is an agent for it.
func (c *connection) describe(ctx context.Context, machine fleet.Machine, inherited fleet.Settings, earlier earlierMachine) (fleet.InstanceTypeInfo, error) {
	machine.Settings = machine.Over(inherited)
	info, err := c.Cloud.Describe(ctx, machine)
	if err != nil {
		return info, err
	}
	if earlier.keepsImage(info) {
		info.DefaultImage, info.DefaultImageGB = earlier.info.DefaultImage, earlier.info.DefaultImageGB
	}
	if earlier.info.Defaults.Labels[scheduling.LabelInstanceType] == machine.InstanceType {
		// Another type of disk has another price and counts against another quota, so an upgrade must not bring it in.
		info.DiskType = earlier.info.DiskType
		// A lookup that fails must not lose a price.
		info.Prices = fleet.Merge(earlier.info.Prices, info.Prices)
	}
	if info.Architecture != "" {
		_, err = agentPath(info.Architecture)
	}
	return info, err
}
