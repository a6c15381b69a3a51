package binpack

import (
	"cmp"
	"slices"
)

// itemIndex finds the pending items that fit a machine without testing each one.
// That matters with thousands of shapes and thousands of nodes.
type itemIndex struct {
	pendingItems []*pendingItem
	open         bitset
	// acceptMost has the items that accept most node classes. For each class, exceptions lists the items in acceptMost that
	// reject it, and the other items that accept it. So an item that names or excludes one node costs a single entry.
	acceptMost bitset
	exceptions [][]int32
	byClass    []bitset
	// thresholds has the size thresholds of each dimension, in ascending order.
	thresholds [][]sizeThreshold
	scratch    bitset
}

// sizeThreshold holds the items that need less than an amount.
type sizeThreshold struct {
	amount int64
	below  bitset
}

const maxThresholds = 64

func upToBestSelector(pi *pendingItem) int { return pi.bestSelector }
func upToLastSelector(pi *pendingItem) int { return len(pi.acceptedClasses) - 1 }

// newItemIndex indexes the items. worstSelector returns the last selector that an item may use.
func (m *model) newItemIndex(pendingItems []*pendingItem, worstSelector func(*pendingItem) int) *itemIndex {
	classes := m.classes.count()
	s := &itemIndex{
		pendingItems: pendingItems, open: newBitset(len(pendingItems)), acceptMost: newBitset(len(pendingItems)),
		exceptions: make([][]int32, classes), byClass: make([]bitset, classes),
	}
	s.open.complement(len(pendingItems))
	for i, pi := range pendingItems {
		exceptions := slices.Clone(pi.acceptedClasses[min(worstSelector(pi), upToLastSelector(pi))])
		if exceptions.size() > classes/2 {
			s.acceptMost.flip(i)
			exceptions.complement(classes)
		}
		for l := range exceptions.members {
			s.exceptions[l] = append(s.exceptions[l], int32(i))
		}
	}
	s.buildThresholds()
	return s
}

func (s *itemIndex) buildThresholds() {
	type entry struct {
		requirement
		pending int
	}
	var entries []entry
	for i, pi := range s.pendingItems {
		for _, n := range pi.requirements {
			entries = append(entries, entry{n, i})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(b.dimension-a.dimension, cmp.Compare(b.amount, a.amount)) })

	var below bitset
	sinceThreshold := 0
	for i, e := range entries {
		if i == 0 {
			s.thresholds = make([][]sizeThreshold, e.dimension+1)
		}
		if i == 0 || e.dimension != entries[i-1].dimension {
			below = slices.Clone(s.open)
		}
		below.remove(e.pending)
		sinceThreshold++
		lastOfDimension := i == len(entries)-1 || entries[i+1].dimension != e.dimension
		if lastOfDimension || entries[i+1].amount != e.amount && sinceThreshold*maxThresholds >= len(s.pendingItems) {
			s.thresholds[e.dimension], sinceThreshold = slices.Insert(s.thresholds[e.dimension], 0, sizeThreshold{e.amount, slices.Clone(below)}), 0
		}
	}
}

// fitting appends items that have units left and fit the machine, until the buffer is full. It skips those in taken.
func (s *itemIndex) fitting(buffer []*pendingItem, l *machineLoad, class nodeClass, taken []patternItem) []*pendingItem {
	s.scratch = append(s.scratch[:0], s.open...)
	s.scratch.intersect(s.accepting(class))
	for dimension, thresholds := range s.thresholds {
		above, _ := slices.BinarySearchFunc(thresholds, l.free[dimension]+1, func(r sizeThreshold, amount int64) int { return cmp.Compare(r.amount, amount) })
		if above < len(thresholds) {
			s.scratch.intersect(thresholds[above].below)
		}
	}
	for i := range s.scratch.members {
		pi := s.pendingItems[i]
		if pi.left == 0 {
			s.open.remove(i)
		} else if l.fitsOne(pi.item) && !slices.ContainsFunc(taken, func(p patternItem) bool { return p.pending == pi }) {
			if buffer = append(buffer, pi); len(buffer) == cap(buffer) {
				break
			}
		}
	}
	return buffer
}

func (s *itemIndex) accepting(class nodeClass) bitset {
	if s.byClass[class] == nil {
		s.byClass[class] = slices.Clone(s.acceptMost)
		for _, i := range s.exceptions[class] {
			s.byClass[class].flip(int(i))
		}
	}
	return s.byClass[class]
}
