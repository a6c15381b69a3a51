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
		info := t.Matches[name]
		each = append(each, NodeTypeSpec{
			Identity: t.Identity, Machine: t.Machine.OfType(name), HourlyPrice: t.HourlyPrice, InstanceTypeInfo: info, Agent: t.Agents[info.Architecture],
		})
	}
	return each
}

// leastPerNode returns the lowest price and the least of each resource among the instance types. An unknown price counts as zero.
func (t NodeTypeSpec) leastPerNode(cluster ClusterSpec) (price float64, resources scheduling.Resources) {
	for i, one := range t.PerInstanceType() {
		// A node type that does not resolve launches nothing, and so counts for nothing.
		template, _ := one.Template(cluster)
		own := orZero(one.Price(template.Market))
		if i == 0 {
			price, resources = own, template.Shape.Resources
		}
		price = min(price, own)
		for name, amount := range resources {
			resources[name] = min(amount, template.Shape.Resources[name])
		}
	}
	return price, resources
}

// CommonShape returns the resources and labels that are the same for all of the node type's instance types.
func (t NodeTypeSpec) CommonShape(cluster ClusterSpec) (common Shape) {
	for i, one := range t.PerInstanceType() {
		// The error was checked when the spec was written.
		template, _ := one.Template(cluster)
		if i == 0 {
			common = template.Shape
		}
		keepEqual(common.Resources, template.Shape.Resources)
		keepEqual(common.Labels, template.Shape.Labels)
	}
	return common
}

func keepEqual[M ~map[string]V, V comparable](kept, other M) {
	maps.DeleteFunc(kept, func(key string, value V) bool {
		its, has := other[key]
		return !has || its != value
	})
}

// EditInstanceType changes what the spec holds of one of its instance types. It edits Matches in place.
func (t *NodeTypeSpec) EditInstanceType(name string, edit func(*InstanceTypeInfo)) {
	if info, found := t.Matches[name]; found {
		edit(&info)
		t.Matches[name] = info
	} else if len(t.Matches) == 0 {
		edit(&t.InstanceTypeInfo)
	}
}
