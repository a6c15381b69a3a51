package generate

import (
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// MemoryGiB is a custom resource that stands for memory, which Ray's one-machine provider cannot declare.
const MemoryGiB = "memory_gib"

// Burst is an empty cluster of 13 groups, asked for 15 tasks in 4 shapes. It is small enough to run on real Ray on one machine.
func Burst(seed uint64) binpack.Problem {
	const shapes, tasks, maxReplicas = 4, 15, 30
	var p binpack.Problem
	for _, g := range groupsIn("a") {
		g.Resources, g.Labels, g.Max = withCustomMemory(g.Resources), nil, maxReplicas
		p.Groups = append(p.Groups, g)
	}
	r := newRandom(seed)
	for len(p.Demands) < shapes {
		resources := withCustomMemory(r.task([]string{"a"}).Resources)
		if !slices.ContainsFunc(p.Demands, func(d scheduling.Demand) bool { return maps.Equal(d.Resources, resources) }) {
			p.Demands = append(p.Demands, scheduling.Demand{Resources: resources, Count: 1})
		}
	}
	for range tasks - shapes {
		p.Demands[r.IntN(shapes)].Count++
	}
	return p
}

// withCustomMemory rounds up to whole GiB, because Ray accepts no fraction above 1 of a custom resource.
func withCustomMemory(resources scheduling.Resources) scheduling.Resources {
	resources[MemoryGiB] = scheduling.Units((int64(resources[scheduling.Memory].Float()) + gib - 1) / gib)
	delete(resources, scheduling.Memory)
	return resources
}
