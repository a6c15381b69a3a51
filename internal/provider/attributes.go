package provider

import (
	"context"
	"math/big"

	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/defaults"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/numberdefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

type attributes = map[string]schema.Attribute

var (
	keepsState = []planmodifier.String{stringplanmodifier.UseStateForUnknown()}
	replaces   = []planmodifier.String{stringplanmodifier.RequiresReplace()}
)

// commonAttributes are those of every resource.
func commonAttributes(ctx context.Context, idDescription, deleteDefault string) attributes {
	return attributes{
		"id": schema.StringAttribute{MarkdownDescription: idDescription, Computed: true, PlanModifiers: keepsState},
		"creation_id": schema.StringAttribute{
			MarkdownDescription: "A random ID that distinguishes this resource from earlier and later ones of the same name. " +
				"An update or a delete changes only the resource with this ID. It is null for a resource that version 0.1.0 created.",
			Computed: true, PlanModifiers: keepsState,
		},
		"store": schema.StringAttribute{
			MarkdownDescription: "The store that holds this resource. Pass it to the `rayfleet` commands as `--store`.",
			Computed:            true, PlanModifiers: keepsState,
		},
		"store_id": schema.StringAttribute{
			MarkdownDescription: "The store's random ID. If the provider is pointed at another store, it fails instead of treating this resource as deleted.",
			Computed:            true, PlanModifiers: keepsState,
		},
		"timeouts": timeoutsAttribute(ctx, deleteDefault),
	}
}

func defaultCount(count float64) defaults.Number {
	return numberdefault.StaticBigFloat(big.NewFloat(count))
}

func waitForReadyAttribute(description string) schema.Attribute {
	return schema.BoolAttribute{
		MarkdownDescription: description + " Defaults to `true`.",
		Optional:            true, Computed: true, Default: booldefault.StaticBool(true),
	}
}

func textAttribute(description string, required bool) schema.StringAttribute {
	return schema.StringAttribute{MarkdownDescription: description, Required: required, Optional: !required, Validators: notEmpty}
}

func textListAttribute(description string, each []validator.String) schema.ListAttribute {
	return schema.ListAttribute{
		MarkdownDescription: description, ElementType: types.StringType, Optional: true,
		Validators: []validator.List{listvalidator.NoNullValues(), listvalidator.ValueStringsAre(each...)},
	}
}

func textMapAttribute(description string, validators []validator.Map) schema.Attribute {
	return schema.MapAttribute{MarkdownDescription: description, ElementType: types.StringType, Optional: true, Validators: validators}
}

// requiredTextList is a list of at least one string.
func requiredTextList(description string) schema.Attribute {
	list := textListAttribute(description, notEmpty)
	list.Optional, list.Required, list.Validators = false, true, append(list.Validators, listvalidator.SizeAtLeast(1))
	return list
}

func switchAttribute(description string) schema.Attribute {
	return schema.BoolAttribute{MarkdownDescription: description + " Defaults to `false`.", Optional: true, Computed: true, Default: booldefault.StaticBool(false)}
}

func durationAttribute(description string) schema.Attribute {
	return schema.StringAttribute{MarkdownDescription: description, Optional: true, Validators: validDuration}
}
