package binpack

import (
	"math"
	"slices"
)

// relaxation is the cutting-stock problem with fractional machines allowed. It is solved by column generation:
// the simplex method gives each item a dual price, a knapsack search uses those prices to find better patterns, and the two alternate.
type relaxation struct {
	*cuttingStock
	lp *simplex
	// open has the items with units left, and usable the bins that the limits still allow.
	open   []*pendingItem
	usable []*bin
	// itemRows and limitRows map an item's row and a headroom row to a row of the linear program, or to -1.
	itemRows, limitRows []int
	// values are the items' values in the current round, by row of the linear program. They start as the dual prices.
	values []float64
}

// newRelaxation starts from the earlier patterns that are still usable, and one single-item pattern for each item.
func newRelaxation(c *cuttingStock, open []*pendingItem, earlier []pattern) *relaxation {
	r := &relaxation{
		cuttingStock: c, open: open,
		itemRows: slices.Repeat([]int{-1}, len(c.pendingItems)), limitRows: slices.Repeat([]int{-1}, len(c.headroom)),
	}
	var totals, costs []float64
	units := 0
	for _, pi := range open {
		r.itemRows[pi.row] = len(totals)
		totals, costs = append(totals, float64(pi.left)), append(costs, c.weights.unmet*pi.weight)
		units += pi.left
	}
	for _, b := range c.bins {
		if c.headroom.allows(b.limitUses) == 0 {
			continue
		}
		r.usable = append(r.usable, b)
		for _, u := range b.limitUses {
			if r.limitRows[u.row] < 0 && c.headroom[u.row] < u.amount*float64(units) {
				r.limitRows[u.row] = len(totals)
				totals, costs = append(totals, c.headroom[u.row]/r.maxUse[u.row]), append(costs, 0)
			}
		}
	}
	r.lp = newSimplex(totals, costs)
	for row := range open {
		r.lp.columns = append(r.lp.columns, &column{entries: []rowAmount{{row, -1}}})
	}
	for _, pi := range open {
		r.addAlone(pi)
	}
	for _, p := range earlier {
		if c.headroom.allows(p.bin.limitUses) > 0 {
			r.add(p)
		}
	}
	return r
}

// addAlone adds the cheapest launch that holds only this item.
func (r *relaxation) addAlone(pi *pendingItem) {
	var best pattern
	least := math.Inf(1)
	for _, b := range r.usable {
		if b.launches == nil || b.cost/float64(pi.left)+b.penalties[pi.row] >= least {
			continue
		}
		count := min(pi.left, b.base.fits(pi.item))
		if each := b.cost/float64(count) + b.penalties[pi.row]; each < least {
			best, least = pattern{b, []patternItem{{pi, count}}}, each
		}
	}
	r.add(best)
}

// add adds a pattern as a column, trimmed to the units that are still pending.
func (r *relaxation) add(p pattern) {
	if len(p.contents) == 0 {
		return
	}
	trimmed := &pattern{bin: p.bin, contents: make([]patternItem, 0, len(p.contents))}
	entries := make([]rowAmount, 0, len(p.contents)+len(p.bin.limitUses))
	for _, content := range p.contents {
		if content.count = min(content.count, content.pending.left); content.count > 0 {
			trimmed.contents = append(trimmed.contents, content)
			entries = append(entries, rowAmount{r.itemRows[content.pending.row], float64(content.count)})
		}
	}
	if len(entries) == 0 {
		return
	}
	for _, u := range p.bin.limitUses {
		if row := r.limitRows[u.row]; row >= 0 {
			entries = append(entries, rowAmount{row, u.amount / r.maxUse[u.row]})
		}
	}
	r.lp.columns = append(r.lp.columns, &column{cost: trimmed.cost(), entries: entries, pattern: trimmed})
}

const (
	// A new pattern's value must exceed its cost by this fraction. Smaller gains only slow convergence.
	minGain = 0.004
	// Each round varies one pattern in this many. Varying all of them would add many nearly identical columns.
	variedOneIn = 8
	// A pattern whose reduced cost is below this fraction of its cost is kept for the next relaxation.
	nearlyUsed = 0.02
)

func (r *relaxation) solve(budget *stepBudget) {
	r.lp.minimise(budget)
	for round, thorough := 0, false; !budget.exhausted(); round++ {
		columns := len(r.lp.columns)
		r.knapsack.steps, r.values = 0, append(r.values[:0], r.lp.prices...)
		listed := r.shortlist()
		for _, b := range listed {
			r.generate(b, round, thorough)
		}
		if r.shortlists && (len(r.lp.columns) == columns || round%roundsPerSurvey == roundsPerSurvey-1) {
			r.survey(listed)
		}
		budget.spend(r.knapsack.steps)
		switch {
		case len(r.lp.columns) > columns:
			r.lp.minimise(budget)
		case thorough:
			return
		default:
			r.lp.refreshPrices(budget)
			thorough = true
		}
	}
}

// listCandidates fills the buffer with the items that are worth placing on a bin.
func (r *relaxation) listCandidates(b *bin) {
	r.candidates = r.candidates[:0]
	for _, pi := range b.fittingItems {
		if pi.left > 0 && r.valueOn(b, pi) > 0 {
			r.candidates = append(r.candidates, candidate{pi, r.valueOn(b, pi), pi.left})
		}
	}
	r.knapsack.steps += len(b.fittingItems) / 2
}

// generate adds patterns for a bin that are worth more than it costs: a new one, and variations of those in use.
func (r *relaxation) generate(b *bin, round int, thorough bool) {
	r.listCandidates(b)
	backtracks := 0
	if thorough {
		backtracks = backtracksFor(r.candidates)
	}
	threshold := b.cost*(1+minGain) + r.limitPriceOf(b)*(1+1e-6)
	contents, value := r.knapsack.best(b.base, r.candidates, threshold, backtracks)
	r.add(pattern{b, contents})
	if r.shortlists && !thorough {
		r.addOthers(pattern{b, contents}, value, threshold)
	}
	for row, c := range r.lp.basis {
		if c.pattern != nil && c.pattern.bin == b && (thorough || (row+round)%variedOneIn == 0) {
			r.add(pattern{b, r.vary(*c.pattern, threshold)})
		}
	}
}

func (r *relaxation) valueOn(b *bin, pi *pendingItem) float64 {
	return r.values[r.itemRows[pi.row]] - b.penalties[pi.row]
}

// vary removes one unit from a pattern and refills the machine. It returns the best result above the threshold, or nil.
func (r *relaxation) vary(p pattern, threshold float64) (best []patternItem) {
	for i := range p.contents {
		kept := slices.Clone(p.contents)
		kept[i].count--
		l, kept := p.bin.base.with(kept)
		value := 0.0
		for _, k := range kept {
			value += float64(k.count) * r.valueOn(p.bin, k.pending)
			k.pending.left -= k.count
		}
		for j, c := range r.candidates {
			r.candidates[j].maxCount = c.pending.left
		}
		for _, k := range kept {
			k.pending.left += k.count
		}
		r.knapsack.steps += 4 * len(kept)
		if more, gain := r.knapsack.best(l, r.candidates, threshold-value, 0); len(more) > 0 {
			best, threshold = addContents(kept, more), value+gain
		}
	}
	return best
}

func (r *relaxation) limitPriceOf(b *bin) (limitPrice float64) {
	for _, u := range b.limitUses {
		if row := r.limitRows[u.row]; row >= 0 {
			limitPrice += max(0, -r.lp.prices[row]) * u.amount / r.maxUse[u.row]
		}
	}
	return limitPrice
}

// publishPrices stores the dual prices in the items and bins, for the local search and the exact search to use.
func (r *relaxation) publishPrices() {
	for _, pi := range r.open {
		pi.dualPrice = max(0, r.lp.prices[r.itemRows[pi.row]])
	}
	for _, b := range r.usable {
		b.limitPrice = r.limitPriceOf(b)
	}
}

func (r *relaxation) used() []fractionalPattern {
	var fractions []fractionalPattern
	for row, c := range r.lp.basis {
		if c.pattern != nil {
			fractions = append(fractions, fractionalPattern{*c.pattern, r.lp.amounts[row]})
		}
	}
	return fractions
}

// patterns returns the patterns that the next relaxation starts from.
func (r *relaxation) patterns() []pattern {
	var patterns []pattern
	for _, c := range r.lp.columns {
		if c.pattern != nil && (c.basic || c.reduced < nearlyUsed*c.cost) {
			patterns = append(patterns, *c.pattern)
		}
	}
	return patterns
}
