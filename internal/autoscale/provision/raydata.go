package provision

import (
	"cmp"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// dataBusyShare is the use of a resource at which Ray Data, by default, asks for more nodes.
const dataBusyShare = 0.75

// nodeSize is a node's CPUs and GPUs. Its memory is left out, because Ray measures a different amount on every machine.
type nodeSize struct{ cpus, gpus scheduling.Quantity }

func sizeOf(resources scheduling.Resources) nodeSize {
	return nodeSize{cpus: resources[scheduling.CPU], gpus: resources[scheduling.GPU]}
}

// dataDemands turns the nodes that Ray Data asks for into demand.
// When any one resource runs short, Data asks for one more of every node, so only the workers that are in use get to grow.
func dataDemands(c *view.Cluster, removals view.Removals) []scheduling.Demand {
	if len(c.Ray.DataNodes) == 0 {
		return nil
	}
	workers, hasCPUWorker := map[nodeSize][]*view.Worker{}, false
	for _, w := range removals.Staying(c.Workers) {
		if w.InRay() {
			size := sizeOf(w.Node.Total)
			workers[size] = append(workers[size], w)
			hasCPUWorker = hasCPUWorker || size.cpus > 0 && !w.Node.Total.HasAccelerator()
		}
	}
	cpuWorkers := []scheduling.Selector{cpuWorkerSelector(c)}
	var demands []scheduling.Demand
	kept := map[nodeSize]bool{}
	for _, demand := range c.Ray.DataNodes {
		size := sizeOf(demand.Resources)
		running := workers[size]
		if size.gpus == 0 {
			demand.Selectors = cpuWorkers
		}
		switch {
		case len(running) == 0 || demand.Resources[scheduling.Memory] == 0:
			// This is the CPU that stands for a first worker, a node that is leaving, or one that joined by itself.
			if size.gpus == 0 && !hasCPUWorker && !kept[size] {
				demand.Resources, demand.Count, kept[size] = scheduling.Resources{scheduling.CPU: scheduling.One}, 1, true
				demands = append(demands, demand)
			}
		case size.gpus == 0 && !slices.ContainsFunc(running, isCPUWorker):
			// Data does not hold back tasks that need other accelerators than GPUs, so they are pending demand.
		case size.gpus == 0 && !slices.ContainsFunc(running, isIdle), size.gpus > 0 && gpusAreBusy(running):
			demand.Resources = withExpectedMemory(c, demand.Resources, running)
			demands = append(demands, demand)
		case !kept[size]:
			demand.Resources, demand.Count, kept[size] = size.resources(), len(running), true
			demands = append(demands, demand)
		}
	}
	return scheduling.MergeDemands(demands)
}

// pendingDemands keeps CPU work from launching accelerator nodes while Ray Data is active.
// Data submits as many tasks as the sum of the free CPUs allows, so some always wait, and would go on launching nodes until every group is full.
// Work that no CPU worker can hold beside its actors may still launch any node, because otherwise it would wait for ever.
func pendingDemands(c *view.Cluster, removals view.Removals) []scheduling.Demand {
	if !c.Ray.DataIsActive {
		return c.Ray.Demands
	}
	cpuWorkers := slices.DeleteFunc(removals.Staying(c.Workers), func(w *view.Worker) bool {
		return !w.InRay() || !isCPUWorker(w) || len(w.Node.PlacementGroups) > 0
	})
	demands, selectors := slices.Clone(c.Ray.Demands), []scheduling.Selector{cpuWorkerSelector(c)}
	for i, demand := range demands {
		fitsAfterTasks := func(w *view.Worker) bool { return w.Node.Total.Covers(w.Node.Actors.Resources.Plus(demand.Resources)) }
		if len(demand.Selectors) == 0 && slices.ContainsFunc(cpuWorkers, fitsAfterTasks) {
			demands[i].Selectors = selectors
		}
	}
	return demands
}

func (s nodeSize) resources() scheduling.Resources {
	resources := scheduling.Resources{}
	if s.cpus > 0 {
		resources[scheduling.CPU] = s.cpus
	}
	if s.gpus > 0 {
		resources[scheduling.GPU] = s.gpus
	}
	return resources
}

func isCPUWorker(w *view.Worker) bool { return !w.Node.Total.HasAccelerator() }

func isIdle(w *view.Worker) bool { return w.Is(raystate.Idle) }

// cpuWorkerSelector excludes the groups and instance types with accelerators, and the head, which Data does not count among the nodes that it asks for.
func cpuWorkerSelector(c *view.Cluster) scheduling.Selector {
	excluded, excludedTypes := []string{fleet.HeadGroup}, []string(nil)
	for _, g := range c.Groups {
		switch withAccelerators := typesWithAccelerators(g); {
		case len(withAccelerators) == 0:
		case len(withAccelerators) == len(g.InstanceTypes):
			excluded = append(excluded, g.Name)
		default:
			excludedTypes = append(excludedTypes, withAccelerators...)
		}
	}
	constraints := []scheduling.Constraint{scheduling.NewConstraint(scheduling.LabelGroup, true, excluded...)}
	if len(excludedTypes) > 0 {
		constraints = append(constraints, scheduling.NewConstraint(scheduling.LabelInstanceType, true, excludedTypes...))
	}
	return scheduling.NewSelector(constraints...)
}

func typesWithAccelerators(g *view.Group) (names []string) {
	for _, t := range g.InstanceTypes {
		if t.Expected.HasAccelerator() {
			names = append(names, t.Template.InstanceType)
		}
	}
	return names
}

// gpusAreBusy reports whether Data could be short of these workers' GPUs.
// It skips the workers whose GPUs are known to do other work: Train and Tune use placement groups, and Serve uses actors of its own.
// Data counts those GPUs as free, so if it needs them its tasks become pending demand.
func gpusAreBusy(workers []*view.Worker) bool {
	busy := false
	for _, w := range workers {
		if len(w.Node.PlacementGroups) > 0 || w.Node.Actors.NonDataGPU {
			continue
		}
		if w.Node.Available[scheduling.GPU].Float() > (1-dataBusyShare)*w.Node.Total[scheduling.GPU].Float() {
			return false
		}
		busy = true
	}
	return busy
}

// withExpectedMemory lowers a worker's measured memory to what the next node of its type will have.
// A few bytes more would launch a larger node, or none. If that worker has left since Data asked, the others of its size stand in.
func withExpectedMemory(c *view.Cluster, resources scheduling.Resources, sameSize []*view.Worker) scheduling.Resources {
	memory := resources[scheduling.Memory]
	if i := slices.IndexFunc(sameSize, func(w *view.Worker) bool { return w.Node.Total[scheduling.Memory] == memory }); i >= 0 {
		sameSize = sameSize[i : i+1]
	}
	var expected scheduling.Quantity
	for _, w := range sameSize {
		g := c.Group(w.Group)
		if g == nil || len(g.InstanceTypes) == 0 {
			continue
		}
		if t := g.TypeByHash(w.LaunchHash); t != nil || !g.IsFlexible() {
			expected = max(expected, cmp.Or(t, g.InstanceTypes[0]).Expected[scheduling.Memory])
		}
	}
	return fleet.Merge(resources, scheduling.Resources{scheduling.Memory: min(memory, cmp.Or(expected, memory))})
}
