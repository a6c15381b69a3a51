package binpack

import (
	"math"
	"math/rand/v2"
	"slices"
)

// localSearch improves a rounded solution. It empties a few machines, repacks their contents under randomly
// perturbed prices, and keeps the result unless it is worse. The seed is fixed, so plans are deterministic.
type localSearch struct {
	*cuttingStock
	random *rand.Rand
	// machines are the chosen patterns that the search may change, each with a count of one.
	machines []chosenPattern
	// values holds each item's value in the current attempt, by row.
	values []float64
	// tried is a buffer for nextBins.
	tried []*bin
}

const (
	maxSearchMachines  = 200
	maxCopiesOfPattern = 4
	maxEmptied         = 4
	sampledBins        = 8
	maxRefilled        = 48
)

// improve runs the local search until many attempts in a row have failed, or the budget is exhausted.
func improve(c *cuttingStock, relaxedCost float64, budget *stepBudget) {
	s := &localSearch{cuttingStock: c, random: rand.New(rand.NewPCG(1, 2)), values: make([]float64, len(c.pendingItems))}
	cost, closeEnough := s.currentCost()
	if cost == 0 {
		return
	}
	// Start with the patterns that were chosen last, because rounding affected them most.
	for i := len(c.chosen) - 1; i >= 0 && len(s.machines) < maxSearchMachines; i-- {
		for range min(c.chosen[i].count, maxCopiesOfPattern) {
			c.chosen[i].count--
			s.machines = append(s.machines, chosenPattern{c.chosen[i].pattern, c.chosen[i].load, 1})
		}
	}
	// The relaxation is not solved exactly, so even a cost that has reached it gets a few attempts.
	for failures := 0; !budget.exhausted(); failures++ {
		if failures > 100+40*len(s.machines) || failures > 30 && cost < relaxedCost+closeEnough {
			break
		}
		c.knapsack.steps = len(c.pendingItems) + len(s.machines)
		gain := s.attempt()
		if cost -= gain; gain > closeEnough/100 {
			failures = 0
		}
		budget.spend(c.knapsack.steps)
	}
	c.chosen = append(slices.DeleteFunc(c.chosen, func(c chosenPattern) bool { return c.count == 0 }), s.machines...)
}

// currentCost returns the solution's cost, or 0 if nothing can be saved. closeEnough is a saving too small to search for.
func (s *localSearch) currentCost() (cost, closeEnough float64) {
	for _, pi := range s.pendingItems {
		cost += s.weights.unmet * pi.weight * float64(pi.left)
	}
	free, machines, cheapest := cost == 0, 0.0, 1.0
	for _, choice := range s.chosen {
		cost += choice.cost() * float64(choice.count)
		free = free && choice.bin.alreadyNeeded && choice.cost() == choice.bin.cost
		if !choice.bin.alreadyNeeded {
			machines, cheapest = machines+float64(choice.count), min(cheapest, choice.bin.cost)
		}
	}
	if free {
		return 0, 0
	}
	return cost, min(0.002*machines*cheapest, s.weights.priority/2)
}

// attempt makes one change and returns what it saved, or undoes it and returns 0.
func (s *localSearch) attempt() float64 {
	leftBefore := make([]int, len(s.pendingItems))
	for row, pi := range s.pendingItems {
		leftBefore[row] = pi.left
	}
	machines, removed := s.emptyMachines(slices.Clone(s.machines))
	unplacedItems := unplaced(s.pendingItems)
	s.perturbValues(unplacedItems)

	var added []pattern
	if s.random.IntN(2) == 0 {
		removed, added = s.fillExisting(machines, unplacedItems, removed)
	}
	costLimit := totalCost(removed)
	for row, left := range leftBefore {
		costLimit += s.weights.unmet * s.pendingItems[row].weight * float64(left)
	}
	for opened := 0; opened < 4*maxEmptied && totalCost(added) <= costLimit; opened++ {
		p, found := s.bestPattern(unplacedItems)
		if !found {
			break
		}
		if s.shortlists {
			p = s.onCheapestBin(p)
		}
		var l *machineLoad
		l, p.contents = p.bin.base.with(p.contents)
		s.reserve(p, 1)
		machines, added = append(machines, chosenPattern{p, l, 1}), append(added, p)
	}

	gain := totalCost(removed) - totalCost(added)
	noise := 1e-12 * totalCost(removed)
	for _, pi := range unplacedItems {
		gain += s.weights.unmet * pi.weight * float64(leftBefore[pi.row]-pi.left)
	}
	if gain > -noise {
		s.machines = machines
		return gain
	}
	for _, p := range added {
		s.reserve(p, -1)
	}
	for _, p := range removed {
		s.reserve(p, 1)
	}
	return 0
}

func totalCost(patterns []pattern) (cost float64) {
	for _, p := range patterns {
		cost += p.cost()
	}
	return cost
}

// emptyMachines removes a few machines, starting with a wasteful one, and makes their contents pending again.
func (s *localSearch) emptyMachines(machines []chosenPattern) (kept []chosenPattern, removed []pattern) {
	for range min(len(machines), 1+s.random.IntN(maxEmptied)) {
		i := s.random.IntN(len(machines))
		for range 3 {
			other := s.random.IntN(len(machines))
			if len(removed) == 0 && machines[other].reducedCost() > machines[i].reducedCost() || len(removed) > 0 && !canMoveAny(removed[0], machines[i].pattern) {
				i = other
			}
		}
		removed = append(removed, machines[i].pattern)
		s.reserve(machines[i].pattern, -1)
		machines = slices.Delete(machines, i, i+1)
	}
	return machines, removed
}

// canMoveAny reports whether any item of one pattern may be placed on the other pattern's bin.
func canMoveAny(from, to pattern) bool {
	return slices.ContainsFunc(from.contents, func(p patternItem) bool { return !math.IsInf(to.bin.penalties[p.pending.row], 1) })
}

func (s *localSearch) perturbValues(unplacedItems []*pendingItem) {
	largeNoise := s.random.IntN(4) == 0
	for _, pi := range unplacedItems {
		if noise := s.random.Float64(); largeNoise {
			s.values[pi.row] = (pi.dualPrice + pi.unitCost) * (0.1 + noise)
		} else {
			s.values[pi.row] = (pi.dualPrice + 0.05*pi.unitCost) * (1 + 0.1*noise)
		}
	}
}

// fillExisting puts unplaced items in the free capacity of the other machines.
// It appends the patterns that it replaces to removed, and also returns their replacements.
func (s *localSearch) fillExisting(machines []chosenPattern, unplacedItems []*pendingItem, removed []pattern) (_, added []pattern) {
	start := s.random.IntN(len(machines) + 1)
	for offset := range min(len(machines), maxRefilled) {
		m := &machines[(start+offset)%len(machines)]
		more, _ := s.search(m.bin, m.load, unplacedItems, 0, 0)
		if len(more) == 0 {
			continue
		}
		removed = append(removed, m.pattern)
		s.reserve(m.pattern, -1)
		m.load, more = m.load.with(more)
		m.contents = slices.Concat(m.contents, more)
		added = append(added, m.pattern)
		s.reserve(m.pattern, 1)
	}
	return removed, added
}

// bestPattern returns the pattern with the most value for its cost. If no item is worth its penalty on any bin,
// it searches again with the cost of unmet demand added to each item's value.
func (s *localSearch) bestPattern(unplacedItems []*pendingItem) (best pattern, found bool) {
	if !slices.ContainsFunc(unplacedItems, func(pi *pendingItem) bool { return pi.left > 0 }) {
		return best, false
	}
	for _, bonus := range []float64{0, s.weights.unmet} {
		bestRatio := 0.0
		spread := []float64{0.03, 0.1, 0.5}[s.random.IntN(3)]
		for _, b := range s.nextBins() {
			if s.headroom.allows(b.limitUses) == 0 {
				continue
			}
			cost := (b.cost + b.limitPrice) * (1 + spread*s.random.Float64())
			if contents, value := s.search(b, b.base, unplacedItems, bestRatio*cost, bonus); len(contents) > 0 {
				best, bestRatio, found = pattern{b, contents}, value/cost, true
			}
		}
		if found {
			break
		}
	}
	return best, found
}

// nextBins returns the bins to try for one new machine. With a shortlist, they are a sample:
// the existing machines, the bins of some machines of the solution, and some others.
func (s *localSearch) nextBins() []*bin {
	if !s.shortlists {
		return s.bins
	}
	existing := slices.IndexFunc(s.bins, func(b *bin) bool { return b.launches != nil })
	s.tried = append(s.tried[:0], s.bins[:existing]...)
	for range sampledBins {
		s.tried = append(s.tried, s.bins[existing+s.random.IntN(len(s.bins)-existing)])
	}
	for range min(sampledBins, len(s.machines)) {
		if b := s.machines[s.random.IntN(len(s.machines))].bin; !slices.Contains(s.tried, b) {
			s.tried = append(s.tried, b)
		}
	}
	return s.tried
}

func (s *localSearch) search(b *bin, l *machineLoad, unplacedItems []*pendingItem, threshold, bonus float64) ([]patternItem, float64) {
	s.candidates = s.candidates[:0]
	all := 0.0
	for _, pi := range unplacedItems {
		if value := s.values[pi.row] + bonus - b.penalties[pi.row]; pi.left > 0 && value > 0 && l.fitsOne(pi.item) {
			s.candidates = append(s.candidates, candidate{pi, value, pi.left})
			all += value * float64(pi.left)
		}
	}
	if s.knapsack.steps += len(unplacedItems); all <= threshold {
		return nil, 0
	}
	return s.knapsack.best(l, s.candidates, threshold, backtracksFor(s.candidates))
}
