package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

type capacityRequestResource struct {
	member[fleet.RequestSpec, *fleet.RequestSpec]
}

type capacityRequestModel struct {
	memberModel
	Resources amountsModel            `tfsdk:"resources"`
	Quantity  types.Number            `tfsdk:"quantity"`
	Selector  scheduling.SelectorText `tfsdk:"selector"`
	Prefer    scheduling.SelectorText `tfsdk:"prefer"`
}

func newCapacityRequestResource() resource.Resource {
	r := &capacityRequestResource{}
	r.typeName, r.kind = "rayfleet_capacity_request", lifecycle.Requests
	r.newModel = func() specModel[fleet.RequestSpec] { return &capacityRequestModel{} }
	return r
}

func (r *capacityRequestResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "A minimum for the cluster's total capacity, like Ray's `request_resources()`. The autoscaler keeps enough nodes " +
			"to hold it, whether they are busy or idle. Requests do not add up: the same nodes count towards every request, and can run work too. Apply does not wait for the nodes.",
		Attributes: fleet.Merge(memberAttributes(ctx, "request", validName, "30 minutes"), attributes{
			"resources": schema.MapAttribute{
				MarkdownDescription: "The Ray resources of one unit of the request. A unit must fit on one node.",
				ElementType:         types.Float64Type, Required: true, Validators: checkResources(scheduling.CheckAmount),
			},
			"quantity": schema.NumberAttribute{
				MarkdownDescription: "How many units. Defaults to `1`.",
				Optional:            true, Computed: true, Default: defaultCount(1), Validators: validCount,
			},
			"selector": schema.MapAttribute{
				MarkdownDescription: "Labels that the nodes must have. Each value is `v`, `!v`, `in(a,b)`, `!in(a,b)`, `exists()` or `!exists()`.",
				ElementType:         types.StringType, Optional: true, Validators: validSelector,
			},
			"prefer": schema.MapAttribute{
				MarkdownDescription: "Labels that the nodes should have if possible, in the form of `selector`. " +
					"They apply, whatever the price, if a running node has them or a group can launch a node that has them.",
				ElementType: types.StringType, Optional: true, Validators: validSelector,
			},
		}),
	}
}

func (m *capacityRequestModel) declared() fleet.RequestSpec {
	return fleet.RequestSpec{Resources: m.Resources.spec(), Quantity: intOf(m.Quantity), Selector: m.Selector, Prefer: m.Prefer, Timeouts: timeoutsSpec(m.Timeouts)}
}

func (m *capacityRequestModel) load(spec fleet.RequestSpec) {
	m.Resources, m.Quantity = amountsOf(spec.Resources), numberOf(spec.Quantity)
	m.Selector, m.Prefer, m.Timeouts = spec.Selector, spec.Prefer, timeoutsOf(spec.Timeouts)
}
