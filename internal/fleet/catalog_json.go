package fleet

import (
	"encoding/json"
	"fmt"
	"maps"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// storedCatalog is the JSON of a Catalog. Hundreds of instance types share a few images, zones and labels, so those are stored once.
type storedCatalog struct {
	Shared []InstanceTypeInfo    `json:"shared"`
	Types  map[string]storedType `json:"types"`
}

type storedType struct {
	// Shared is the index of the rest of the type's description.
	Shared int                 `json:"shared,omitzero"`
	CPU    scheduling.Quantity `json:"cpu,omitzero"`
	Memory scheduling.Quantity `json:"memory,omitzero"`
	Prices map[Market]float64  `json:"prices,omitempty"`
}

// MarshalJSON implements json.Marshaler.
func (c Catalog) MarshalJSON() ([]byte, error) {
	stored, indexes := storedCatalog{Types: make(map[string]storedType, len(c))}, map[string]int{}
	for _, name := range c.Names() {
		info := c[name]
		own := storedType{Prices: info.Prices}
		info.Prices = nil
		own.CPU, info.Defaults.Resources = takeResource(info.Defaults.Resources, scheduling.CPU)
		own.Memory, info.Measured = takeResource(info.Measured, scheduling.Memory)
		// An empty label stands for the type's name.
		if info.Defaults.Labels[scheduling.LabelInstanceType] == name {
			info.Defaults.Labels = Merge(info.Defaults.Labels, scheduling.Labels{scheduling.LabelInstanceType: ""})
		}
		encoded, err := json.Marshal(info)
		if err != nil {
			return nil, err
		}
		var seen bool
		if own.Shared, seen = indexes[string(encoded)]; !seen {
			own.Shared, indexes[string(encoded)] = len(stored.Shared), len(stored.Shared)
			stored.Shared = append(stored.Shared, info)
		}
		stored.Types[name] = own
	}
	return json.Marshal(stored)
}

// takeResource leaves an amount of zero in place, because a launch hash tells that from a missing one.
func takeResource(resources scheduling.Resources, name string) (amount scheduling.Quantity, rest scheduling.Resources) {
	if amount, rest = resources[name], maps.Clone(resources); amount != 0 {
		delete(rest, name)
	}
	return amount, rest
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *Catalog) UnmarshalJSON(data []byte) error {
	var stored storedCatalog
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	*c = make(Catalog, len(stored.Types))
	for name, own := range stored.Types {
		if own.Shared < 0 || own.Shared >= len(stored.Shared) {
			return fmt.Errorf("the instance type %s refers to a description that is missing", name)
		}
		info := stored.Shared[own.Shared]
		info.Prices = own.Prices
		if own.CPU != 0 {
			info.Defaults.Resources = Merge(info.Defaults.Resources, scheduling.Resources{scheduling.CPU: own.CPU})
		}
		if own.Memory != 0 {
			info.Measured = Merge(info.Measured, scheduling.Resources{scheduling.Memory: own.Memory})
		}
		if label, has := info.Defaults.Labels[scheduling.LabelInstanceType]; has && label == "" {
			info.Defaults.Labels = Merge(info.Defaults.Labels, scheduling.Labels{scheduling.LabelInstanceType: name})
		}
		(*c)[name] = info
	}
	return nil
}
