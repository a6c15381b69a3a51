package binpack

import (
	"cmp"
	"slices"
)

// solution is one way to place all workloads.
type solution struct {
	// poolSizes is the size of each offering's pool: its unused nodes plus its launches.
	poolSizes offeringCounts
	headroom  headroom
	// needed is the number of machines in each pool that hold something. They are the first machines of the pool.
	needed []int
	// assignments and shares describe the pending demand only, not the capacity constraints.
	assignments []assignment
	shares      []placedShare
	unmet       []unmetEntry
	// couldUseMoreMachines says that some demand is unmet or on a fallback selector, and that more machines might help it.
	couldUseMoreMachines bool
	// unserved counts the unmet units. fallbacks sums, over the placed units, the index of the selector that each matched.
	unserved, fallbacks int
	// belowMinimums is the part of unserved that the groups' minimums lack.
	belowMinimums int
}

// machineRange is a range of consecutive machines in one pool.
type machineRange struct{ pool, first, count int }

// assignment says that every machine of a range holds the same allocations.
type assignment struct {
	machineRange
	allocations []allocation
}

// placedShare is the part of a demandShare that was placed. Its placementGroup is nil for tasks and actors.
type placedShare struct {
	demandShare
	placementGroup *placementGroup
}

// unmetEntry is an Unmet before its reason and detail are computed.
type unmetEntry struct {
	kind         Kind
	index, count int
	// Either item did not fit, or group could not reach its minimum.
	item  *item
	group *group
	// headroom is the state of the limits when the entry failed.
	headroom headroom
}

// solve places all workloads, given the number of unused machines of each offering.
func (m *model) solve(unused offeringCounts) *solution {
	best, launchingWorkloads := m.solveInOrder(unused, m.workloads, newSearchBudgets())
	if launchingWorkloads <= 1 {
		return best
	}
	// Workloads share machines, so a launch for a later workload might have held an earlier one too. Try the reverse order.
	reversed := slices.Clone(m.workloads)
	slices.Reverse(reversed)
	other, _ := m.solveInOrder(unused, reversed, newSearchBudgets())
	if len(other.unmet) <= len(best.unmet) && !other.couldUseMoreMachines && m.costOf(other.poolSizes) < m.costOf(best.poolSizes) {
		best = other
	}
	return m.replanEachOffering(best, unused)
}

// maxReplans bounds the planning time when many offerings launch for several workloads.
const maxReplans = 8

// replanEachOffering plans again without the launches of one offering at a time, starting with the most expensive.
// Every workload can then use the other offerings' launches, whichever workload they were for.
func (m *model) replanEachOffering(best *solution, unused offeringCounts) *solution {
	launched := slices.DeleteFunc(slices.Clone(m.offerings), func(o *offering) bool { return best.poolSizes[o.number] == unused[o.number] })
	slices.SortStableFunc(launched, func(a, b *offering) int { return cmp.Compare(b.cost, a.cost) })
	budgets := newReplanBudgets()
	for _, o := range launched[:min(len(launched), maxReplans)] {
		given := slices.Clone(best.poolSizes)
		given[o.number] = unused[o.number]
		other, _ := m.solveInOrder(given, m.workloads, budgets)
		if other.unserved <= best.unserved && other.fallbacks <= best.fallbacks && m.costOf(other.poolSizes) < m.costOf(best.poolSizes) {
			best = other
		}
	}
	return best
}

// solveInOrder places the minimums and the workloads. A group's minimum is usually launched first, from its cheapest offering.
// The demand may need other offerings of that group, whose nodes count towards the minimum too, so the other order is tried as well.
func (m *model) solveInOrder(unused offeringCounts, workloads []*workload, budgets *searchBudgets) (*solution, int) {
	sol, launchingWorkloads := m.solveWithMinimums(unused, workloads, budgets, func(*group) bool { return true })
	hasChoice := func(g *group) bool { return g.hasChoice() && m.belowMinimum(g, unused) > 0 }
	if len(workloads) == 0 || !slices.ContainsFunc(m.groups, hasChoice) {
		return sol, launchingWorkloads
	}
	if !sol.couldUseMoreMachines {
		m.dropEmptyLaunches(sol, unused)
	}
	other, otherWorkloads := m.solveWithMinimums(unused, workloads, budgets, func(g *group) bool { return !g.hasChoice() })
	if cmp.Or(other.belowMinimums-sol.belowMinimums, other.unserved-sol.unserved, other.fallbacks-sol.fallbacks,
		cmp.Compare(m.costOf(other.poolSizes), m.costOf(sol.poolSizes))) < 0 {
		return other, otherWorkloads
	}
	return sol, launchingWorkloads
}

// solveWithMinimums launches the minimums of the groups that first selects before the workloads, and the other minimums after them.
func (m *model) solveWithMinimums(unused offeringCounts, workloads []*workload, budgets *searchBudgets, first func(*group) bool) (sol *solution, launchingWorkloads int) {
	sol = m.newSolution(unused)
	m.launchMinimums(sol, first)
	for _, w := range workloads {
		before := slices.Clone(sol.poolSizes)
		m.placeWorkload(sol, w, budgets)
		if !slices.Equal(before, sol.poolSizes) {
			launchingWorkloads++
		}
	}
	m.launchMinimums(sol, func(g *group) bool { return !first(g) })
	return sol, launchingWorkloads
}

func (m *model) newSolution(unused offeringCounts) *solution {
	sol := &solution{poolSizes: slices.Clone(unused), headroom: slices.Clone(m.headroom), needed: make([]int, len(m.pools))}
	for i, o := range m.offerings {
		sol.headroom.consume(o.limitUses, unused[i]-m.pools[i].size)
	}
	return sol
}

// placeWorkload places one workload, and adds its launches and unmet entries to the solution.
func (m *model) placeWorkload(sol *solution, w *workload, budgets *searchBudgets) {
	start := &packing{model: m, sets: m.machineSetsFor(sol, w), headroom: sol.headroom, budgets: budgets}
	admission := admit(start, w)
	done := admission.packing
	sol.headroom = slices.Clone(done.headroom)
	assignments := m.assignMachines(sol, done.sets)

	unmet, shares := admission.rejected, []placedShare(nil)
	for _, pg := range admission.admitted {
		for _, share := range pg.shares {
			shares = append(shares, placedShare{share, pg})
		}
	}
	for _, share := range slices.Backward(w.shares) {
		left := min(share.count, admission.left[share.item])
		admission.left[share.item] -= left
		if left > 0 && w.constraintIndex == pendingDemand {
			unmet = append(unmet, unmetEntry{kind: KindDemand, index: share.entry, count: left, item: share.item, headroom: done.headroom})
		} else if left > 0 {
			unmet = append(unmet, unmetEntry{kind: KindCapacityConstraint, index: w.constraintIndex, count: left, item: share.item, headroom: done.headroom})
		}
		share.count -= left
		shares = append(shares, placedShare{demandShare: share})
	}
	if w.constraintIndex == pendingDemand {
		sol.assignments, sol.shares = assignments, shares
	}
	sol.unmet = append(sol.unmet, unmet...)
	for _, u := range unmet {
		sol.unserved += u.count
	}
	for _, a := range assignments {
		for _, alloc := range a.allocations {
			sol.fallbacks += a.count * alloc.count * alloc.item.firstMatch(m.pools[a.pool].class)
		}
	}
	sol.couldUseMoreMachines = sol.couldUseMoreMachines || m.couldDoBetter(start, assignments, unmet)
}

// couldDoBetter reports whether any unmet or fallback item would get a better machine if it were the only demand.
func (m *model) couldDoBetter(before *packing, assignments []assignment, unmet []unmetEntry) bool {
	worst := map[*item]int{}
	for _, a := range assignments {
		for _, alloc := range a.allocations {
			if selectorIndex := alloc.item.firstMatch(m.pools[a.pool].class); selectorIndex > 0 {
				worst[alloc.item] = max(worst[alloc.item], selectorIndex)
			}
		}
	}
	for _, u := range unmet {
		worst[u.item] = noMatch
	}
	running := &capacityByClass{packing: before}
	for it, selectorIndex := range worst {
		isBetter := func(o *offering) bool {
			return o.group.Blocked == "" && it.firstMatch(o.class) < selectorIndex && o.empty.fitsOne(it)
		}
		if slices.ContainsFunc(m.offerings, isBetter) || running.bestSelector(it, selectorIndex) < selectorIndex {
			return true
		}
	}
	return false
}

// machineSetsFor lists the machines that a workload can use without a launch, in the order in which to use them.
func (m *model) machineSetsFor(sol *solution, w *workload) []machineSet {
	var byTier [tierCount][]machineSet
	add := func(s machineRange, tier usageTier) {
		if s.count == 0 {
			return
		}
		p, sets := m.pools[s.pool], byTier[tier]
		room := p.available
		if w.constraintIndex != pendingDemand {
			room = p.total
			if last := len(sets) - 1; last >= 0 && m.compareKinds(m.pools[sets[last].origin.ranges[0].pool], p) == 0 {
				sets[last].origin.ranges = append(sets[last].origin.ranges, s)
				sets[last].count += s.count
				return
			}
		}
		origin := &machineOrigin{class: p.class, cost: p.cost, tier: tier, ranges: []machineRange{s}}
		byTier[tier] = append(sets, machineSet{origin: origin, load: emptyLoad(room), count: s.count})
	}
	for i, p := range m.pools {
		size, otherTier := p.size, tierIdle
		if i < len(sol.poolSizes) {
			size = sol.poolSizes[i]
		}
		if p.spare {
			otherTier = tierSpare
		} else if p.busy {
			otherTier = tierBusy
		}
		add(machineRange{i, 0, sol.needed[i]}, tierBusy)
		add(machineRange{i, sol.needed[i], size - sol.needed[i]}, otherTier)
	}
	for _, sets := range byTier {
		slices.SortStableFunc(sets, func(a, b machineSet) int { return cmp.Compare(a.origin.cost, b.origin.cost) })
	}
	return slices.Concat(byTier[:]...)
}

// assignMachines maps each set that holds something to machines of the pools, and marks those machines as needed.
func (m *model) assignMachines(sol *solution, sets []machineSet) []assignment {
	var assignments []assignment
	slices.SortStableFunc(sets, func(a, b machineSet) int {
		return compareBools(a.origin.launches != nil, b.origin.launches != nil)
	})
	for _, set := range sets {
		if len(set.load.allocations) == 0 {
			continue
		}
		if o := set.origin.launches; o != nil {
			// An existing machine of the same offering that the search left empty replaces a launch.
			saved := min(set.count, sol.poolSizes[o.number]-sol.needed[o.number])
			sol.headroom.consume(o.limitUses, -saved)
			sol.poolSizes[o.number] += set.count - saved
			set.origin.ranges = []machineRange{{o.number, sol.needed[o.number], set.count}}
		}
		for left := set.count; left > 0; {
			next := &set.origin.ranges[0]
			taken := machineRange{next.pool, next.first, min(left, next.count)}
			assignments = append(assignments, assignment{taken, set.load.allocations})
			sol.needed[taken.pool] = max(sol.needed[taken.pool], taken.first+taken.count)
			next.first, next.count, left = next.first+taken.count, next.count-taken.count, left-taken.count
			if next.count == 0 {
				set.origin.ranges = set.origin.ranges[1:]
			}
		}
	}
	return assignments
}
