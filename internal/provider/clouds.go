package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	providerschema "github.com/hashicorp/terraform-plugin-framework/provider/schema"
	resourceschema "github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// cloudSchema is the Terraform side of one of backend.Drivers.
type cloudSchema struct {
	// name is the driver's Name.
	name string
	// settings is the cloud's attribute in the provider block, and newSettings returns a pointer to an empty model of it.
	settings    providerschema.SingleNestedAttribute
	newSettings func() cloudSettings
	// network is the cloud's attribute in a cluster.
	network resourceschema.SingleNestedAttribute
	// networkMoves reports whether a plan puts a cluster in a network that its running VMs are not in, which replaces the cluster.
	networkMoves func(ctx context.Context, prior fleet.Network, plan tfsdk.Plan, diags *diag.Diagnostics) bool
}

// cloudSettings is the model of a cloud's attribute in the provider block.
type cloudSettings interface {
	connect(ctx context.Context) (*connection, error)
}

// cloudSchemas has an entry for each of backend.Drivers, in the same order.
var cloudSchemas = []cloudSchema{awsSchema(), gcpSchema()}

// cloudNetworksModel has a field for each cloud, because the framework reads a resource into a struct with a field for each attribute.
type cloudNetworksModel struct {
	AWS *awsNetworkModel `tfsdk:"aws"`
	GCP *gcpNetworkModel `tfsdk:"gcp"`
}

func (m cloudNetworksModel) cloudNetwork() fleet.Network {
	return fleet.Network{AWS: (*fleet.AWSNetwork)(m.AWS), GCP: (*fleet.GCPNetwork)(m.GCP)}
}

func cloudNetworksOf(spec fleet.Network) cloudNetworksModel {
	return cloudNetworksModel{AWS: (*awsNetworkModel)(spec.AWS), GCP: (*gcpNetworkModel)(spec.GCP)}
}
