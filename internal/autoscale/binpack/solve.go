package binpack

import (
	"cmp"
	"slices"
)

// outcome is one way to serve all workloads.
type outcome struct {
	// fleet is the size of each group's pool: its unused nodes and the launches.
	fleet  fleetSizes
	ledger ledger
	// needed is how many machines of each pool hold something. They are the pool's first.
	needed []int
	// seats and claims are those of the pending demand.
	seats  []seat
	claims []servedClaim
	unmet  []shortfall
	// compromised says that demand waits or falls back, so that more machines might serve it better.
	compromised bool
	// unserved counts the units that wait, and fallbacks the steps that units have gone down their selectors.
	unserved, fallbacks int
}

// span is a run of one pool's machines.
type span struct{ pool, first, count int }

// seat says that each machine of a span holds the same things.
type seat struct {
	span
	takes []take
}

// servedClaim is as much of a claim as was placed. Its gang is nil for plain demand.
type servedClaim struct {
	claim
	gang *gang
}

// shortfall is an Unmet that has yet to be put in words.
type shortfall struct {
	kind         Kind
	index, count int
	// Either an item found no room, or a group could not reach its minimum.
	item  *item
	group *group
	// ledger is the state of the limits at that moment.
	ledger ledger
}

// solve serves everything, given the number of unused machines in each group.
func (m *model) solve(unused fleetSizes) *outcome {
	best, launchers := m.solveInOrder(unused, m.workloads, newEffort())
	if launchers <= 1 {
		return best
	}
	// Workloads overlap, so what a later one launched might have served an earlier one too.
	reversed := slices.Clone(m.workloads)
	slices.Reverse(reversed)
	other, _ := m.solveInOrder(unused, reversed, newEffort())
	if len(other.unmet) <= len(best.unmet) && !other.compromised && m.costOf(other.fleet) < m.costOf(best.fleet) {
		best = other
	}
	return m.relaunchEachGroup(best, unused)
}

// mostRelaunches bounds the work where many groups launch for several workloads.
const mostRelaunches = 8

// relaunchEachGroup plans again without the launches of one group at a time, the dearest first.
// Every workload can then use the room on the other groups' launches, whichever workload those were for.
func (m *model) relaunchEachGroup(best *outcome, unused fleetSizes) *outcome {
	launched := slices.DeleteFunc(slices.Clone(m.groups), func(g *group) bool { return best.fleet[g.number] == unused[g.number] })
	slices.SortStableFunc(launched, func(a, b *group) int { return cmp.Compare(b.cost, a.cost) })
	effort := newRelaunchEffort()
	for _, g := range launched[:min(len(launched), mostRelaunches)] {
		given := slices.Clone(best.fleet)
		given[g.number] = unused[g.number]
		other, _ := m.solveInOrder(given, m.workloads, effort)
		if other.unserved <= best.unserved && other.fallbacks <= best.fallbacks && m.costOf(other.fleet) < m.costOf(best.fleet) {
			best = other
		}
	}
	return best
}

func (m *model) solveInOrder(unused fleetSizes, workloads []*workload, effort *effort) (o *outcome, launchers int) {
	o = &outcome{fleet: slices.Clone(unused), ledger: slices.Clone(m.ledger), needed: make([]int, len(m.pools))}
	for i, g := range m.groups {
		o.ledger.spend(g.uses, unused[i]-m.pools[i].size)
	}
	m.launchMinimums(o)
	for _, w := range workloads {
		before := slices.Clone(o.fleet)
		m.serve(o, w, effort)
		if !slices.Equal(before, o.fleet) {
			launchers++
		}
	}
	return o, launchers
}

func (m *model) launchMinimums(o *outcome) {
	byPriority := slices.Clone(m.groups)
	slices.SortStableFunc(byPriority, func(a, b *group) int { return cmp.Compare(b.Priority, a.Priority) })
	for _, g := range byPriority {
		missing := max(0, g.Min-(g.Staying-m.pools[g.number].size+o.fleet[g.number]))
		count := min(missing, o.ledger.affords(g.uses))
		o.ledger.spend(g.uses, count)
		o.fleet[g.number] += count
		if count < missing {
			o.unmet = append(o.unmet, shortfall{kind: KindMinimum, index: g.index, count: missing - count, group: g, ledger: slices.Clone(o.ledger)})
			o.compromised = o.compromised || g.Blocked == ""
			o.unserved += missing - count
		}
	}
}

// serve places one workload, and adds what that launches and leaves unmet to the outcome.
func (m *model) serve(o *outcome, w *workload, effort *effort) {
	start := &packing{model: m, lots: m.lotsFor(o, w), ledger: o.ledger, effort: effort}
	admission := admit(start, w)
	done := admission.packing
	o.ledger = slices.Clone(done.ledger)
	seats := m.seat(o, done.lots)

	unmet, claims := admission.refused, []servedClaim(nil)
	for _, g := range admission.admitted {
		for _, c := range g.claims {
			claims = append(claims, servedClaim{c, g})
		}
	}
	for _, c := range slices.Backward(w.claims) {
		left := min(c.count, admission.left[c.item])
		admission.left[c.item] -= left
		if left > 0 && w.floor == pendingDemand {
			unmet = append(unmet, shortfall{kind: KindDemand, index: c.entry, count: left, item: c.item, ledger: done.ledger})
		} else if left > 0 {
			unmet = append(unmet, shortfall{kind: KindCapacityConstraint, index: w.floor, count: left, item: c.item, ledger: done.ledger})
		}
		c.count -= left
		claims = append(claims, servedClaim{claim: c})
	}
	if w.floor == pendingDemand {
		o.seats, o.claims = seats, claims
	}
	o.unmet = append(o.unmet, unmet...)
	for _, s := range unmet {
		o.unserved += s.count
	}
	for _, s := range seats {
		for _, t := range s.takes {
			o.fallbacks += s.count * t.count * t.item.choice(m.pools[s.pool].look)
		}
	}
	o.compromised = o.compromised || m.couldDoBetter(start, seats, unmet)
}

// couldDoBetter reports whether anything waits or falls back that, on its own, has a better place.
func (m *model) couldDoBetter(before *packing, seats []seat, unmet []shortfall) bool {
	worst := map[*item]int{}
	for _, s := range seats {
		for _, t := range s.takes {
			if choice := t.item.choice(m.pools[s.pool].look); choice > 0 {
				worst[t.item] = max(worst[t.item], choice)
			}
		}
	}
	for _, s := range unmet {
		worst[s.item] = noChoice
	}
	running := &roomByLook{packing: before}
	for it, choice := range worst {
		if slices.ContainsFunc(m.groups, func(g *group) bool { return g.Blocked == "" && it.choice(g.look) < choice && g.empty.fitsOne(it) }) ||
			running.bestChoice(it, choice) < choice {
			return true
		}
	}
	return false
}

// lotsFor lists the machines that a workload can have without a launch, in the order in which to use them.
func (m *model) lotsFor(o *outcome, w *workload) []lot {
	var byStanding [standings][]lot
	add := func(s span, as standing) {
		if s.count == 0 {
			return
		}
		p, lots := m.pools[s.pool], byStanding[as]
		room := p.available
		if w.floor != pendingDemand {
			room = p.total
			if last := len(lots) - 1; last >= 0 && m.compareKinds(m.pools[lots[last].stock.spans[0].pool], p) == 0 {
				lots[last].stock.spans = append(lots[last].stock.spans, s)
				lots[last].count += s.count
				return
			}
		}
		source := &stock{look: p.look, standing: as, spans: []span{s}}
		if p.group != nil {
			source.cost = p.group.cost
		}
		byStanding[as] = append(lots, lot{stock: source, load: emptyLoad(room), count: s.count})
	}
	for i, p := range m.pools {
		size, rest := p.size, idle
		if i < len(o.fleet) {
			size = o.fleet[i]
		}
		if p.spare {
			rest = spare
		} else if p.busy {
			rest = busy
		}
		add(span{i, 0, o.needed[i]}, busy)
		add(span{i, o.needed[i], size - o.needed[i]}, rest)
	}
	for _, lots := range byStanding {
		slices.SortStableFunc(lots, func(a, b lot) int { return cmp.Compare(a.stock.cost, b.stock.cost) })
	}
	return slices.Concat(byStanding[:]...)
}

// seat names the machines of the lots that hold something, and marks them as needed.
func (m *model) seat(o *outcome, lots []lot) []seat {
	var seats []seat
	slices.SortStableFunc(lots, func(a, b lot) int { return compareBools(a.stock.launches != nil, b.stock.launches != nil) })
	for _, l := range lots {
		if len(l.load.takes) == 0 {
			continue
		}
		if g := l.stock.launches; g != nil {
			// A machine of the same group that the search left empty saves a launch.
			saved := min(l.count, o.fleet[g.number]-o.needed[g.number])
			o.ledger.spend(g.uses, -saved)
			o.fleet[g.number] += l.count - saved
			l.stock.spans = []span{{g.number, o.needed[g.number], l.count}}
		}
		for left := l.count; left > 0; {
			next := &l.stock.spans[0]
			taken := span{next.pool, next.first, min(left, next.count)}
			seats = append(seats, seat{taken, l.load.takes})
			o.needed[taken.pool] = max(o.needed[taken.pool], taken.first+taken.count)
			next.first, next.count, left = next.first+taken.count, next.count-taken.count, left-taken.count
			if next.count == 0 {
				l.stock.spans = l.stock.spans[1:]
			}
		}
	}
	return seats
}
