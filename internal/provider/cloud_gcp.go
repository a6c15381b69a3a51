package provider

import (
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	providerschema "github.com/hashicorp/terraform-plugin-framework/provider/schema"
	resourceschema "github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/backend"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/gcp"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

type gcpModel struct {
	remoteModel
	Project     types.String `tfsdk:"project"`
	Impersonate types.String `tfsdk:"impersonate_service_account"`
}

type gcpNetworkModel struct {
	Subnetwork           string   `tfsdk:"subnetwork"`
	Zones                []string `tfsdk:"zones"`
	NetworkTags          []string `tfsdk:"network_tags"`
	HeadServiceAccount   string   `tfsdk:"head_service_account"`
	WorkerServiceAccount string   `tfsdk:"worker_service_account"`
}

func gcpSchema() cloudSchema {
	return cloudSchema{
		name: gcp.Driver.Name,
		settings: providerschema.SingleNestedAttribute{
			MarkdownDescription: "Runs clusters on Compute Engine, with Application Default Credentials.",
			Attributes: fleet.Merge(remoteAttributes(gcp.Driver.Scheme, "Labels", gcp.Services), providerAttributes{
				"project":                     optionalText("The project of the VMs. Defaults to the project in Google Cloud's environment variables."),
				"impersonate_service_account": optionalText("A service account for Terraform to impersonate. VMs use their own service accounts."),
			}),
		},
		newSettings: func() cloudSettings { return &gcpModel{} },
		network: resourceschema.SingleNestedAttribute{
			MarkdownDescription: "The existing network and service accounts for the cluster's VMs. Required on Google Cloud.",
			Attributes: attributes{
				"subnetwork":             textAttribute("The subnetwork's name, path or URL. Changing to another subnetwork replaces the cluster.", true),
				"zones":                  textListAttribute("Zones, in the order in which to try them. Defaults to all of the region's.", notEmpty),
				"network_tags":           textListAttribute("Network tags, for firewall rules. The VMs must reach each other on every port.", notEmpty),
				"head_service_account":   textAttribute("The email of the head's service account. The autoscaler uses it to launch and delete workers.", true),
				"worker_service_account": textAttribute("The email of the workers' service account.", true),
			},
		},
		networkMoves: gcpNetworkMoves,
	}
}

func (m *gcpModel) connect(ctx context.Context) (*connection, error) {
	storeURL, err := backend.StoreURL(gcp.Driver, m.Store.ValueString())
	if err != nil {
		return nil, err
	}
	bucket, vms, err := gcp.Open(ctx, gcp.Config{
		Store: storeURL, Project: m.Project.ValueString(), Region: m.Region.ValueString(), Impersonate: m.Impersonate.ValueString(), Endpoints: m.Endpoints,
	})
	return newConnection(lifecycle.Backend{Store: bucket, Cloud: vms}, m.DefaultTags), err
}

// gcpNetworkMoves reports whether the plan names another subnetwork.
func gcpNetworkMoves(ctx context.Context, prior fleet.Network, plan tfsdk.Plan, diags *diag.Diagnostics) bool {
	var subnetwork types.String
	diags.Append(plan.GetAttribute(ctx, path.Root("gcp").AtName("subnetwork"), &subnetwork)...)
	return !sameSubnetwork(subnetwork.ValueString(), prior.GCP.Subnetwork)
}

// sameSubnetwork compares two references, each a name, a path or a URL. A URL ends with the path, and the path ends with the name.
func sameSubnetwork(a, b string) bool {
	return a != "" && (strings.HasSuffix("/"+a, "/"+b) || strings.HasSuffix("/"+b, "/"+a))
}
