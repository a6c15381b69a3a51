package binpack

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// maxBatchUnderLimits is the largest number of items that are optimised as one batch when they compete for a limit.
const maxBatchUnderLimits = 400

// batchSize shrinks as the number of items grows, because the work on a batch grows with the cube of its size.
func batchSize(itemCount int) int { return min(200, max(50, 80_000/max(1, itemCount))) }

// optimiseInBatches optimises up to a few hundred items at a time, until the budget is exhausted.
func (p *packing) optimiseInBatches(pendingItems []*pendingItem, budget *stepBudget) {
	unitsAhead := unitsOf(pendingItems)
	for _, batch := range inBatches(pendingItems) {
		if budget.exhausted() {
			return
		}
		// Reserve part of each cluster limit for the later batches. Otherwise the first batch would use it all on the cheapest nodes.
		var reserved []rowAmount
		units := unitsOf(batch)
		for row := len(p.groups); row < len(p.headroom) && isScarce(batch[0]); row++ {
			reserved = append(reserved, rowAmount{row, math.Floor(max(0, p.headroom[row]) * (1 - units/unitsAhead))})
		}
		p.headroom.consume(reserved, 1)
		p.optimise(batch, budget)
		p.headroom.consume(reserved, -1)
		unitsAhead -= units
	}
}

func unitsOf(pendingItems []*pendingItem) (units float64) {
	for _, pi := range pendingItems {
		units += float64(pi.left)
	}
	return units
}

func isScarce(pi *pendingItem) bool { return pi.scarcity > 0 }

// inBatches splits the items into batches. Earlier batches get capacity first.
func inBatches(pendingItems []*pendingItem) [][]*pendingItem {
	if len(pendingItems) <= maxBatchUnderLimits && slices.ContainsFunc(pendingItems, isScarce) {
		return [][]*pendingItem{pendingItems}
	}
	var groupLimited, scarce []*pendingItem
	byRank := map[int][]*pendingItem{}
	for _, pi := range pendingItems {
		switch {
		case pi.groupLimited:
			groupLimited = append(groupLimited, pi)
		case isScarce(pi):
			scarce = append(scarce, pi)
		default:
			byRank[pi.bestRank] = append(byRank[pi.bestRank], pi)
		}
	}
	// Items that fit the fewest groups go first. Among those, small items go first, so that a limit admits more tasks.
	slices.SortStableFunc(groupLimited, func(a, b *pendingItem) int {
		return cmp.Or(cmp.Compare(b.scarcity, a.scarcity), cmp.Compare(a.unitCost, b.unitCost))
	})
	size := batchSize(len(pendingItems))
	batches := append(slices.Collect(slices.Chunk(groupLimited, size)), splitRoundRobin(scarce, size)...)
	// Items that need a low-priority group go first, so that the other items can use the free capacity on their nodes.
	for _, rank := range slices.Backward(slices.Sorted(maps.Keys(byRank))) {
		batches = append(batches, splitByCost(byRank[rank], size)...)
	}
	return batches
}

// splitByCost gives the items that make up nearly all of the cost a batch of their own, because items of different batches rarely
// share a machine, and many cheap items would use up the batch's budget. The cheap items get small batches, which take less time.
func splitByCost(pendingItems []*pendingItem, size int) [][]*pendingItem {
	const wantedShare, leastShare = 0.99, 0.9
	smallSize := size / 3
	if len(pendingItems) <= smallSize {
		return splitRoundRobin(pendingItems, size)
	}
	byCost := slices.SortedStableFunc(slices.Values(pendingItems), func(a, b *pendingItem) int { return cmp.Compare(costAlone(b), costAlone(a)) })
	total, covered, count := costAlone(byCost...), 0.0, 0
	for ; count < min(size, len(byCost)) && covered < wantedShare*total; count++ {
		covered += costAlone(byCost[count])
	}
	costly, cheap := byCost[:count:count], byCost[count:]
	if mostAreCostly := len(costly) > len(cheap); covered <= leastShare*total || mostAreCostly && len(byCost) <= size {
		return splitRoundRobin(pendingItems, size)
	}
	slices.SortStableFunc(costly, byScore)
	slices.SortStableFunc(cheap, byScore)
	return append([][]*pendingItem{costly}, splitRoundRobin(cheap, smallSize)...)
}

// costAlone is what the items cost if no two of them share a machine.
func costAlone(pendingItems ...*pendingItem) (cost float64) {
	for _, pi := range pendingItems {
		cost += pi.unitCost * float64(pi.left)
	}
	return cost
}

// splitRoundRobin gives each batch both large and small items, because mixed sizes pack more tightly.
func splitRoundRobin(pendingItems []*pendingItem, size int) [][]*pendingItem {
	batches := make([][]*pendingItem, (len(pendingItems)+size-1)/size)
	for i, pi := range pendingItems {
		batches[i%len(batches)] = append(batches[i%len(batches)], pi)
	}
	return batches
}
