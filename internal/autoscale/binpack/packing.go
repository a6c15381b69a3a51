package binpack

import (
	"cmp"
	"maps"
	"slices"
)

// usageTier is the order in which the packer uses existing machines: busy ones first, and spare ones last.
type usageTier int

const (
	// tierBusy machines stay in the cluster whatever the plan puts on them.
	tierBusy usageTier = iota
	tierIdle
	tierSpare
	tierCount
)

// machineOrigin says where a set's machines come from: ranges of existing pools, or new nodes of the offering in launches.
type machineOrigin struct {
	class    nodeClass
	cost     float64
	tier     usageTier
	ranges   []machineRange
	launches *offering
}

// machineSet is a number of machines with the same load. Sets share loads, so a set's load must never be modified.
type machineSet struct {
	origin *machineOrigin
	load   *machineLoad
	count  int
	// filled says that greedy packing has already visited this set.
	filled bool
}

// packing is the state of the machines while one workload is being placed.
type packing struct {
	*model
	sets     []machineSet
	headroom headroom
	budgets  *searchBudgets
}

// maxOptimisedSets bounds the machine sets that are optimised together with the launches. The others are filled greedily.
const maxOptimisedSets = 64

func (p *packing) clone() *packing {
	return &packing{p.model, slices.Clone(p.sets), slices.Clone(p.headroom), p.budgets}
}

// place puts the given number of each item on machines, at the lowest cost that it finds. It returns the counts that did not fit.
func (p *packing) place(items []*item, counts map[*item]int, budget *stepBudget) map[*item]int {
	for i := range p.sets {
		p.sets[i].filled = false
	}
	pendingItems := p.newPendingItems(items, counts)
	if selected := p.selectForOptimiser(pendingItems); !p.fitsGreedily(selected, pendingItems) {
		p.optimiseInBatches(unplaced(pendingItems), budget)
		p.finish(unplaced(pendingItems))
		// Dropping a launch frees headroom, which may allow a launch for demand that is still unplaced.
		for p.dropRedundantLaunches() && len(unplaced(pendingItems)) > 0 {
			p.finish(unplaced(pendingItems))
		}
	}
	left := maps.Clone(counts)
	for _, pi := range pendingItems {
		left[pi.item] = pi.left
	}
	return left
}

func unplaced(pendingItems []*pendingItem) []*pendingItem {
	return slices.DeleteFunc(slices.Clone(pendingItems), isPlaced)
}

// selectForOptimiser returns the sets that can hold some of the items.
// If there are more than maxOptimisedSets, it fills the others greedily.
func (p *packing) selectForOptimiser(pendingItems []*pendingItem) []int {
	var useful []int
	var one [1]*pendingItem
	index := p.newItemIndex(pendingItems, upToLastSelector)
	for i, set := range p.sets {
		if set.count > 0 && !set.filled && len(index.fitting(one[:0], set.load, set.origin.class, nil)) > 0 {
			useful = append(useful, i)
		}
	}
	if len(useful) <= maxOptimisedSets {
		return useful
	}
	// Spare machines come first, because only the optimiser can decide to leave them empty.
	slices.SortFunc(useful, func(i, j int) int {
		a, b := &p.sets[i], &p.sets[j]
		return cmp.Or(compareBools(b.origin.tier == tierSpare, a.origin.tier == tierSpare), b.count-a.count, j-i)
	})
	end := maxOptimisedSets
	for end > 0 && p.sets[useful[end-1]].count == 1 && p.sets[useful[end-1]].origin.tier != tierSpare {
		end-- // a few single machines out of many would only slow the optimiser
	}
	selected, others := useful[:end], useful[end:]
	slices.Sort(selected)
	slices.Sort(others)
	p.fill(others, p.newItemIndex(pendingItems, upToBestSelector))
	return selected
}

// fitsGreedily handles the common case, in which everything fits on existing machines. Otherwise it changes nothing.
func (p *packing) fitsGreedily(selected []int, pendingItems []*pendingItem) bool {
	trial, copies := p.clone(), copyPendingItems(pendingItems)
	trial.fill(slices.DeleteFunc(selected, func(i int) bool { return p.sets[i].origin.tier == tierSpare }), p.newItemIndex(copies, upToBestSelector))
	if len(unplaced(copies)) > 0 {
		return false
	}
	p.sets = trial.sets
	for _, pi := range pendingItems {
		pi.left = 0
	}
	return true
}

func copyPendingItems(pendingItems []*pendingItem) []*pendingItem {
	copies := make([]*pendingItem, len(pendingItems))
	for i, pi := range pendingItems {
		copies[i] = new(*pi)
	}
	return copies
}

// optimise places a batch at the least cost that the budget can find.
func (p *packing) optimise(batch []*pendingItem, budget *stepBudget) {
	selected := p.selectForOptimiser(batch)
	c := newCuttingStock(p, selected, unplaced(batch))
	c.solve(budget)
	if p.moveFallbacksToExistingMachines(c, selected) {
		c = newCuttingStock(p, selected, unplaced(batch))
		c.solve(budget)
	}
	for _, choice := range c.chosen {
		if o := choice.bin.launches; o != nil {
			p.launch(o, choice.load, choice.count)
		} else {
			p.split(choice.bin.setIndex, choice.load, choice.count)
		}
	}
}

// moveFallbacksToExistingMachines finds the units for which c launches a node that matches only a fallback selector.
// It tries to put them on existing machines that the optimiser did not see.
// If any fit, it makes the rest of c's units pending again and returns true, and the caller must solve again.
func (p *packing) moveFallbacksToExistingMachines(c *cuttingStock, selected []int) bool {
	fallbacks, accepted := copyPendingItems(c.pendingItems), make([]int, len(c.pendingItems))
	for _, pi := range fallbacks {
		pi.left = 0
	}
	for _, choice := range c.chosen {
		for _, content := range choice.contents {
			if selectorIndex := content.pending.firstMatch(choice.bin.class); choice.bin.launches != nil && selectorIndex > content.pending.bestSelector {
				fallbacks[content.pending.row].left += content.count * choice.count
				accepted[content.pending.row] = max(accepted[content.pending.row], selectorIndex)
			}
		}
	}
	if len(unplaced(fallbacks)) == 0 {
		return false
	}
	before := copyPendingItems(fallbacks)
	others := slices.DeleteFunc(p.allSetIndexes(), func(i int) bool { return !p.sets[i].filled || slices.Contains(selected, i) })
	p.fill(others, p.newItemIndex(fallbacks, func(pi *pendingItem) int { return accepted[pi.row] }))
	if slices.EqualFunc(before, fallbacks, func(a, b *pendingItem) bool { return a.left == b.left }) {
		return false
	}
	for _, choice := range c.chosen {
		c.reserve(choice.pattern, -choice.count)
	}
	for i, pi := range c.pendingItems {
		pi.left -= before[i].left - fallbacks[i].left
	}
	return true
}

func (p *packing) allSetIndexes() []int {
	all := make([]int, len(p.sets))
	for i := range all {
		all[i] = i
	}
	return all
}

// split gives count machines of a set a new load.
func (p *packing) split(from int, l *machineLoad, count int) {
	p.sets[from].count -= count
	p.sets = append(p.sets, machineSet{origin: p.sets[from].origin, load: l, count: count, filled: p.sets[from].filled})
}

func (p *packing) launch(o *offering, l *machineLoad, count int) {
	p.headroom.consume(o.limitUses, count)
	p.sets = append(p.sets, machineSet{origin: &machineOrigin{class: o.class, cost: o.cost, launches: o}, load: l, count: count})
}
