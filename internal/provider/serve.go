package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// serveModel has the fields of fleet.ServeOptions.
type serveModel struct {
	Port                  *int                 `tfsdk:"port"`
	OpenToNetwork         *bool                `tfsdk:"open_to_network"`
	TargetGroups          []fleet.BackendGroup `tfsdk:"target_groups"`
	NetworkEndpointGroups []fleet.BackendGroup `tfsdk:"network_endpoint_groups"`
}

func serveAttribute() schema.Attribute {
	return schema.SingleNestedAttribute{
		MarkdownDescription: "Where Ray Serve's proxies listen, once the cluster has a `rayfleet_service`. " +
			"Changing the port or `open_to_network` restarts Serve, which interrupts every service. See [Services](../guides/services.md).",
		Optional: true,
		Attributes: attributes{
			"port": schema.NumberAttribute{
				MarkdownDescription: "The HTTP port. Defaults to `8000`.", Optional: true, Validators: wholeNumberBetween(1, fleet.MaxPort),
			},
			"open_to_network": schema.BoolAttribute{
				MarkdownDescription: "Whether the proxies listen on every interface. Serve asks for no token, so anyone who can reach the port can call every application. " +
					"By default they listen on loopback only. On the local cloud they always do.",
				Optional: true,
			},
			"target_groups": backendGroupsAttribute("On AWS, the ARNs of target groups", fleet.CheckTargetGroup),
			"network_endpoint_groups": backendGroupsAttribute("On Google Cloud, the IDs of zonal network endpoint groups, at least one for each of the cluster's zones,",
				fleet.CheckEndpointGroup),
		},
	}
}

func backendGroupsAttribute(groups string, check func(string) error) schema.Attribute {
	list := textListAttribute(groups+" with which the autoscaler registers the healthy proxies. The proxies then listen on every interface. "+
		"See [Load balancers](../guides/load-balancers.md).", checkString("group", check))
	list.Validators = append(list.Validators, listvalidator.UniqueValues())
	return list
}

func (m *serveModel) options() *fleet.ServeOptions { return (*fleet.ServeOptions)(m) }

// warnOfServeRestart warns if the plan moves Serve to another address while it runs services.
func (c *connection) warnOfServeRestart(ctx context.Context, req resource.ModifyPlanRequest, prior, planned clusterModel, diags *diag.Diagnostics) {
	before, after := prior.Serve.options(), planned.Serve.options()
	if req.State.Raw.IsNull() || before.ListenAddress("") == after.ListenAddress("") {
		return
	}
	if cluster, err := c.cluster(ctx, prior.ID, prior.storeModel); err == nil {
		if specs, err := cluster.Specs(ctx); err == nil && !specs.HasServices() {
			return
		}
	}
	diags.AddAttributeWarning(path.Root("serve"), "Serve will restart",
		"Serve reads its address only when it starts. Requests to every service fail until the autoscaler has deployed it again.")
}
