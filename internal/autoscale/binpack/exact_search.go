package binpack

import (
	"cmp"
	"slices"
)

// Within these bounds the exact search can enumerate every pattern.
const (
	maxExactItems  = 6
	maxExactStates = 1 << 17
)

// unitCounts has a number of units for each item of an exact search.
type unitCounts [maxExactItems]int

// exactSearch finds the cheapest launches for a few units by branch and bound.
// It covers the whole of a small plan, where one extra node is a large part of the cost.
type exactSearch struct {
	pendingItems []*pendingItem
	units        unitCounts
	prices       [maxExactItems]float64
	// patterns are those to which no unit can be added, in ascending order of reduced cost.
	patterns []maximalPattern
	// reached holds, for each combination of remaining units, the lowest cost at which the search has reached it.
	reached    map[unitCounts]float64
	path, best []maximalPattern
	bestCost   float64
	budget     *stepBudget
}

type maximalPattern struct {
	bin         *bin
	units       unitCounts
	reducedCost float64
}

// finishExactly replaces the most wasteful launches with the cheapest that hold the same units.
func (c *cuttingStock) finishExactly(budget *stepBudget) {
	s := &exactSearch{reached: map[unitCounts]float64{}, budget: budget}
	slices.SortStableFunc(c.chosen, func(a, b chosenPattern) int { return cmp.Compare(b.reducedCost(), a.reducedCost()) })
	chosen, headroom := slices.Clone(c.chosen), slices.Clone(c.headroom)
	for i, choice := range chosen {
		for chosen[i].count > 0 && choice.bin.launches != nil && choice.cost() == choice.bin.cost && s.include(choice.pattern) {
			chosen[i].count--
			headroom.consume(choice.bin.limitUses, -1)
		}
	}
	for _, b := range c.bins {
		if b.launches != nil && (!c.shortlists || b.cost < s.bestCost) && headroom.allows(b.limitUses) > 0 && len(s.pendingItems) > 0 {
			s.enumeratePatterns(b, b.base.clone(), unitCounts{}, 0)
		}
	}
	s.setPrices()
	s.search(s.units, 0)
	for _, p := range s.best {
		var contents []patternItem
		for i, pi := range s.pendingItems {
			contents = append(contents, patternItem{pi, p.units[i]})
		}
		l, fitted := p.bin.base.with(contents)
		if headroom.allows(p.bin.limitUses) == 0 || !slices.Equal(fitted, slices.DeleteFunc(contents, func(p patternItem) bool { return p.count == 0 })) {
			return
		}
		headroom.consume(p.bin.limitUses, 1)
		chosen = append(chosen, chosenPattern{pattern{p.bin, fitted}, l, 1})
	}
	if len(s.best) > 0 {
		c.chosen, c.headroom = slices.DeleteFunc(chosen, func(c chosenPattern) bool { return c.count == 0 }), headroom
	}
}

// include adds the units of one machine to the search, unless that would exceed the search's bounds.
func (s *exactSearch) include(p pattern) bool {
	const maxUnits = 64
	pendingItems, units := slices.Clone(s.pendingItems), s.units
	for _, content := range p.contents {
		if !slices.Contains(pendingItems, content.pending) {
			pendingItems = append(pendingItems, content.pending)
		}
		if len(pendingItems) > maxExactItems {
			return false
		}
		units[slices.Index(pendingItems, content.pending)] += content.count
	}
	states := 1
	for _, count := range units {
		if states *= count + 1; count > maxUnits || states > maxExactStates {
			return false
		}
	}
	s.pendingItems, s.units, s.bestCost = pendingItems, units, s.bestCost+p.bin.cost
	return true
}

// enumeratePatterns adds a bin's maximal patterns. The counts of the items before next are fixed, as given in units.
func (s *exactSearch) enumeratePatterns(b *bin, l *machineLoad, units unitCounts, next int) {
	s.budget.spend(len(s.pendingItems))
	if next == len(s.pendingItems) {
		for i, pi := range s.pendingItems {
			if units[i] < s.units[i] && b.penalties[pi.row] == 0 && l.fitsOne(pi.item) {
				return
			}
		}
		s.patterns = append(s.patterns, maximalPattern{bin: b, units: units})
		return
	}
	pi, most := s.pendingItems[next], 0
	if b.penalties[pi.row] == 0 {
		most = min(s.units[next], l.fits(pi.item))
	}
	for count := most; count >= 0 && !s.budget.exhausted(); count-- {
		if units[next] = count; count == 0 {
			s.enumeratePatterns(b, l, units, next+1)
			return
		}
		partialGPUs := l.partialGPUs
		l.add(pi.item, count)
		s.enumeratePatterns(b, l, units, next+1)
		l.undo(partialGPUs)
		if next == len(s.pendingItems)-1 {
			return // a pattern with fewer units of the last item would not be maximal
		}
	}
}

// setPrices scales the dual prices so that no pattern's value exceeds its cost. dualValue is then a lower bound on cost.
func (s *exactSearch) setPrices() {
	for i, pi := range s.pendingItems {
		s.prices[i] = pi.dualPrice
	}
	maxValuePerCost := 0.0
	for _, p := range s.patterns {
		maxValuePerCost = max(maxValuePerCost, s.dualValue(p.units)/p.bin.cost)
	}
	for i := range s.prices {
		s.prices[i] /= cmp.Or(maxValuePerCost, 1)
	}
	for i, p := range s.patterns {
		s.patterns[i].reducedCost = p.bin.cost - s.dualValue(p.units)
	}
	slices.SortStableFunc(s.patterns, func(a, b maximalPattern) int { return cmp.Compare(a.reducedCost, b.reducedCost) })
}

func (s *exactSearch) dualValue(units unitCounts) (dualValue float64) {
	for i, count := range units {
		dualValue += s.prices[i] * float64(count)
	}
	return dualValue
}

func (s *exactSearch) search(left unitCounts, cost float64) {
	s.budget.spend(1)
	slack := func() float64 { return s.bestCost*(1-1e-9) - cost - s.dualValue(left) }
	if slack() <= 0 {
		return
	}
	first := slices.IndexFunc(left[:], func(count int) bool { return count > 0 })
	if first < 0 {
		s.best, s.bestCost = slices.Clone(s.path), cost
		return
	}
	if before, seen := s.reached[left]; seen && before <= cost*(1+1e-12) {
		return
	}
	s.reached[left] = cost
	for _, p := range s.patterns {
		if s.budget.spend(1); s.budget.exhausted() || p.reducedCost >= slack() {
			return
		}
		if p.units[first] == 0 {
			continue // some machine must hold the first item, so choose that machine next
		}
		rest := left
		for i := range rest {
			p.units[i] = min(p.units[i], left[i])
			rest[i] -= p.units[i]
		}
		s.path = append(s.path, p)
		s.search(rest, cost+p.bin.cost)
		s.path = s.path[:len(s.path)-1]
	}
}
