package provider

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/backend"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func TestEveryDriverHasASchema(t *testing.T) {
	var drivers []string
	for _, d := range backend.Drivers {
		drivers = append(drivers, d.Name)
		var network fleet.Network
		if err := json.Unmarshal(fmt.Appendf(nil, "{%q: {}}", d.Name), &network); err != nil || networkOf(network).network().Cloud() != d.Name {
			t.Errorf("cloudNetworksModel loses the network of %s: %v", d.Name, err)
		}
	}
	if schemas := cloudNames(cloudSchemas); !slices.Equal(schemas, drivers) {
		t.Errorf("cloudSchemas has %v, and backend.Drivers has %v", schemas, drivers)
	}
}
