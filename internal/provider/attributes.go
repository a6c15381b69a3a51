package provider

import (
	"context"
	"math/big"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/defaults"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/numberdefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const defaultTimeout = 30 * time.Minute

type attributes = map[string]schema.Attribute

var (
	keepsState = []planmodifier.String{stringplanmodifier.UseStateForUnknown()}
	replaces   = []planmodifier.String{stringplanmodifier.RequiresReplace()}
)

// commonAttributes are those of every resource.
func commonAttributes(idDescription, deleteDefault string) attributes {
	timeout := func(operation, fallback string) schema.Attribute {
		return schema.StringAttribute{
			MarkdownDescription: "How long " + operation + " may take. Defaults to " + fallback + ".",
			Optional:            true, Validators: validDuration,
		}
	}
	return attributes{
		"id": schema.StringAttribute{MarkdownDescription: idDescription, Computed: true, PlanModifiers: keepsState},
		"creation_id": schema.StringAttribute{
			MarkdownDescription: "A random ID that tells this resource from an earlier or a later one of the same name. " +
				"Updates and deletes act only on the one that has it. It is null for a resource that version 0.1.0 created.",
			Computed: true, PlanModifiers: keepsState,
		},
		"store": schema.StringAttribute{
			MarkdownDescription: "The store that holds this resource, as the commands take it in `--store`.",
			Computed:            true, PlanModifiers: keepsState,
		},
		"store_id": schema.StringAttribute{
			MarkdownDescription: "The store's random ID. A provider that is pointed at another store fails, instead of reading this resource as gone.",
			Computed:            true, PlanModifiers: keepsState,
		},
		"timeouts": schema.SingleNestedAttribute{
			MarkdownDescription: "Bounds on Terraform's waits, as durations such as `\"30m\"`.",
			Optional:            true,
			Attributes: attributes{
				"create": timeout("creating", "30 minutes"),
				"update": timeout("updating", "30 minutes"),
				"delete": timeout("deleting", deleteDefault),
			},
		},
	}
}

func defaultCount(count float64) defaults.Number {
	return numberdefault.StaticBigFloat(big.NewFloat(count))
}

func waitForReadyAttribute(what string) schema.Attribute {
	return schema.BoolAttribute{
		MarkdownDescription: "Whether apply waits until " + what + ". Defaults to `true`.",
		Optional:            true, Computed: true, Default: booldefault.StaticBool(true),
	}
}

type timeoutsModel struct {
	Create types.String `tfsdk:"create"`
	Update types.String `tfsdk:"update"`
	Delete types.String `tfsdk:"delete"`
}

// orDefaults lets a missing timeouts attribute be read like an empty one.
func (m *timeoutsModel) orDefaults() timeoutsModel {
	if m == nil {
		return timeoutsModel{}
	}
	return *m
}

func (m *timeoutsModel) spec() *fleet.Timeouts {
	if m == nil {
		return nil
	}
	return &fleet.Timeouts{
		Create: fleet.Duration(m.Create.ValueString()), Update: fleet.Duration(m.Update.ValueString()), Delete: fleet.Duration(m.Delete.ValueString()),
	}
}

func timeoutsOf(spec *fleet.Timeouts) *timeoutsModel {
	if spec == nil {
		return nil
	}
	return &timeoutsModel{Create: stringOrNull(spec.Create), Update: stringOrNull(spec.Update), Delete: stringOrNull(spec.Delete)}
}

// within bounds a context by a configured timeout, or else by the fallback.
func within(ctx context.Context, configured types.String, fallback time.Duration) (context.Context, context.CancelFunc) {
	if configured.IsNull() {
		return context.WithTimeout(ctx, fallback)
	}
	return context.WithTimeout(ctx, fleet.Duration(configured.ValueString()).Length())
}
