package local

import "github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"

// PriceList holds the instance types that the user has made up, by name. While it is empty, any name is only a label.
type PriceList map[string]InstanceType

// InstanceType is one entry of a PriceList.
type InstanceType struct {
	// Resources are declared to Ray, whatever this machine has.
	Resources fleet.Amounts
	// Prices are per hour.
	Prices map[fleet.Market]float64
}
