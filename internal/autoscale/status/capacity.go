package status

import (
	"maps"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// Capacity is what Ray is told that the cluster can grow to. It sums the groups at their largest, and the nodes that belong to none.
// It errs on the high side, because Ray Train fails at once above it. So a suspended or backed-off group counts in full.
func Capacity(c *view.Cluster) raystate.Capacity {
	var capacity raystate.Capacity
	names := map[string]bool{}
	add := func(resources scheduling.Resources, count int, isHead bool) {
		capacity.CPUs += resources[scheduling.CPU].Float() * float64(count)
		capacity.Memory += resources[scheduling.Memory].Float() * float64(count)
		for name := range resources {
			// Each worker has a node:IP of its own, and a large cluster's would make a large report that never stops changing.
			if (isHead || !strings.HasPrefix(name, scheduling.NodePrefix)) && !scheduling.IsImplicit(name) {
				names[name] = true
			}
		}
	}
	for _, g := range c.Groups {
		largest := scheduling.Resources{}
		for _, t := range g.InstanceTypes {
			for name, amount := range t.Expected {
				largest[name] = max(largest[name], amount)
			}
		}
		add(largest, g.Maximum(c.Spec), false)
	}
	for _, node := range c.Ray.Nodes {
		if node.Status == raystate.Dead {
			continue
		}
		// A worker is counted with its group, but Ray may have detected resources on it that its node type does not declare.
		count := 1
		if g := c.Group(node.Labels[scheduling.LabelGroup]); node.VM != "" && g != nil && g.Unusable == nil {
			count = 0
		}
		add(node.Total, count, node.VM == c.Head.VM)
	}
	delete(names, scheduling.CPU)
	delete(names, scheduling.Memory)
	capacity.OtherResources = slices.Sorted(maps.Keys(names))
	return capacity
}
