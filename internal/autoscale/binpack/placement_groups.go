package binpack

import "slices"

// partialDropRounds is the number of rounds in which admit drops only half of the incomplete placement groups.
// Later rounds drop all of them.
const partialDropRounds = 4

// admission is a workload packed so that each placement group is placed completely or not at all.
type admission struct {
	packing  *packing
	admitted []*placementGroup
	rejected []unmetEntry
	// left counts the tasks that did not fit.
	left map[*item]int
}

// admit packs placement groups and tasks together, because that is cheapest. While any placement group is incomplete,
// it drops some and starts again. Finally it tries the dropped ones one at a time.
func admit(start *packing, w *workload) admission {
	a := admission{admitted: slices.Clone(w.placementGroups)}
	alone := trialCache{}
	var postponed []*placementGroup
	for round := 0; ; round++ {
		a.packing = start.clone()
		counts := countUnits(w.shares, a.admitted...)
		a.left = a.packing.place(w.items, counts, start.budgets.forWorkload)
		notWhole := incomplete(a.admitted, counts, a.left)
		if len(notWhole) == 0 {
			break
		}
		dropped := map[*placementGroup]bool{}
		for _, pg := range notWhole {
			if failure := alone.failureAlone(start, pg); failure != nil {
				a.reject(pg, failure)
				dropped[pg] = true
			}
		}
		if len(dropped) == 0 {
			if round < partialDropRounds {
				notWhole = notWhole[len(notWhole)/2:]
			}
			for _, pg := range notWhole {
				dropped[pg] = true
			}
			postponed = append(slices.Clone(notWhole), postponed...)
		}
		a.admitted = slices.DeleteFunc(a.admitted, func(pg *placementGroup) bool { return dropped[pg] })
	}

	failures := trialCache{}
	for _, pg := range postponed {
		if failures[pg.key] == nil {
			a.packing, failures[pg.key] = tryPlacementGroup(a.packing, pg)
		}
		if failure := failures[pg.key]; failure != nil {
			a.reject(pg, failure)
		} else {
			a.admitted = append(a.admitted, pg)
		}
	}
	return a
}

func (a *admission) reject(pg *placementGroup, failure *unmetEntry) {
	a.rejected = append(a.rejected, unmetEntry{kind: KindPlacementGroup, index: pg.index, count: pg.units, item: failure.item, headroom: failure.headroom})
}

// trialCache holds, by a placement group's key, why it did not fit, or nil if it did.
type trialCache map[string]*unmetEntry

func (t trialCache) failureAlone(start *packing, pg *placementGroup) *unmetEntry {
	if _, tried := t[pg.key]; !tried {
		_, t[pg.key] = tryPlacementGroup(start, pg)
	}
	return t[pg.key]
}

// tryPlacementGroup returns a packing with the placement group added. If it does not fit, it returns p and the reason.
func tryPlacementGroup(p *packing, pg *placementGroup) (*packing, *unmetEntry) {
	var items []*item
	for _, share := range pg.shares {
		items = append(items, share.item)
	}
	slices.SortFunc(items, func(a, b *item) int { return a.number - b.number })
	items = slices.Compact(items)
	trial := p.clone()
	left := trial.place(items, countUnits(nil, pg), p.budgets.forPlacementGroups)
	for _, it := range items {
		if left[it] > 0 {
			return p, &unmetEntry{item: it, headroom: trial.headroom}
		}
	}
	return trial, nil
}

func countUnits(shares []demandShare, placementGroups ...*placementGroup) map[*item]int {
	counts := map[*item]int{}
	for _, share := range shares {
		counts[share.item] += share.count
	}
	for _, pg := range placementGroups {
		for _, share := range pg.shares {
			counts[share.item] += share.count
		}
	}
	return counts
}

// incomplete assigns the placed units to the placement groups in order, and returns those for which too few remain.
func incomplete(placementGroups []*placementGroup, counts, left map[*item]int) []*placementGroup {
	var notWhole []*placementGroup
	given := map[*item]int{}
	for _, pg := range placementGroups {
		own, whole := countUnits(nil, pg), true
		for it, count := range own {
			whole = whole && given[it]+count <= counts[it]-left[it]
		}
		if !whole {
			notWhole = append(notWhole, pg)
			continue
		}
		for it, count := range own {
			given[it] += count
		}
	}
	return notWhole
}
