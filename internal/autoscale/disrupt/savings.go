package disrupt

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/provision"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	// leastSaving is the share of each removed node's price that must be saved. At this share, an hour repays six minutes of running both nodes.
	leastSaving = 0.1
	// These bound a search: the workers that it estimates alone and in pairs, and the sets that the packer prices.
	singlesTried = 24
	pairedNodes  = 10
	setsPriced   = 3
)

// saving is a set of workers, and what would run their actors instead.
type saving struct {
	nodes []*view.Worker
	provision.Alternative
	// price is that of the nodes.
	price float64
	fits  bool
}

func (s saving) hourly() float64 { return s.price - s.HourlyCost }

// worth is positive if the saving is large enough. Of two equal savings, the one that disturbs less is worth more.
func (s saving) worth() float64 {
	if !s.fits {
		return 0
	}
	return s.hourly() - leastSaving*s.price - fleet.CostTolerance
}

// pricer asks the packer about sets of workers, once for each set.
type pricer struct {
	c         *view.Cluster
	replanner *provision.Replanner
	priced    map[string]saving
}

// newPricer plans without the idle workers that are about to time out, since moving work to one would only keep it running.
func newPricer(c *view.Cluster, in provision.PackInput, expiring []*view.Worker) *pricer {
	in.Removals = fleet.Merge(in.Removals)
	for _, w := range expiring {
		in.Removals[w.ID] = fleet.Removal{}
	}
	replanner := provision.NewReplanner(c, in)
	replanner.AvoidReclaimed()
	return &pricer{c: c, replanner: replanner, priced: map[string]saving{}}
}

// price takes workers whose prices are known.
func (p *pricer) price(nodes ...*view.Worker) saving {
	nodes = slices.Compact(slices.SortedFunc(slices.Values(nodes), func(a, b *view.Worker) int { return strings.Compare(a.ID, b.ID) }))
	var key strings.Builder
	for _, w := range nodes {
		key.WriteString(w.ID + " ")
	}
	s, known := p.priced[key.String()]
	if !known {
		s = saving{nodes: nodes, price: p.c.Usage(nodes).HourlyCost}
		s.Alternative, s.fits = p.replanner.Without(nodes, needsOf(p.c, nodes))
		p.priced[key.String()] = s
	}
	return s
}

// guess is a set of workers, with an estimate of what its removal is worth. That is minus infinity if their work seems to fit nowhere.
type guess struct {
	nodes []*view.Worker
	worth float64
}

// search looks for the set of candidates whose removal is worth most. It estimates many sets, and has the packer price the best few.
type search struct {
	*pricer
	// turn says which of the less promising candidates and sets are tried this time.
	turn int
	// trim cuts a set down to the budget, and accept may refuse a saving.
	trim   func([]*view.Worker) []*view.Worker
	accept func(saving) bool
}

// best returns the zero value if no set is worth anything. It also returns how many turns it takes to try every promising set.
func (s search) best(candidates []*view.Worker) (best saving, turns int) {
	guesses := slices.DeleteFunc(s.guesses(byWaste(s.c, candidates)), func(g guess) bool { return g.worth <= fleet.CostTolerance })
	slices.SortStableFunc(guesses, func(a, b guess) int { return cmp.Compare(b.worth, a.worth) })
	for _, g := range firstAndInTurn(guesses, setsPriced, s.turn) {
		if g.worth <= best.worth()+2*fleet.CostTolerance {
			break
		}
		if priced := s.price(g.nodes...); priced.worth() > best.worth() && s.accept(priced) {
			best = priced
		}
	}
	return best, turnsFor(len(guesses), setsPriced)
}

// withoutNeedless leaves out each worker whose removal adds nothing to a saving, since its actors would be restarted for nothing.
func (s search) withoutNeedless(found saving) saving {
	for _, w := range found.nodes {
		others := slices.DeleteFunc(slices.Clone(found.nodes), func(other *view.Worker) bool { return other == w })
		if len(others) == 0 {
			break
		}
		if smaller := s.price(others...); smaller.worth() > found.worth() && s.accept(smaller) {
			found = smaller
		}
	}
	return found
}

// guesses estimates single candidates, pairs, and ever longer runs of the most wasteful. It then adds candidates to the best set one by one.
func (s search) guesses(candidates []*view.Worker) (guesses []guess) {
	best := guess{worth: math.Inf(-1)}
	try := func(nodes ...*view.Worker) (fits bool) {
		nodes = s.trim(nodes)
		g := guess{nodes, (1-leastSaving)*s.c.Usage(nodes).HourlyCost - s.replanner.Estimate(nodes, needsOf(s.c, nodes))}
		if guesses = append(guesses, g); g.worth > best.worth {
			best = g
		}
		return !math.IsInf(g.worth, -1)
	}
	// A node whose work fits nowhere would spoil every set that it is in.
	stuck := map[*view.Worker]bool{}
	for _, w := range firstAndInTurn(candidates, singlesTried, s.turn) {
		stuck[w] = !try(w)
	}
	movable := slices.DeleteFunc(candidates, func(w *view.Worker) bool { return stuck[w] })
	first := movable[:min(len(movable), pairedNodes)]
	for i, w := range first {
		for _, other := range first[:i] {
			try(other, w)
		}
	}
	for size := 2; size < len(movable); {
		size = min(size+size/2, len(movable))
		try(movable[:size]...)
	}
	for _, w := range movable[:min(len(movable), singlesTried)] {
		if len(best.nodes) < singlesTried && !slices.Contains(best.nodes, w) {
			try(append(slices.Clip(best.nodes), w)...)
		}
	}
	return guesses
}

// firstAndInTurn returns the first count items, and as many of the rest. Successive turns go through all of the rest.
func firstAndInTurn[T any](items []T, count, turn int) []T {
	if len(items) <= 2*count {
		return items
	}
	start := count + turn%turnsFor(len(items), count)*count
	return slices.Concat(items[:count], items[start:min(start+count, len(items))])
}

func turnsFor(items, count int) int { return max((items-1)/count, 1) }

// byWaste sorts workers by the price of their unused part, and then by their whole price, highest first.
func byWaste(c *view.Cluster, workers []*view.Worker) []*view.Worker {
	price, waste := make(map[*view.Worker]float64, len(workers)), make(map[*view.Worker]float64, len(workers))
	for _, w := range workers {
		price[w] = *c.Costs.Price(w)
		waste[w] = price[w] * (1 - w.Utilization())
	}
	return slices.SortedStableFunc(slices.Values(workers), func(a, b *view.Worker) int {
		return cmp.Or(cmp.Compare(waste[b], waste[a]), cmp.Compare(price[b], price[a]))
	})
}
