package cloud

import "github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"

// CheckNetworkCloud returns a Refusal if a cluster has the network attribute of another cloud than the provider's.
func CheckNetworkCloud(network fleet.Network, providerCloud string) error {
	if other := network.Cloud(); other != "" && other != providerCloud {
		return Refuse(BadRequest, "the cluster has the attribute %s, but the provider uses the %s cloud; "+
			"set %[1]s in the provider block, or remove it from the cluster", other, providerCloud)
	}
	return nil
}
