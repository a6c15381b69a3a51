package binpack

import (
	"cmp"
	"maps"
	"slices"
)

// standing says how gladly machines that exist are used.
type standing int

const (
	// busy machines stay whatever the plan does with them.
	busy standing = iota
	idle
	spare
	standings
)

// stock is where a lot's machines come from: spans of pools, or a launch.
type stock struct {
	look     look
	cost     float64
	standing standing
	spans    []span
	launches *group
}

// lot is a number of machines with the same load. Lots share loads, so a load in one is never changed.
type lot struct {
	stock *stock
	load  *load
	count int
	// filled says that greedy packing has had its turn here.
	filled bool
}

// packing is the machines of one workload, as it is being placed.
type packing struct {
	*model
	lots   []lot
	ledger ledger
	effort *effort
}

// mostOffered bounds the lots that are optimised together with the launches. Others are filled greedily.
const mostOffered = 64

func (p *packing) clone() *packing {
	return &packing{p.model, slices.Clone(p.lots), slices.Clone(p.ledger), p.effort}
}

// place puts counted items on machines, launching as few as it can, and returns the counts that found no room.
func (p *packing) place(items []*item, counts map[*item]int, budget *work) map[*item]int {
	for i := range p.lots {
		p.lots[i].filled = false
	}
	wants := p.assess(items, counts)
	if offered := p.offer(wants); !p.fitsGreedily(offered, wants) {
		p.optimiseInBatches(pending(wants), budget)
		p.finish(pending(wants))
		// What a launch that is taken back had used of a limit may serve demand that was left waiting.
		for p.dropRedundantLaunches() && len(pending(wants)) > 0 {
			p.finish(pending(wants))
		}
	}
	left := maps.Clone(counts)
	for _, w := range wants {
		left[w.item] = w.left
	}
	return left
}

func pending(wants []*want) []*want { return slices.DeleteFunc(slices.Clone(wants), isServed) }

// offer returns the lots worth optimising for some wants, having greedily filled any beyond mostOffered.
func (p *packing) offer(wants []*want) []int {
	var useful []int
	var one [1]*want
	list := p.shortlist(wants, atAnyChoice)
	for i, l := range p.lots {
		if l.count > 0 && !l.filled && len(list.fitting(one[:0], l.load, l.stock.look, nil)) > 0 {
			useful = append(useful, i)
		}
	}
	if len(useful) <= mostOffered {
		return useful
	}
	// Spare lots come first, since only the optimiser can weigh doing without them.
	slices.SortFunc(useful, func(i, j int) int {
		a, b := &p.lots[i], &p.lots[j]
		return cmp.Or(compareBools(b.stock.standing == spare, a.stock.standing == spare), b.count-a.count, j-i)
	})
	end := mostOffered
	for end > 0 && p.lots[useful[end-1]].count == 1 && p.lots[useful[end-1]].stock.standing != spare {
		end-- // a few single machines out of many would only slow the optimiser
	}
	offered, others := useful[:end], useful[end:]
	slices.Sort(offered)
	slices.Sort(others)
	p.fill(others, p.shortlist(wants, atBestChoice))
	return offered
}

// fitsGreedily settles the common case, in which there is plenty of room. Otherwise it changes nothing.
func (p *packing) fitsGreedily(offered []int, wants []*want) bool {
	trial, copies := p.clone(), copyWants(wants)
	trial.fill(slices.DeleteFunc(offered, func(i int) bool { return p.lots[i].stock.standing == spare }), p.shortlist(copies, atBestChoice))
	if len(pending(copies)) > 0 {
		return false
	}
	p.lots = trial.lots
	for _, w := range wants {
		w.left = 0
	}
	return true
}

func copyWants(wants []*want) []*want {
	copies := make([]*want, len(wants))
	for i, w := range wants {
		copies[i] = new(*w)
	}
	return copies
}

// optimise places a batch at the least cost that the budget can find.
func (p *packing) optimise(batch []*want, budget *work) {
	offered := p.offer(batch)
	c := newCutting(p, offered, pending(batch))
	c.solve(budget)
	if p.seatFallbacks(c, offered) {
		c = newCutting(p, offered, pending(batch))
		c.solve(budget)
	}
	for _, cut := range c.cuts {
		if g := cut.bin.launches; g != nil {
			p.launch(g, cut.load, cut.count)
		} else {
			p.split(cut.bin.lot, cut.load, cut.count)
		}
	}
}

// seatFallbacks moves demand that a solution launches a second choice for to the lots that were not offered.
// If there is room for any, it gives the solution's units back to the wants and reports true.
func (p *packing) seatFallbacks(c *cutting, offered []int) bool {
	fallbacks, accepted := copyWants(c.wants), make([]int, len(c.wants))
	for _, w := range fallbacks {
		w.left = 0
	}
	for _, cut := range c.cuts {
		for _, pick := range cut.picks {
			if choice := pick.want.choice(cut.bin.look); cut.bin.launches != nil && choice > pick.want.bestChoice {
				fallbacks[pick.want.row].left += pick.count * cut.count
				accepted[pick.want.row] = max(accepted[pick.want.row], choice)
			}
		}
	}
	if len(pending(fallbacks)) == 0 {
		return false
	}
	before := copyWants(fallbacks)
	others := slices.DeleteFunc(p.allLots(), func(i int) bool { return !p.lots[i].filled || slices.Contains(offered, i) })
	p.fill(others, p.shortlist(fallbacks, func(w *want) int { return accepted[w.row] }))
	if slices.EqualFunc(before, fallbacks, func(a, b *want) bool { return a.left == b.left }) {
		return false
	}
	for _, cut := range c.cuts {
		c.book(cut.pattern, -cut.count)
	}
	for i, w := range c.wants {
		w.left -= before[i].left - fallbacks[i].left
	}
	return true
}

func (p *packing) allLots() []int {
	all := make([]int, len(p.lots))
	for i := range all {
		all[i] = i
	}
	return all
}

// split gives count machines of a lot a new load.
func (p *packing) split(from int, l *load, count int) {
	p.lots[from].count -= count
	p.lots = append(p.lots, lot{stock: p.lots[from].stock, load: l, count: count, filled: p.lots[from].filled})
}

func (p *packing) launch(g *group, l *load, count int) {
	p.ledger.spend(g.uses, count)
	p.lots = append(p.lots, lot{stock: &stock{look: g.look, cost: g.cost, launches: g}, load: l, count: count})
}
