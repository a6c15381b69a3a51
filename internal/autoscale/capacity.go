package autoscale

import (
	"maps"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// capacity sums the groups at their largest, and the nodes that belong to none.
// It errs on the high side, because Ray Train fails at once above it. So a suspended or backed-off group counts in full.
func (d *decider) capacity() fleet.RayCapacity {
	var capacity fleet.RayCapacity
	names := map[string]bool{}
	add := func(resources fleet.Resources, count int, isHead bool) {
		capacity.CPUs += resources[fleet.CPU].Float() * float64(count)
		capacity.Memory += resources[fleet.Memory].Float() * float64(count)
		for name := range resources {
			// Each worker has a node:IP of its own, and a large cluster's would make a large report that never stops changing.
			if (isHead || !strings.HasPrefix(name, fleet.NodePrefix)) && !fleet.IsImplicit(name) {
				names[name] = true
			}
		}
	}
	for _, g := range sortedValues(d.groups) {
		add(g.expected, g.Maximum(d.cluster), false)
	}
	for _, node := range d.Ray.Nodes {
		if node.Status == fleet.RayDead {
			continue
		}
		// A worker is counted with its group, but Ray may have detected resources on it that its node type does not declare.
		count := 1
		if g := d.groups[node.Labels[fleet.LabelGroup]]; node.VM != "" && g != nil && g.unusable == "" {
			count = 0
		}
		add(node.Total, count, node.VM == d.HeadVM)
	}
	delete(names, fleet.CPU)
	delete(names, fleet.Memory)
	capacity.OtherResources = slices.Sorted(maps.Keys(names))
	return capacity
}
