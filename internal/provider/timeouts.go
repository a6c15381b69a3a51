package provider

import (
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const defaultTimeout = 30 * time.Minute

func timeoutsAttribute(ctx context.Context, deleteDefault string) schema.Attribute {
	attribute := timeouts.Attributes(ctx, timeouts.Opts{
		Create: true, CreateDescription: "How long a create may take. Defaults to 30 minutes.",
		Update: true, UpdateDescription: "How long an update may take. Defaults to 30 minutes.",
		Delete: true, DeleteDescription: "How long a delete may take. Defaults to " + deleteDefault + ".",
	}).(schema.SingleNestedAttribute)
	attribute.MarkdownDescription = "How long Terraform waits for each operation, as a duration such as `\"30m\"`."
	for name, nested := range attribute.Attributes {
		// The library's validator accepts a negative duration.
		duration := nested.(schema.StringAttribute)
		duration.Validators = validDuration
		attribute.Attributes[name] = duration
	}
	return attribute
}

// timeoutGetter is the Create, Update or Delete method of a timeouts.Value.
type timeoutGetter func(ctx context.Context, fallback time.Duration) (time.Duration, diag.Diagnostics)

// withTimeout bounds a context by the configured timeout, or else by the fallback.
func withTimeout(ctx context.Context, configured timeoutGetter, fallback time.Duration, diags *diag.Diagnostics) (context.Context, context.CancelFunc) {
	timeout, more := configured(ctx, fallback)
	diags.Append(more...)
	return context.WithTimeout(ctx, timeout)
}

// timeoutsSpec converts timeouts for the store, which keeps them so that an import plans no change.
func timeoutsSpec(value timeouts.Value) *fleet.Timeouts {
	if value.IsNull() {
		return nil
	}
	get := func(name string) fleet.Duration {
		text, _ := value.Attributes()[name].(types.String)
		return fleet.Duration(text.ValueString())
	}
	return &fleet.Timeouts{Create: get("create"), Update: get("update"), Delete: get("delete")}
}

func timeoutsOf(spec *fleet.Timeouts) timeouts.Value {
	operations := map[string]attr.Type{"create": types.StringType, "update": types.StringType, "delete": types.StringType}
	if spec == nil {
		return timeouts.Value{Object: types.ObjectNull(operations)}
	}
	return timeouts.Value{Object: types.ObjectValueMust(operations, map[string]attr.Value{
		"create": stringOrNull(spec.Create), "update": stringOrNull(spec.Update), "delete": stringOrNull(spec.Delete),
	})}
}
