package binpack

import "slices"

// For this many rounds only half of the incomplete gangs give way, after that all of them.
const gentleRounds = 4

// admission is a workload packed so that each gang is served whole or not at all.
type admission struct {
	packing  *packing
	admitted []*gang
	refused  []shortfall
	// left counts the units of plain demand that found no room.
	left map[*item]int
}

// admit packs gangs and plain demand together, which is cheapest, and starts
// over without some of the gangs for as long as any is incomplete.
func admit(start *packing, w *workload) admission {
	a := admission{admitted: slices.Clone(w.gangs)}
	alone := trials{}
	var postponed []*gang
	for round := 0; ; round++ {
		a.packing = start.clone()
		counts := countUnits(w.claims, a.admitted...)
		a.left = a.packing.place(w.items, counts, start.effort.forWorkload)
		short := incomplete(a.admitted, counts, a.left)
		if len(short) == 0 {
			break
		}
		dropped := map[*gang]bool{}
		for _, g := range short {
			if failure := alone.verdict(start, g); failure != nil {
				a.refuse(g, failure)
				dropped[g] = true
			}
		}
		if len(dropped) == 0 {
			if round < gentleRounds {
				short = short[len(short)/2:]
			}
			for _, g := range short {
				dropped[g] = true
			}
			postponed = append(slices.Clone(short), postponed...)
		}
		a.admitted = slices.DeleteFunc(a.admitted, func(g *gang) bool { return dropped[g] })
	}

	failures := trials{}
	for _, g := range postponed {
		if failures[g.key] == nil {
			a.packing, failures[g.key] = try(a.packing, g)
		}
		if failure := failures[g.key]; failure != nil {
			a.refuse(g, failure)
		} else {
			a.admitted = append(a.admitted, g)
		}
	}
	return a
}

func (a *admission) refuse(g *gang, failure *shortfall) {
	a.refused = append(a.refused, shortfall{kind: KindPlacementGroup, index: g.index, count: g.units, item: failure.item, ledger: failure.ledger})
}

// trials remembers by a gang's key why it did not fit, or nil if it did.
type trials map[string]*shortfall

func (t trials) verdict(start *packing, g *gang) *shortfall {
	if _, tried := t[g.key]; !tried {
		_, t[g.key] = try(start, g)
	}
	return t[g.key]
}

// try returns the packing with the gang added, or the same packing and what stood in the way.
func try(p *packing, g *gang) (*packing, *shortfall) {
	var items []*item
	for _, c := range g.claims {
		items = append(items, c.item)
	}
	slices.SortFunc(items, func(a, b *item) int { return a.number - b.number })
	items = slices.Compact(items)
	trial := p.clone()
	left := trial.place(items, countUnits(nil, g), p.effort.forGangTrials)
	for _, it := range items {
		if left[it] > 0 {
			return p, &shortfall{item: it, ledger: trial.ledger}
		}
	}
	return trial, nil
}

func countUnits(claims []claim, gangs ...*gang) map[*item]int {
	counts := map[*item]int{}
	for _, c := range claims {
		counts[c.item] += c.count
	}
	for _, g := range gangs {
		for _, c := range g.claims {
			counts[c.item] += c.count
		}
	}
	return counts
}

// incomplete hands the placed units to the gangs in turn, and returns those for which too few remain.
func incomplete(gangs []*gang, counts, left map[*item]int) []*gang {
	var short []*gang
	given := map[*item]int{}
	for _, g := range gangs {
		own, whole := countUnits(nil, g), true
		for it, count := range own {
			whole = whole && given[it]+count <= counts[it]-left[it]
		}
		if !whole {
			short = append(short, g)
			continue
		}
		for it, count := range own {
			given[it] += count
		}
	}
	return short
}
