// Package provider holds the Terraform schemas, plans and diagnostics. Package lifecycle does the work of each create, update and delete.
package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

// Address is the provider's source address.
const Address = "registry.terraform.io/rayfleet/rayfleet"

type rayfleet struct {
	version         string
	plannedClusters plannedClusters
}

// New returns the provider's factory.
func New(version string) func() provider.Provider {
	return func() provider.Provider { return &rayfleet{version: version} }
}

func (p *rayfleet) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName, resp.Version = "rayfleet", p.version
}

func (p *rayfleet) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Runs autoscaling Ray clusters on EC2 or Compute Engine, without Kubernetes. With no settings it uses the local cloud, " +
			"whose VMs are process trees on the Linux machine that runs Terraform.",
		Attributes: cloudAttributes(),
	}
}

func (p *rayfleet) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	// An unknown setting must not be taken for its default, so resources get no connection until it is known.
	if !req.Config.Raw.IsFullyKnown() {
		return
	}
	cloud, settings := readCloudSettings(ctx, req.Config, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}
	// The clients outlive this call.
	if shared, err := settings.connect(context.WithoutCancel(ctx)); !failed(&resp.Diagnostics, "Cannot configure the provider", lifecycle.AtAttribute(cloud, err)) {
		shared.Version = p.version
		resp.ResourceData, resp.DataSourceData = shared, shared
	}
}

func (p *rayfleet) Resources(context.Context) []func() resource.Resource {
	newClusterResource := func() resource.Resource {
		return &clusterResource{version: p.version, plannedClusters: &p.plannedClusters}
	}
	newNodeType := func() resource.Resource { return newNodeTypeResource(&p.plannedClusters) }
	return []func() resource.Resource{newClusterResource, newNodeType, newWorkerGroupResource, newCapacityRequestResource, newJobResource, newServiceResource}
}

func (p *rayfleet) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{newClusterStatusDataSource}
}
