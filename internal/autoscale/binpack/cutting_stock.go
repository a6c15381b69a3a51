package binpack

import (
	"cmp"
	"math"
	"slices"
)

// cuttingStock is one batch of items as a cutting-stock problem: it chooses patterns, and a number of machines for each.
// It solves the linear relaxation, keeps the patterns that the relaxation uses most, and repeats for the remaining units.
type cuttingStock struct {
	weights      objectiveWeights
	pendingItems []*pendingItem
	bins         []*bin
	// headroom has the packing's rows, and then one row for each selected machine set, which counts its machines.
	headroom headroom
	// maxUse scales each row, so that rows in bytes and rows in workers have coefficients of similar size.
	maxUse   []float64
	chosen   []chosenPattern
	knapsack knapsack
	// shortlists says that there are too many bins to search them all (shortlist.go).
	shortlists bool
	// candidates is a buffer that is reused between searches.
	candidates []candidate
}

// bin is a kind of machine that patterns can use: a new node of the offering in launches, or else a machine of the set at setIndex.
type bin struct {
	launches *offering
	setIndex int
	base     *machineLoad
	class    nodeClass
	cost     float64
	// alreadyNeeded says that the machine stays in the cluster whether or not this batch uses it.
	alreadyNeeded bool
	limitUses     []rowAmount
	// fittingItems are the items that fit on the machine. penalties has each item's cost for being placed here, by row.
	fittingItems []*pendingItem
	penalties    []float64
	// limitPrice is the dual price of the limits that one machine counts against.
	limitPrice float64
	// unpromising says that a survey has found the bin to be far from worth its cost.
	unpromising bool
}

// pattern is the content of one machine.
type pattern struct {
	bin      *bin
	contents []patternItem
}

// chosenPattern is a pattern that the solution uses on count machines.
type chosenPattern struct {
	pattern
	load  *machineLoad
	count int
}

func (p pattern) cost() float64 {
	cost := p.bin.cost
	for _, content := range p.contents {
		cost += p.bin.penalties[content.pending.row] * float64(content.count)
	}
	return cost
}

// reducedCost is the machine's cost minus the dual prices of its contents. A higher value means more wasted capacity.
func (p pattern) reducedCost() float64 {
	reducedCost := p.cost() + p.bin.limitPrice
	for _, content := range p.contents {
		reducedCost -= content.pending.dualPrice * float64(content.count)
	}
	return reducedCost
}

func newCuttingStock(p *packing, selected []int, pendingItems []*pendingItem) *cuttingStock {
	c := &cuttingStock{weights: p.weights, pendingItems: pendingItems, headroom: slices.Clone(p.headroom)}
	for row, pi := range pendingItems {
		pi.row = row
	}
	for _, i := range selected {
		set := p.sets[i]
		b := &bin{setIndex: i, base: set.load, class: set.origin.class, limitUses: []rowAmount{{len(c.headroom), 1}}}
		if b.alreadyNeeded = set.origin.tier != tierSpare || len(set.load.allocations) > 0; b.alreadyNeeded {
			b.cost = p.weights.running * (1e-3 + set.origin.cost)
		} else {
			b.cost = p.weights.spare * (1e-2 + set.origin.cost)
		}
		c.headroom = append(c.headroom, float64(set.count))
		c.addBin(b)
	}
	for _, o := range p.launchable() {
		c.addBin(&bin{launches: o, base: o.empty, class: o.class, cost: o.cost, limitUses: o.limitUses})
	}
	c.shortlists = c.needsShortlist()
	c.maxUse = make([]float64, len(c.headroom))
	for _, b := range c.bins {
		for _, u := range b.limitUses {
			c.maxUse[u.row] = max(c.maxUse[u.row], u.amount)
		}
	}
	return c
}

func (c *cuttingStock) addBin(b *bin) {
	b.penalties = make([]float64, len(c.pendingItems))
	for row, pi := range c.pendingItems {
		selectorIndex := pi.firstMatch(b.class)
		if selectorIndex == noMatch || !b.base.fitsOne(pi.item) {
			b.penalties[row] = math.Inf(1)
			continue
		}
		b.fittingItems = append(b.fittingItems, pi)
		b.penalties[row] = c.weights.fallback * float64(selectorIndex-pi.bestSelector)
		if b.launches != nil && selectorIndex == pi.bestSelector {
			b.penalties[row] += c.weights.priority * float64(b.launches.group.rank-pi.bestRank)
		} else if b.launches != nil {
			b.penalties[row] += c.weights.priority * float64(b.launches.group.rank)
		}
	}
	if len(b.fittingItems) > 0 {
		c.bins = append(c.bins, b)
	}
}

// reserve subtracts count machines of a pattern from the pending items and the headroom. A negative count undoes that.
func (c *cuttingStock) reserve(p pattern, count int) {
	c.headroom.consume(p.bin.limitUses, count)
	for _, content := range p.contents {
		content.pending.left -= content.count * count
	}
}

func (c *cuttingStock) solve(budget *stepBudget) {
	var first *relaxation
	var patterns []pattern
	for progress := true; progress && !budget.exhausted(); {
		open := unplaced(c.pendingItems)
		if len(open) == 0 {
			break
		}
		r := newRelaxation(c, open, patterns)
		allowed := relaxationBudget(len(r.lp.basis))
		if first != nil {
			allowed /= 4 // it starts from the patterns of the last
		} else if c.shortlists {
			allowed += surveyBudget(len(open), len(r.usable))
		}
		budget.runLimited(allowed, r.solve)
		if first == nil {
			first = r
			r.publishPrices()
		}
		progress, patterns = c.round(r.used()), r.patterns()
	}
	if first != nil {
		budget.runLimited(c.localSearchBudget(), func(budget *stepBudget) { improve(c, first.lp.cost(), budget) })
		budget.runLimited(exactSearchBudget, c.finishExactly)
	}
}

// fractionalPattern is a pattern with the fractional number of machines that a relaxation gives it.
type fractionalPattern struct {
	pattern
	amount float64
}

// round keeps the whole part of each pattern's amount. It then rounds the largest fractions up,
// until fixedPart of the machines are chosen. It reports whether it chose any machine.
func (c *cuttingStock) round(fractions []fractionalPattern) bool {
	const tolerance, fixedPart = 1e-4, 0.3
	slices.SortStableFunc(fractions, func(a, b fractionalPattern) int { return cmp.Compare(b.amount, a.amount) })
	total, kept := 0.0, 0
	for i, f := range fractions {
		total += f.amount
		count := c.keep(f.pattern, int(f.amount+tolerance))
		fractions[i].amount -= float64(count)
		kept += count
	}
	slices.SortStableFunc(fractions, func(a, b fractionalPattern) int { return cmp.Compare(b.amount, a.amount) })
	for _, f := range fractions {
		if kept > 0 && (float64(kept) >= total*fixedPart || f.amount < 0.5) || f.amount < tolerance {
			break
		}
		kept += c.keep(f.pattern, 1)
	}
	return kept > 0
}

// keep uses a pattern as many times, up to most, as demand and limits allow.
func (c *cuttingStock) keep(p pattern, most int) int {
	count := min(most, maxRepeats(p.contents), c.headroom.allows(p.bin.limitUses))
	if count == 0 {
		return 0
	}
	var l *machineLoad
	l, p.contents = p.bin.base.with(p.contents)
	c.reserve(p, count)
	c.chosen = append(c.chosen, chosenPattern{p, l, count})
	return count
}
