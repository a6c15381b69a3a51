package binpack

import (
	"cmp"
	"slices"
)

// fillWindow is the number of highest-scoring items that greedy packing considers for a machine at a time.
const fillWindow = 16

// fill packs the given machine sets greedily, one after the other.
func (p *packing) fill(sets []int, index *itemIndex) {
	var k knapsack
	for _, i := range sets {
		p.sets[i].filled = true
		for p.sets[i].count > 0 {
			l, contents := k.fillGreedily(p.sets[i], index)
			if len(contents) == 0 {
				break
			}
			count := min(p.sets[i].count, maxRepeats(contents))
			for _, content := range contents {
				content.pending.left -= content.count * count
			}
			p.split(i, l, count)
		}
	}
}

// fillGreedily adds all that fits to one machine of a set. It returns the new load and what it added.
func (k *knapsack) fillGreedily(from machineSet, index *itemIndex) (l *machineLoad, contents []patternItem) {
	var buffer [fillWindow]*pendingItem
	var window [fillWindow]candidate
	for l = from.load; ; {
		fitting := index.fitting(buffer[:0], l, from.origin.class, contents)
		if len(fitting) == 0 {
			return l, contents
		}
		for i, pi := range fitting {
			window[i] = candidate{pi, pi.score(), pi.left}
		}
		more, _ := k.best(l, window[:len(fitting)], 0, 0)
		if l, more = l.with(more); len(more) == 0 {
			return l, contents
		}
		contents = append(contents, more...)
	}
}

// finish greedily places what the optimiser left, so that no item is unmet while there is free capacity or a possible launch.
func (p *packing) finish(pendingItems []*pendingItem) {
	for selectorIndex := 0; len(pendingItems) > 0; selectorIndex++ {
		index := p.newItemIndex(pendingItems, func(*pendingItem) int { return selectorIndex })
		p.fill(p.allSetIndexes(), index)
		for _, pi := range pendingItems {
			for pi.left > 0 {
				o := p.bestOffering(pi, selectorIndex)
				if o == nil {
					break
				}
				each := min(pi.left, o.empty.fits(pi.item))
				l, _ := o.empty.with([]patternItem{{pi, each}})
				count := min(pi.left/each, p.headroom.allows(o.limitUses))
				p.launch(o, l, count)
				pi.left -= each * count
				p.fill([]int{len(p.sets) - 1}, index)
			}
		}
		pendingItems = slices.DeleteFunc(pendingItems, func(pi *pendingItem) bool { return pi.left == 0 || selectorIndex == upToLastSelector(pi) })
	}
}

// bestOffering returns the offering to launch for one item, or nil.
// It compares priority first, then the number of units that the limits allow, then cost.
func (p *packing) bestOffering(pi *pendingItem, worstSelector int) (best *offering) {
	var mostServed, leastCost float64
	for _, o := range p.offerings {
		if pi.firstMatch(o.class) > worstSelector || !o.empty.fitsOne(pi.item) || p.headroom.allows(o.limitUses) == 0 {
			continue
		}
		each := float64(min(pi.left, o.empty.fits(pi.item)))
		served, cost := min(float64(pi.left), each*float64(p.headroom.allows(o.limitUses))), o.cost/each
		if best == nil || cmp.Or(o.group.rank-best.group.rank, cmp.Compare(mostServed, served), cmp.Compare(cost, leastCost)) < 0 {
			best, mostServed, leastCost = o, served, cost
		}
	}
	return best
}
