package provider

import (
	"github.com/hashicorp/terraform-plugin-framework-validators/float64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/objectvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// instanceTypesModel is how a node type allows several instance types.
type instanceTypesModel struct {
	InstanceTypes []string           `tfsdk:"instance_types"`
	Requirements  *requirementsModel `tfsdk:"instance_requirements"`
}

type requirementsModel struct {
	CPUs         *rangeModel  `tfsdk:"cpus"`
	MemoryGB     *rangeModel  `tfsdk:"memory_gb"`
	GPUs         *rangeModel  `tfsdk:"gpus"`
	Accelerators []string     `tfsdk:"accelerators"`
	Architecture types.String `tfsdk:"architecture"`
	Families     []string     `tfsdk:"families"`
	Exclude      []string     `tfsdk:"exclude"`
}

type rangeModel struct {
	Min types.Float64 `tfsdk:"min"`
	Max types.Float64 `tfsdk:"max"`
}

func instanceTypesAttributes() attributes {
	// One price for types of different sizes would make the largest look cheapest.
	single := []path.Expression{path.MatchRoot("instance_type"), path.MatchRoot("hourly_price")}
	names := filledTextList("The instance types that the node type's groups may launch, in place of `instance_type`. A group launches the cheapest mix of them. "+
		"Removing a type replaces only the nodes of that type.", checkString("instance type", checkInstanceType))
	names.Validators = append(names.Validators, listvalidator.ConflictsWith(single...))
	validPattern := checkString("pattern", fleet.CheckPattern)
	return attributes{
		"instance_types": names,
		"instance_requirements": schema.SingleNestedAttribute{
			MarkdownDescription: "Allows every instance type that meets all of these requirements, in place of `instance_type`. " +
				"The types are looked up when the node type is created, and when its machine is edited.",
			Optional:   true,
			Validators: []validator.Object{objectvalidator.ConflictsWith(append(single, path.MatchRoot("instance_types"), path.MatchRoot("gpus"))...)},
			Attributes: attributes{
				"cpus":         rangeAttribute("The number of vCPUs."),
				"memory_gb":    rangeAttribute("The machine's memory, in GiB."),
				"gpus":         rangeAttribute("The number of GPUs that the type comes with."),
				"accelerators": filledTextList("The accelerator types to choose from, as in the label `ray.io/accelerator-type`, such as `L4` or `A10G`.", notEmpty),
				"architecture": schema.StringAttribute{
					MarkdownDescription: "`amd64` or `arm64`. Defaults to `" + fleet.DefaultArchitecture + "`. The local cloud ignores it.",
					Optional:            true, Validators: []validator.String{stringvalidator.OneOf("amd64", "arm64")},
				},
				"families": filledTextList("The families to choose from, such as `m7i` or `n2`. A `*` stands for any characters.", validPattern),
				"exclude":  textListAttribute("Families or instance types to leave out. A `*` stands for any characters.", validPattern),
			},
		},
	}
}

// filledTextList is an optional list that refuses to be empty, which could mean either all or none.
func filledTextList(description string, each []validator.String) schema.ListAttribute {
	list := textListAttribute(description, each)
	list.Validators = append(list.Validators, listvalidator.SizeAtLeast(1))
	return list
}

func rangeAttribute(description string) schema.Attribute {
	bound := func(description string) schema.Attribute {
		return schema.Float64Attribute{MarkdownDescription: description, Optional: true, Validators: []validator.Float64{float64validator.AtLeast(0)}}
	}
	return schema.SingleNestedAttribute{
		MarkdownDescription: description, Optional: true,
		Attributes: attributes{"min": bound("The least that matches."), "max": bound("The most that matches.")},
	}
}

func (m *requirementsModel) spec() *fleet.Requirements {
	if m == nil {
		return nil
	}
	return &fleet.Requirements{
		CPUs: m.CPUs.spec(), MemoryGB: m.MemoryGB.spec(), GPUs: m.GPUs.spec(),
		Accelerators: m.Accelerators, Architecture: m.Architecture.ValueString(), Families: m.Families, Exclude: m.Exclude,
	}
}

func requirementsOf(spec *fleet.Requirements) *requirementsModel {
	if spec == nil {
		return nil
	}
	return &requirementsModel{
		CPUs: rangeOf(spec.CPUs), MemoryGB: rangeOf(spec.MemoryGB), GPUs: rangeOf(spec.GPUs),
		Accelerators: spec.Accelerators, Architecture: stringOrNull(spec.Architecture), Families: spec.Families, Exclude: spec.Exclude,
	}
}

func (m *rangeModel) spec() *fleet.Range {
	if m == nil {
		return nil
	}
	return &fleet.Range{Min: m.Min.ValueFloat64Pointer(), Max: m.Max.ValueFloat64Pointer()}
}

func rangeOf(spec *fleet.Range) *rangeModel {
	if spec == nil {
		return nil
	}
	return &rangeModel{Min: types.Float64PointerValue(spec.Min), Max: types.Float64PointerValue(spec.Max)}
}
