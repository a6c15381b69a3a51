package binpack

import (
	"math"
	"slices"
)

// patternItem is a number of units of one item on one machine.
type patternItem struct {
	pending *pendingItem
	count   int
}

// maxRepeats returns how many machines with these contents the remaining units can fill.
func maxRepeats(contents []patternItem) int {
	most := math.MaxInt
	for _, p := range contents {
		most = min(most, p.pending.left/p.count)
	}
	return most
}

// with returns a copy of the load plus as much of the contents as fits, and the part that fitted.
func (l *machineLoad) with(contents []patternItem) (*machineLoad, []patternItem) {
	after, fitted := l.clone(), make([]patternItem, 0, len(contents))
	for _, p := range contents {
		if p.count = min(p.count, after.fits(p.pending.item)); p.count > 0 {
			after.add(p.pending.item, p.count)
			fitted = append(fitted, p)
		}
	}
	return after, fitted
}

// candidate is an item with the value of one unit on the current machine, and the number of units available.
type candidate struct {
	pending  *pendingItem
	value    float64
	maxCount int
}

// knapsack searches for the most valuable contents of one machine. It reuses its buffers between searches.
type knapsack struct {
	load machineLoad
	// stack holds the candidates that still fit, for every level of the search in turn.
	stack          []candidate
	path, bestPath []patternItem
	bestValue      float64
	perUnitFree    []float64
	// steps counts the work done. The search stops backtracking when steps reaches backtrackDeadline.
	steps, backtrackDeadline int
}

const stepsPerSearch = 20_000

// backtracksFor allows more backtracking when there are few candidates, which makes the search nearly exhaustive.
func backtracksFor(candidates []candidate) int {
	if len(candidates) <= 4 {
		return 4
	}
	return 1
}

// best returns the most valuable contents that it finds above the threshold, or none.
// The search is greedy, but may undo a greedy choice up to backtracks times on each path.
func (k *knapsack) best(base *machineLoad, candidates []candidate, threshold float64, backtracks int) ([]patternItem, float64) {
	k.load = machineLoad{append(k.load.free[:0], base.free...), base.partialGPUs, append(k.load.allocations[:0], base.allocations...)}
	k.perUnitFree = slices.Grow(k.perUnitFree[:0], len(base.free))[:len(base.free)]
	k.stack, k.path, k.bestPath, k.bestValue = append(k.stack[:0], candidates...), k.path[:0], k.bestPath[:0], threshold
	k.backtrackDeadline = k.steps + stepsPerSearch
	k.search(0, 0, backtracks)
	return addContents(nil, k.bestPath), k.bestValue
}

// addContents adds more to contents, and keeps one entry for each item.
func addContents(contents, more []patternItem) []patternItem {
	for _, m := range more {
		if i := slices.IndexFunc(contents, func(p patternItem) bool { return p.pending == m.pending }); i >= 0 {
			contents[i].count += m.count
		} else {
			contents = append(contents, m)
		}
	}
	return contents
}

// search extends the path with the candidates in stack[from:].
func (k *knapsack) search(from int, value float64, backtracks int) {
	top := len(k.stack)
	densest, mostValuable, bound := k.pushFitting(from)
	if densest >= 0 && value+bound > k.bestValue {
		if last := k.stack[mostValuable]; value+last.value > k.bestValue {
			k.bestValue, k.bestPath = value+last.value, append(append(k.bestPath[:0], k.path...), patternItem{last.pending, 1})
		}
		// Add only half of what fits, so that the next choice can adapt to the remaining capacity.
		c, partialGPUs := k.stack[densest], k.load.partialGPUs
		count := min(c.maxCount, max(1, k.load.fits(c.pending.item)/2))
		k.load.add(c.pending.item, count)
		k.path = append(k.path, patternItem{c.pending, count})
		gained := value + c.value*float64(count)
		if gained > k.bestValue {
			k.bestValue, k.bestPath = gained, append(k.bestPath[:0], k.path...)
		}
		k.stack[densest].maxCount = c.maxCount - count
		k.search(top, gained, backtracks)
		k.load.undo(partialGPUs)
		k.path = k.path[:len(k.path)-1]

		if backtracks > 0 && k.steps < k.backtrackDeadline {
			k.stack[densest].maxCount = count / 2
			k.search(top, value, backtracks-1)
		}
	}
	k.stack = k.stack[:top]
}

// pushFitting pushes the candidates that still fit. It returns the stack index of the one with the most value per unit
// of capacity, and of the one with the most value, or -1. It also returns an upper bound on the value that they can add.
func (k *knapsack) pushFitting(from int) (densest, mostValuable int, bound float64) {
	free, perUnitFree := k.load.free, k.perUnitFree
	openDimensions := 0.0
	for dimension, amount := range free {
		if amount > 0 {
			perUnitFree[dimension] = 1 / float64(amount)
			openDimensions++
		}
	}
	densest, mostValuable = -1, -1
	var bestDensity, bestValue, allValue float64
	candidates := k.stack[from:]
	k.steps += len(candidates) + 8
	for _, c := range candidates {
		if c.maxCount == 0 || !k.load.fitsOne(c.pending.item) {
			continue
		}
		share := 1e-18
		for _, n := range c.pending.requirements {
			share += n.floatAmount * perUnitFree[n.dimension]
		}
		if c.value > bestDensity*share {
			bestDensity, densest = c.value/share, len(k.stack)
		}
		if c.value > bestValue {
			bestValue, mostValuable = c.value, len(k.stack)
		}
		allValue += c.value * float64(c.maxCount)
		k.stack = append(k.stack, c)
	}
	return densest, mostValuable, min(allValue, bestDensity*max(1, openDimensions))
}
