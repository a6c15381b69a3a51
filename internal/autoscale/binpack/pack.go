package binpack

import "slices"

// maxStabilityRounds bounds how often solveStably simulates the next call. Each round adds capacity, so two are usually enough.
const maxStabilityRounds = 8

// Pack decides what to launch. It does not change the problem.
func Pack(p Problem) Plan {
	m := newModel(&p)
	return m.report(m.solveStably())
}

// solveStably returns a solution after which the next call of Pack launches nothing more. It has two ways to get one:
//
//   - It plans from scratch, as if the unused nodes did not exist, and launches the part of that plan that is missing.
//     The next call repeats the same search, and finds that nothing is missing.
//   - If the unused nodes do not match that plan, it plans with them in place. It then simulates the next call,
//     and adds whatever that call would launch.
func (m *model) solveStably() *solution {
	unused := m.unusedNodes()
	fromScratch := m.solve(make(offeringCounts, len(m.offerings)))
	if unused.isEmpty() {
		return fromScratch
	}
	missing := fromScratch.poolSizes.excessOver(unused)
	usesAllUnused := unused.excessOver(fromScratch.poolSizes).isEmpty()
	canLaunchMissing := usesAllUnused || !fromScratch.couldUseMoreMachines && m.allowsAll(missing)
	if canLaunchMissing && missing.isEmpty() && (usesAllUnused || !m.needsSpareNodes(fromScratch)) {
		return fromScratch
	}

	withUnused := m.solve(unused)
	for round := range maxStabilityRounds {
		launches := withUnused.poolSizes.excessOver(unused)
		if launches.isEmpty() {
			break
		}
		if canLaunchMissing && m.costOf(missing) <= m.costOf(launches) {
			return fromScratch
		}
		next := m.solve(withUnused.poolSizes)
		if next.poolSizes.excessOver(withUnused.poolSizes).isEmpty() {
			break
		}
		if withUnused = next; round < maxStabilityRounds/2 {
			m.dropEmptyLaunches(withUnused, unused)
		}
	}
	return withUnused
}

// dropEmptyLaunches removes the launches that hold nothing, unless a minimum needs them.
func (m *model) dropEmptyLaunches(sol *solution, unused offeringCounts) {
	for _, g := range m.groups {
		surplus := -m.belowMinimum(g, sol.poolSizes)
		for _, o := range slices.Backward(g.offerings) {
			dropped := max(0, min(surplus, sol.poolSizes[o.number]-max(sol.needed[o.number], unused[o.number])))
			sol.poolSizes[o.number] -= dropped
			surplus -= dropped
		}
	}
}

// offeringCounts has a number of machines for each of the model's offerings.
type offeringCounts []int

func (m *model) unusedNodes() offeringCounts {
	unused := make(offeringCounts, len(m.offerings))
	for i := range unused {
		unused[i] = m.pools[i].size
	}
	return unused
}

func (c offeringCounts) excessOver(other offeringCounts) offeringCounts {
	more := make(offeringCounts, len(c))
	for i := range c {
		more[i] = max(0, c[i]-other[i])
	}
	return more
}

func (c offeringCounts) isEmpty() bool {
	return !slices.ContainsFunc(c, func(n int) bool { return n > 0 })
}

func (m *model) costOf(sizes offeringCounts) (cost float64) {
	for i, o := range m.offerings {
		cost += o.cost * float64(sizes[i])
	}
	return cost
}

func (m *model) allowsAll(launches offeringCounts) bool {
	left := slices.Clone(m.headroom)
	for i, o := range m.offerings {
		if left.allows(o.limitUses) < launches[i] {
			return false
		}
		left.consume(o.limitUses, launches[i])
	}
	return true
}

func (m *model) needsSpareNodes(sol *solution) bool {
	for i, p := range m.pools {
		if p.spare && sol.needed[i] > 0 {
			return true
		}
	}
	return false
}
