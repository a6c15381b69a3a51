package binpack

import (
	"cmp"
	"slices"
)

// A group can have hundreds of useful offerings, and a search that tries each of them at every step uses up its budget early.
// So with many offerings, the searches work on a shortlist. It starts with the cheapest offering for each item alone.
// Now and then a survey tries all the others at the current dual prices, and adds those that are the best value.
const (
	// maxUnlistedBins is the most offerings that are searched without a shortlist.
	maxUnlistedBins = 64
	// addedPerSurvey bounds the bins that one survey adds.
	addedPerSurvey = 12
	// roundsPerSurvey is the number of rounds of column generation between two surveys.
	roundsPerSurvey = 4
	// A bin stays on the shortlist while it has a pattern whose reduced cost is below this part of its cost.
	listedWithin = 0.002
	// otherPatterns is the number of further patterns that a listed bin can add in one round.
	otherPatterns = 2
	// A bin whose best pattern is worth less than this part of its cost is left out of later surveys of the same batch.
	leastPromise = 0.85
)

// needsShortlist reports whether the problem has too many offerings to search them all.
func (c *cuttingStock) needsShortlist() bool {
	launches := 0
	for _, b := range c.bins {
		if b.launches != nil {
			launches++
		}
	}
	return launches > maxUnlistedBins
}

// surveyBudget is what the first relaxation of a batch gets in addition, for its surveys. A batch with more items needs more of them.
func surveyBudget(items, bins int) stepBudget {
	surveys := max(16, items/4)
	return stepBudget(min(7e6, surveys*items*bins))
}

// localSearchBudget is larger with a shortlist, because each attempt then sees only a sample of the bins.
func (c *cuttingStock) localSearchBudget() stepBudget {
	if c.shortlists {
		return 3 * localSearchBudget
	}
	return localSearchBudget
}

// shortlist returns the usable bins that are existing machines, or have a pattern in or near the relaxation's solution.
func (r *relaxation) shortlist() []*bin {
	if !r.shortlists {
		return r.usable
	}
	listed := map[*bin]bool{}
	for _, c := range r.lp.columns {
		if c.pattern != nil && (c.basic || c.reduced < listedWithin*c.cost) {
			listed[c.pattern.bin] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(r.usable), func(b *bin) bool { return b.launches != nil && !listed[b] })
}

// survey adds a pattern for the bins outside the shortlist that are the best value at the current prices.
func (r *relaxation) survey(listed []*bin) {
	type find struct {
		pattern
		valueForCost float64
	}
	var finds []find
	for _, b := range r.usable {
		if b.unpromising || slices.Contains(listed, b) {
			continue
		}
		r.listCandidates(b)
		cost := b.cost + r.limitPriceOf(b)
		contents, value := r.knapsack.best(b.base, r.candidates, cost*leastPromise, 0)
		if b.unpromising = len(contents) == 0; value > cost*(1+minGain) {
			finds = append(finds, find{pattern{b, contents}, value / cost})
		}
	}
	slices.SortStableFunc(finds, func(a, b find) int { return cmp.Compare(b.valueForCost, a.valueForCost) })
	for _, f := range finds[:min(len(finds), addedPerSurvey)] {
		r.add(f.pattern)
	}
}

// addOthers follows a new pattern with patterns of other items. Similar bins would otherwise all choose the same overpriced items.
// It lowers the values of each pattern's items for the rest of the round, until that pattern is only just worth its cost.
func (r *relaxation) addOthers(p pattern, value, threshold float64) {
	for added := 0; len(p.contents) > 0; added++ {
		for _, content := range p.contents {
			r.values[r.itemRows[content.pending.row]] -= r.valueOn(p.bin, content.pending) * (1 - threshold/value)
		}
		if r.listCandidates(p.bin); added == otherPatterns {
			return
		}
		p.contents, value = r.knapsack.best(p.bin.base, r.candidates, threshold, 0)
		r.add(p)
	}
}

// onCheapestBin moves a launch's contents to the cheapest bin that holds them all with no higher penalty.
func (c *cuttingStock) onCheapestBin(p pattern) pattern {
	if p.bin.launches == nil {
		return p
	}
	needs := slices.Clone(p.bin.base.free)
	full, _ := p.bin.base.with(p.contents)
	for i := range needs {
		needs[i] -= full.free[i]
	}
	for _, b := range c.bins {
		if b.launches == nil || b.cost+b.limitPrice >= p.bin.cost+p.bin.limitPrice || !covers(b.base.free, needs) || c.headroom.allows(b.limitUses) == 0 {
			continue
		}
		if slices.ContainsFunc(p.contents, func(i patternItem) bool { return b.penalties[i.pending.row] > p.bin.penalties[i.pending.row] }) {
			continue
		}
		if _, fitted := b.base.with(p.contents); slices.Equal(fitted, p.contents) {
			p.bin = b
		}
	}
	c.knapsack.steps += len(c.bins) / 4
	return p
}
