package fleet

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// Catalog describes instance types, by name.
type Catalog map[string]InstanceTypeInfo

// Names returns the sorted names of the instance types.
func (c Catalog) Names() []string { return slices.Sorted(maps.Keys(c)) }

func (c Catalog) check() error {
	return checkEach(c, func(name string, info InstanceTypeInfo) error {
		if info.Defaults.Resources == nil {
			return fmt.Errorf("its instance type %s has no resources", name)
		}
		return errors.Join(scheduling.CheckLabelValue(name), info.check())
	})
}

// PerInstanceType returns a node type for each instance type that this one allows, sorted by that type's name.
// Each is what this one would be with that instance_type. So its launch hash does not depend on which other types are allowed.
func (t NodeTypeSpec) PerInstanceType() []NodeTypeSpec {
	if len(t.Matches) == 0 {
		return []NodeTypeSpec{t}
	}
	each := make([]NodeTypeSpec, 0, len(t.Matches))
	for _, name := range t.Matches.Names() {
		one := NodeTypeSpec{Identity: t.Identity, Machine: t.Machine, HourlyPrice: t.HourlyPrice, InstanceTypeInfo: t.Matches[name]}
		one.Machine.InstanceType, one.Agent = name, t.Agents[one.InstanceTypeInfo.Architecture]
		each = append(each, one)
	}
	return each
}
