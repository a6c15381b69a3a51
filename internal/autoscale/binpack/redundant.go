package binpack

import (
	"cmp"
	"slices"
)

// The optimiser stops when it is close to the best cost. Next to an expensive node or an unmet task, a whole cheap node
// is within that margin. So this pass drops each launch whose tasks fit in the free capacity of the other machines.

// pruner moves tasks from new machines to other machines. Free capacity only shrinks as it works, so it tries each set once.
type pruner struct {
	*packing
	// sources are the sets to empty, and destinations the sets that had room for some of their tasks.
	sources, destinations []int
	// unplaceable has the items that fit on no destination.
	unplaceable map[*item]bool
}

// dropRedundantLaunches reports whether it dropped any launch.
func (p *packing) dropRedundantLaunches() (dropped bool) {
	r := &pruner{packing: p, unplaceable: map[*item]bool{}}
	if r.findSources(); len(r.sources) == 0 {
		return false
	}
	r.findDestinations()
	for next := 0; next < len(r.sources) && len(r.destinations) > 0; next++ {
		for r.emptyMachine(r.sources[next]) {
			dropped = true
		}
	}
	return dropped
}

// offeringOf returns the offering whose new nodes are interchangeable with the origin's machines, or nil.
func (m *model) offeringOf(origin *machineOrigin) *offering {
	if origin.launches == nil && origin.ranges[0].pool < len(m.offerings) {
		return m.offerings[origin.ranges[0].pool]
	}
	return origin.launches
}

// findSources lists the launches, and the unused machines of the same offerings. The lowest priority and highest cost come first.
func (r *pruner) findSources() {
	launched := map[*offering]bool{}
	for _, set := range r.sets {
		if set.count > 0 && set.origin.launches != nil {
			launched[set.origin.launches] = true
		}
	}
	for i, set := range r.sets {
		if set.count > 0 && len(set.load.allocations) > 0 && launched[r.offeringOf(set.origin)] {
			r.sources = append(r.sources, i)
		}
	}
	slices.SortFunc(r.sources, func(i, j int) int {
		a, b := r.offeringOf(r.sets[i].origin), r.offeringOf(r.sets[j].origin)
		return cmp.Or(b.group.rank-a.group.rank, cmp.Compare(b.cost, a.cost), j-i)
	})
}

func (r *pruner) findDestinations() {
	var pendingItems []*pendingItem
	seen := map[*item]bool{}
	for _, i := range r.sources {
		for _, alloc := range r.sets[i].load.allocations {
			if !seen[alloc.item] {
				seen[alloc.item], pendingItems = true, append(pendingItems, &pendingItem{item: alloc.item, left: 1})
			}
		}
	}
	var one [1]*pendingItem
	var spares []int
	index := r.newItemIndex(pendingItems, upToLastSelector)
	for i, set := range r.sets {
		switch {
		case set.count == 0 || len(index.fitting(one[:0], set.load, set.origin.class, nil)) == 0:
		case set.origin.tier == tierSpare && len(set.load.allocations) == 0:
			spares = append(spares, i)
		default:
			r.destinations = append(r.destinations, i)
		}
	}
	r.destinations = append(r.destinations, spares...)
}

// emptyMachine moves the tasks of one machine of a set to other machines, and repeats those moves for as many machines as it can.
// It reports whether that saved a launch.
func (r *pruner) emptyMachine(source int) bool {
	from := r.sets[source]
	isUnplaceable := func(alloc allocation) bool { return r.unplaceable[alloc.item] }
	if from.count == 0 || r.budgets.forPruning.exhausted() || slices.ContainsFunc(from.load.allocations, isUnplaceable) {
		return false
	}
	o, count := r.offeringOf(from.origin), from.count
	if from.origin.launches == nil {
		count = min(count, r.launchesOf(o))
	}
	if count == 0 {
		return false
	}
	moves := r.findMoves(source)
	if moves == nil {
		return false
	}
	machinesUsed := map[int]int{source: 1}
	for _, to := range moves {
		machinesUsed[to.setIndex]++
	}
	for i, machines := range machinesUsed {
		count = min(count, r.sets[i].count/machines)
	}
	r.sets[source].count -= count
	for _, to := range moves {
		r.replaceLoad(to.setIndex, r.sets[to.setIndex].origin, to.load, count)
	}
	r.headroom.consume(o.limitUses, -count)
	// If the emptied machine already exists, it takes over the tasks of a new machine of the same offering.
	for i := 0; from.origin.launches == nil && count > 0; i++ {
		if set := r.sets[i]; set.origin.launches == o && set.count > 0 {
			r.replaceLoad(i, from.origin, set.load, min(count, set.count))
			count -= min(count, set.count)
		}
	}
	return true
}

func (r *pruner) launchesOf(o *offering) (count int) {
	r.budgets.forPruning.spend(len(r.sets))
	for _, set := range r.sets {
		if set.origin.launches == o {
			count += set.count
		}
	}
	return count
}

// replaceLoad replaces count machines of a set with a new set, which can then be a source or a destination itself.
func (r *pruner) replaceLoad(from int, origin *machineOrigin, l *machineLoad, count int) {
	r.sets[from].count -= count
	r.destinations = append(r.destinations, len(r.sets))
	if r.offeringOf(origin) != nil {
		r.sources = append(r.sources, len(r.sets))
	}
	r.sets = append(r.sets, machineSet{origin: origin, load: l, count: count})
}

// target is a number of machines of a set, with their load at the current point of a search.
type target struct {
	setIndex, count int
	load            *machineLoad
}

// itemToMove is the units of one item that must move. They may not move to a machine that matches only a later selector.
type itemToMove struct {
	allocation
	worstSelector int
	// room is the number of units that fit on the other machines.
	room int
}

// findMoves returns the machines that take over the tasks of one machine of a set, or nil if it finds no way.
func (r *pruner) findMoves(source int) (moves []target) {
	from := r.sets[source]
	s := &moveSearch{sets: r.sets}
	for _, alloc := range mergeAllocations(from.load.allocations) {
		c, anywhere := itemToMove{allocation: alloc, worstSelector: alloc.item.firstMatch(from.origin.class)}, false
		r.budgets.forPruning.spend(len(r.destinations))
		for _, i := range r.destinations {
			destination := &r.sets[i]
			if destination.count == 0 || !destination.load.fitsOne(alloc.item) {
				continue
			}
			selectorIndex, machines := alloc.item.firstMatch(destination.origin.class), r.otherMachines(source, i)
			if anywhere = anywhere || selectorIndex != noMatch; selectorIndex <= c.worstSelector {
				c.room += min(destination.load.fits(alloc.item), alloc.count) * min(machines, alloc.count)
			}
			if c.room >= maxRoomRatio*alloc.count {
				break
			}
		}
		if r.unplaceable[alloc.item] = !anywhere; c.room < alloc.count {
			return nil
		}
		s.items = append(s.items, c)
	}
	slices.SortStableFunc(s.items, func(a, b itemToMove) int {
		return cmp.Compare(float64(a.room)/float64(a.count), float64(b.room)/float64(b.count))
	})
	for _, i := range r.destinations {
		if machines := r.otherMachines(source, i); machines > 0 {
			s.targets = append(s.targets, target{i, machines, r.sets[i].load})
		}
	}
	unchanged, found := len(s.targets), false
	r.budgets.forPruning.runLimited(stepBudget(len(s.items)*unchanged)+moveSearchBudget, func(budget *stepBudget) {
		s.budget = budget
		found = s.moveFrom(0)
	})
	if !found {
		return nil
	}
	return slices.DeleteFunc(s.targets[unchanged:], func(t target) bool { return t.count == 0 })
}

// The item with the least room for its count moves first. Room beyond maxRoomRatio times the count is not counted.
const maxRoomRatio = 16

// otherMachines counts a set's machines, except the one that is being emptied.
func (r *pruner) otherMachines(source, i int) int {
	if i == source {
		return r.sets[i].count - 1
	}
	return r.sets[i].count
}

// moveSearch tries the ways to distribute the items over the targets, starting with the greedy one.
// A machine that receives units is split from its target, and appended as a new target.
type moveSearch struct {
	sets    []machineSet
	items   []itemToMove
	targets []target
	budget  *stepBudget
}

func (s *moveSearch) moveFrom(next int) bool {
	return next == len(s.items) || s.move(next, s.items[next].count, 0, len(s.targets))
}

// move puts the remaining units of the current item on targets[first:end], and then moves the later items.
func (s *moveSearch) move(current, left, first, end int) bool {
	if left == 0 {
		return s.moveFrom(current + 1)
	}
	c := s.items[current]
	for i := first; i < end && !s.budget.exhausted(); i++ {
		to := s.targets[i]
		if s.budget.spend(1); to.count == 0 || !to.load.fitsOne(c.item) || c.item.firstMatch(s.sets[to.setIndex].origin.class) > c.worstSelector {
			continue
		}
		for count := min(left, to.load.fits(c.item)); count > 0 && !s.budget.exhausted(); count-- {
			s.budget.spend(stepsPerMove)
			l := to.load.clone()
			l.add(c.item, count)
			s.targets[i].count--
			s.targets = append(s.targets, target{to.setIndex, 1, l})
			if s.move(current, left-count, i, end) {
				return true
			}
			s.targets = s.targets[:len(s.targets)-1]
			s.targets[i].count++
			if current == len(s.items)-1 {
				return false // no item follows the last one, so placing fewer units here cannot help
			}
		}
	}
	return false
}
