package autoscale

import (
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const stuckAfter = 30 * time.Second

const (
	stuckTask = "a running node has room for it, yet Ray does not place it. The likely cause is a " +
		"NodeLabelSchedulingStrategy, whose labels Ray does not pass on to an autoscaler: use label_selector instead"
	stuckGPUShare = "running nodes have enough GPU free in sum, but no one device seems to; their fragments are not counted for it"
	stuckGang     = "running nodes have room for it, yet Ray does not place it. Ray places bundles one by one and never " +
		"goes back, so a bundle that could go anywhere may take the only node that another can use: give each bundle a selector"
)

// fit is a spell in which pending demand had room on running nodes and made no progress.
type fit struct {
	since time.Time
	count int
	// onFragments says that the demand is a GPU share, and that its room was on partly used GPUs.
	onFragments bool
}

func (d *decider) isStuck(spell fit) bool {
	return !spell.since.IsZero() && d.Now.Sub(spell.since) >= stuckAfter
}

func isGPUShare(demand scheduling.Demand) bool {
	return demand.Resources[scheduling.GPU] > 0 && demand.Resources[scheduling.GPU] < scheduling.One
}

func partlyUsedGPUs(node *raystate.Node) bool {
	return node != nil && node.Available[scheduling.GPU] < node.Total[scheduling.GPU]
}

// hideGPUFragments lets a stuck GPU share have a new node. Ray reports only
// the sum over a node's devices, so a share may seem to fit where no device has it free.
func (d *decider) hideGPUFragments(p *packing) {
	for _, demand := range p.problem.Demands {
		if !isGPUShare(demand) {
			continue
		}
		if spell := d.Memory.fitting[demand.Shape()]; !spell.onFragments || !d.isStuck(spell) {
			continue
		}
		for i := range p.problem.Nodes {
			node := &p.problem.Nodes[i]
			matches := func(selector scheduling.Selector) bool { return selector.Matches(node.Labels) }
			if partlyUsedGPUs(p.rayNodes[i]) && node.Available.Covers(demand.Resources) &&
				(len(demand.Selectors) == 0 || slices.ContainsFunc(demand.Selectors, matches)) {
				node.Available = maps.Clone(node.Available)
				node.Available[scheduling.GPU] = demand.Resources[scheduling.GPU] - 1
			}
		}
	}
}

// findStuck follows the demand that the plan puts on running nodes, and reports what Ray has left there too long.
func (d *decider) findStuck(p *packing) {
	d.out.Memory.fitting = map[string]fit{}
	placed, onFragments := map[int]int{}, map[int]bool{}
	gangsPlaced, gangsWaiting := map[int]int{}, map[int]bool{}
	for _, placement := range p.plan.Placements {
		var node *raystate.Node
		if placement.Node != binpack.NewNodes {
			node = p.rayNodes[placement.Node]
		}
		for _, share := range placement.Demands {
			if demand := p.problem.Demands[share.Demand]; node != nil && node.Available.Covers(demand.Resources) {
				placed[share.Demand] += share.Count
				onFragments[share.Demand] = onFragments[share.Demand] || isGPUShare(demand) && partlyUsedGPUs(node)
			}
		}
		for _, share := range placement.Bundles {
			gangsPlaced[share.PlacementGroup] += share.Count
			gangsWaiting[share.PlacementGroup] = gangsWaiting[share.PlacementGroup] || node == nil
		}
	}
	for i, demand := range p.problem.Demands {
		shape := demand.Shape()
		before := d.Memory.fitting[shape]
		switch {
		case before.onFragments && d.isStuck(before):
			// Its room is hidden now, so the spell lasts for as long as none of it is placed.
			d.follow(p, shape, fit{count: demand.Count, onFragments: true}, demand.Count, stuckGPUShare)
		case onFragments[i]:
			d.follow(p, shape, fit{count: demand.Count, onFragments: true}, placed[i], stuckGPUShare)
		case placed[i] > 0:
			d.follow(p, shape, fit{count: demand.Count}, placed[i], stuckTask)
		}
	}
	for i := range p.problem.PlacementGroups {
		if gangsPlaced[i] > 0 && !gangsWaiting[i] {
			d.follow(p, p.describe(binpack.KindPlacementGroup, i), fit{count: gangsPlaced[i]}, gangsPlaced[i], stuckGang)
		}
	}
}

// follow continues a demand's spell, or starts a new one if its queue has shrunk.
func (d *decider) follow(p *packing, demand string, spell fit, stuckCount int, cause string) {
	spell.since = d.Now
	if before, found := d.Memory.fitting[demand]; found && spell.count >= before.count {
		spell.since = before.since
	}
	d.out.Memory.fitting[demand] = spell
	if d.isStuck(spell) {
		p.stuck = append(p.stuck, fleet.Unmet{Reason: scheduling.ReasonStuck, Count: stuckCount, Demand: demand, Detail: cause})
	}
}
