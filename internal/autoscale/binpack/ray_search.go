package binpack

import (
	"cmp"
	"slices"
)

const (
	// Larger launches keep the cheapest plan, because the search would exhaust its budget before it found a better one.
	maxModelledNodes = 24
	maxModelledTasks = 64
	// maxModelledKinds bounds the offerings that the search tries, beside those of the cheapest plan.
	maxModelledKinds = 16

	raySearchBudget stepBudget = 20e6
	// minSaving is the share of the expected cost that a change must save. A smaller difference may be the noise of the trials.
	minSaving = 0.002
)

// PackForRay is Pack, but it allows for Ray placing the tasks in its own way. The cheapest plan often fits only if each node gets
// exactly its planned tasks. PackForRay may launch dearer nodes instead, if they cost less once the likely second launch is counted.
func PackForRay(p Problem) Plan {
	m := newModel(&p)
	sol := m.solveStably()
	return m.report(cmp.Or(m.solveForRay(sol), sol))
}

// solveForRay returns a solution with a lower expected cost than the cheapest one, or nil.
func (m *model) solveForRay(cheapest *solution) *solution {
	unused := m.unusedNodes()
	launches := cheapest.poolSizes.excessOver(unused)
	if launches.isEmpty() || !m.launchesOnlyForTasks(cheapest, unused) {
		return nil
	}
	tasks, kinds := m.tasksOnLaunches(cheapest), m.kindsToTry(launches)
	var nodes []int
	for kind, o := range kinds {
		nodes = append(nodes, slices.Repeat([]int{kind}, min(launches[o.number], maxModelledNodes+1))...)
	}
	shapes, total := 0, 0
	for _, count := range tasks {
		shapes, total = shapes+min(count, 1), total+count
	}
	if shapes < 2 || total > maxModelledTasks || len(nodes) < 2 || len(nodes) > maxModelledNodes {
		return nil
	}
	search := &raySearch{rayModel: newRayModel(m.workloads[0].items, kinds, raySearchBudget), model: m}
	// The next call of Pack must find that the nodes hold every task, or it would launch more.
	for _, better := range slices.Backward(search.improve(search.backlogOf(tasks), nodes)) {
		sizes := search.counts(better)
		for i := range sizes {
			sizes[i] += unused[i]
		}
		if sol := m.solve(sizes); sol.unserved == cheapest.unserved && slices.Equal(sol.poolSizes, sizes) && usesEveryLaunch(sol, unused) {
			return sol
		}
	}
	return nil
}

// usesEveryLaunch reports whether a solution has a task, and so a reason to show the user, for each node that it launches.
func usesEveryLaunch(sol *solution, unused offeringCounts) bool {
	for i, size := range sol.poolSizes {
		if size > unused[i] && sol.needed[i] < size {
			return false
		}
	}
	return true
}

// launchesOnlyForTasks reports whether the model of Ray covers the problem. It knows no placement group, capacity constraint,
// minimum or fallback selector. It also assumes that no limit holds back a launch.
func (m *model) launchesOnlyForTasks(sol *solution, unused offeringCounts) bool {
	if len(m.workloads) != 1 || sol.couldUseMoreMachines || slices.ContainsFunc(m.groups, func(g *group) bool { return m.belowMinimum(g, unused) > 0 }) {
		return false
	}
	w := m.workloads[0]
	return w.constraintIndex == pendingDemand && len(w.placementGroups) == 0 && len(w.items) <= maxModelledShapes &&
		!slices.ContainsFunc(w.items, func(it *item) bool { return len(it.acceptedClasses) > 1 })
}

// tasksOnLaunches counts the tasks that a solution puts on new machines.
func (m *model) tasksOnLaunches(sol *solution) (tasks taskCounts) {
	for _, a := range sol.assignments {
		launched := min(a.count, max(0, a.first+a.count-m.pools[a.pool].size))
		for _, alloc := range a.allocations {
			tasks[alloc.item.number] += launched * alloc.count
		}
	}
	return tasks
}

// kindsToTry returns the launched offerings, and the cheapest others of the same priority, in the order in which their nodes join.
// It returns none if the launches differ in priority, because the search compares only prices.
func (m *model) kindsToTry(launches offeringCounts) []*offering {
	kinds := slices.DeleteFunc(slices.Clone(m.offerings), func(o *offering) bool { return launches[o.number] == 0 })
	rank, most := kinds[0].group.rank, len(kinds)+maxModelledKinds
	if slices.ContainsFunc(kinds, func(o *offering) bool { return o.group.rank != rank }) {
		return nil
	}
	classes := classOrder{workloads: m.workloads, known: map[[2]nodeClass]bool{}}
	for _, o := range slices.SortedStableFunc(slices.Values(m.offerings), func(a, b *offering) int { return cmp.Compare(a.cost, b.cost) }) {
		replaces := func(kept *offering) bool {
			return kept.cost <= o.cost && covers(kept.empty.free, o.empty.free) && classes.noWorse(kept.class, o.class)
		}
		if len(kinds) < most && o.group.rank == rank && m.headroom.allows(o.limitUses) > 0 &&
			slices.ContainsFunc(m.workloads[0].items, o.canHold) && !slices.ContainsFunc(kinds, replaces) {
			kinds = append(kinds, o)
		}
	}
	slices.SortStableFunc(kinds, func(a, b *offering) int { return CompareJoinOrder(a.instanceType.Resources, b.instanceType.Resources) })
	return kinds
}

// raySearch is a local search for the nodes with the lowest expected cost.
type raySearch struct {
	*rayModel
	model *model
}

// improve returns ever better sets of nodes, of which the last is the best. The budget may end it early.
func (s *raySearch) improve(pending *backlog, nodes []int) (found [][]int) {
	least, _ := s.expectedCost(pending, nodes)
	// Nodes that cost less than the cheapest plan do not hold the tasks, so they need no trial.
	floor := s.costOf(nodes) * (1 - minSaving)
	tried := map[[maxModelledNodes]uint8]bool{}
	for from := -1; from < len(found) && floor < least*(1-2*minSaving); {
		from = len(found)
		s.forEachNeighbour(nodes, func(candidate []int) {
			if cost := s.costOf(candidate); cost < floor || cost >= least*(1-minSaving) || len(candidate) > maxModelledNodes || s.budget.exhausted() {
				return
			}
			candidate = slices.Sorted(slices.Values(candidate))
			var key [maxModelledNodes]uint8
			for i, kind := range candidate {
				key[i] = uint8(kind + 1)
			}
			if tried[key] || !s.model.allowsAll(s.counts(candidate)) {
				return
			}
			tried[key] = true
			if cost, sufficed := s.expectedCost(pending, candidate); sufficed && cost < least*(1-minSaving) && !s.budget.exhausted() {
				least, found = cost, append(found, candidate)
			}
		})
		if len(found) > 0 {
			nodes = found[len(found)-1]
		}
	}
	return found
}

// forEachNeighbour visits the sets that keep some of the nodes, and add a few of one kind. The slice is valid only during the visit.
func (s *raySearch) forEachNeighbour(nodes []int, visit func([]int)) {
	const mostAdded = 8
	kept := [][]int{nodes}
	for i, kind := range nodes {
		kept = append(kept, nodes[:i], nodes[i+1:])
		if i > 0 && nodes[i-1] == kind {
			continue
		}
		rest := slices.Delete(slices.Clone(nodes), i, i+1)
		kept = append(kept, rest, slices.DeleteFunc(slices.Clone(nodes), func(other int) bool { return other == kind }))
		for j := i; j < len(rest); j++ {
			if j == i || rest[j-1] != rest[j] {
				kept = append(kept, slices.Delete(slices.Clone(rest), j, j+1))
			}
		}
	}
	var candidate []int
	for _, some := range kept {
		for kind := range s.kinds {
			candidate = append(candidate[:0], some...)
			for range mostAdded {
				s.budget.spend(len(candidate))
				candidate = append(candidate, kind)
				visit(candidate)
			}
		}
	}
}

func (s *raySearch) counts(nodes []int) offeringCounts {
	counts := make(offeringCounts, len(s.model.offerings))
	for _, kind := range nodes {
		counts[s.kinds[kind].number]++
	}
	return counts
}
