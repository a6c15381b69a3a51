package provision

import (
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// stuckAfter is how long demand may stay pending, although running nodes have room for it, before it is reported.
const stuckAfter = 30 * time.Second

const (
	stuckTask = "a running node has room for it, but Ray has not scheduled it. The likely cause is a " +
		"NodeLabelSchedulingStrategy, because Ray does not show its labels to an autoscaler. Use label_selector instead"
	stuckGPUShare       = "a running node has enough free GPU in total, but probably not on any single GPU, so the autoscaler ignores partly used GPUs for this demand"
	stuckPlacementGroup = "running nodes have room for it, but Ray has not scheduled it. Ray places bundles one at a time, " +
		"so a bundle that fits anywhere may take the only node that fits another bundle. Give each bundle a label selector"
)

// unplacedWait is a period during which pending demand has had room on running nodes, and its queue has not shrunk.
type unplacedWait struct {
	since time.Time
	count int
	// onFragments says that the demand is for a fraction of a GPU, and that its room was on partly used GPUs.
	onFragments bool
}

func (s unplacedWait) isStuck(now time.Time) bool {
	return !s.since.IsZero() && now.Sub(s.since) >= stuckAfter
}

func isGPUShare(demand scheduling.Demand) bool {
	return demand.Resources[scheduling.GPU] > 0 && demand.Resources[scheduling.GPU] < scheduling.One
}

func partlyUsedGPUs(node *raystate.Node) bool {
	return node != nil && node.Available[scheduling.GPU] < node.Total[scheduling.GPU]
}

// hideGPUFragments lets stuck demand for a fraction of a GPU launch a new node. Ray reports only
// the sum over a node's devices, so the demand may seem to fit where no single device has room for it.
func (p *problem) hideGPUFragments(now time.Time, waits map[string]unplacedWait) {
	for _, demand := range p.Demands {
		if !isGPUShare(demand) {
			continue
		}
		if wait := waits[demand.Shape()]; !wait.onFragments || !wait.isStuck(now) {
			continue
		}
		for i := range p.Nodes {
			node := &p.Nodes[i]
			matches := func(selector scheduling.Selector) bool { return selector.Matches(node.Labels) }
			if partlyUsedGPUs(p.rayNodes[i]) && node.Available.Covers(demand.Resources) &&
				(len(demand.Selectors) == 0 || slices.ContainsFunc(demand.Selectors, matches)) {
				node.Available = maps.Clone(node.Available)
				node.Available[scheduling.GPU] = demand.Resources[scheduling.GPU] - 1
			}
		}
	}
}

// findStuck tracks the demand that the plan puts on running nodes, and returns what Ray has left pending for too long.
func findStuck(now time.Time, p *problem, plan binpack.Plan, earlier map[string]unplacedWait) (stuck []fleet.Unmet, waits map[string]unplacedWait) {
	waits = map[string]unplacedWait{}
	// track continues a demand's wait, or starts a new one if its queue has shrunk.
	track := func(demand string, wait unplacedWait, stuckCount int, cause string) {
		wait.since = now
		if before, found := earlier[demand]; found && wait.count >= before.count {
			wait.since = before.since
		}
		if waits[demand] = wait; wait.isStuck(now) {
			stuck = append(stuck, fleet.Unmet{Reason: scheduling.ReasonStuck, Count: stuckCount, Demand: demand, Detail: cause})
		}
	}
	room := roomOnRunningNodes(p, plan)
	for i, demand := range p.Demands {
		shape := demand.Shape()
		switch before := earlier[shape]; {
		case before.onFragments && before.isStuck(now):
			// hideGPUFragments has hidden its room, so the wait lasts for as long as none of it is placed.
			track(shape, unplacedWait{count: demand.Count, onFragments: true}, demand.Count, stuckGPUShare)
		case room.onFragments[i]:
			track(shape, unplacedWait{count: demand.Count, onFragments: true}, room.tasks[i], stuckGPUShare)
		case room.tasks[i] > 0:
			track(shape, unplacedWait{count: demand.Count}, room.tasks[i], stuckTask)
		}
	}
	for i := range p.PlacementGroups {
		if room.bundles[i] > 0 && !room.needsNewNode[i] {
			track(p.describe(binpack.KindPlacementGroup, i), unplacedWait{count: room.bundles[i]}, room.bundles[i], stuckPlacementGroup)
		}
	}
	return stuck, waits
}

// runningRoom is how much of each demand and each placement group the plan places, by their indexes in the problem.
type runningRoom struct {
	tasks       map[int]int
	onFragments map[int]bool
	bundles     map[int]int
	// needsNewNode says that one of the placement group's bundles is on a node that has not joined Ray.
	needsNewNode map[int]bool
}

func roomOnRunningNodes(p *problem, plan binpack.Plan) runningRoom {
	room := runningRoom{tasks: map[int]int{}, onFragments: map[int]bool{}, bundles: map[int]int{}, needsNewNode: map[int]bool{}}
	for _, placement := range plan.Placements {
		var node *raystate.Node
		if placement.Node != binpack.NewNodes {
			node = p.rayNodes[placement.Node]
		}
		for _, share := range placement.Demands {
			if demand := p.Demands[share.Demand]; node != nil && node.Available.Covers(demand.Resources) {
				room.tasks[share.Demand] += share.Count
				room.onFragments[share.Demand] = room.onFragments[share.Demand] || isGPUShare(demand) && partlyUsedGPUs(node)
			}
		}
		for _, share := range placement.Bundles {
			room.bundles[share.PlacementGroup] += share.Count
			room.needsNewNode[share.PlacementGroup] = room.needsNewNode[share.PlacementGroup] || node == nil
		}
	}
	return room
}
