package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
)

// subsetSize is the number of instance types that a user might list by hand.
const subsetSize = 26

// compareSubsets checks that a choice of many instance types makes no plan dearer than a choice of a few of them.
// It takes the scenarios that have one group with more types than a subset.
func compareSubsets(benchmarks []benchmark) error {
	printRow("scenario", "cost", "time", "with spread", "best random", "most used", "best swapped")
	printRow(slices.Repeat([]string{"---"}, 7)...)
	for _, b := range benchmarks {
		p, err := b.load()
		if err != nil {
			return err
		}
		if len(p.Groups) != 1 || len(p.Groups[0].InstanceTypes) <= subsetSize {
			continue
		}
		plan, cells := binpack.Pack(p), measure(p).cells(p)
		s := subsetSearch{problem: p, unmet: countUnmet(plan), random: rand.New(rand.NewPCG(*seed, 1))}
		spread := p
		spread.Groups = slices.Clone(p.Groups)
		spread.Groups[0].Spread = true
		mostUsed := s.mostUsed(plan)
		row := []string{b.name, cells[0], cells[3]}
		for _, cost := range []float64{binpack.Pack(spread).HourlyCost, s.bestRandom(), s.cost(mostUsed), s.bestSwapped(mostUsed, plan)} {
			row = append(row, fmt.Sprintf("%.2f", cost))
		}
		printRow(row...)
	}
	return nil
}

func countUnmet(plan binpack.Plan) (count int) {
	for _, u := range plan.Unmet {
		count += u.Count
	}
	return count
}

// subsetSearch looks for the subset of instance types with the cheapest plan. A subset is a list of indexes.
type subsetSearch struct {
	problem binpack.Problem
	// unmet is what the plan with all types leaves unmet.
	unmet  int
	random *rand.Rand
}

func (s subsetSearch) types() []binpack.InstanceType { return s.problem.Groups[0].InstanceTypes }

// cost is infinite for a subset that runs fewer tasks than all types do.
func (s subsetSearch) cost(subset []int) float64 {
	p, g := s.problem, s.problem.Groups[0]
	g.InstanceTypes = nil
	for _, i := range slices.Sorted(slices.Values(subset)) {
		g.InstanceTypes = append(g.InstanceTypes, s.types()[i])
	}
	p.Groups = []binpack.Group{g}
	if plan := binpack.Pack(p); countUnmet(plan) <= s.unmet {
		return plan.HourlyCost
	}
	return math.Inf(1)
}

func (s subsetSearch) bestRandom() float64 {
	best := math.Inf(1)
	for range *subsets {
		best = min(best, s.cost(s.random.Perm(len(s.types()))[:subsetSize]))
	}
	return best
}

// spending returns what a plan spends on each type that it uses.
func (s subsetSearch) spending(plan binpack.Plan) map[int]float64 {
	spent := map[int]float64{}
	for _, id := range slices.SortedFunc(maps.Keys(plan.Offerings), binpack.OfferingID.Compare) {
		i := slices.IndexFunc(s.types(), func(t binpack.InstanceType) bool { return t.Name == id.InstanceType })
		spent[i] += float64(plan.Offerings[id]) * *cmp.Or(s.problem.NewNode(id).HourlyPrice, new(1.0))
	}
	return spent
}

// mostUsed returns the types on which the plan with all types spends most.
func (s subsetSearch) mostUsed(plan binpack.Plan) []int {
	spent, all := s.spending(plan), s.random.Perm(len(s.types()))
	slices.SortStableFunc(all, func(a, b int) int { return cmp.Compare(spent[b], spent[a]) })
	return all[:subsetSize]
}

// bestSwapped swaps one type at a time, half of the time for one that the plan with all types uses, and keeps each swap that saves.
func (s subsetSearch) bestSwapped(subset []int, plan binpack.Plan) float64 {
	best, used := s.cost(subset), slices.Sorted(maps.Keys(s.spending(plan)))
	for tried := 0; tried < *subsets; {
		added := s.random.IntN(len(s.types()))
		if len(used) > 0 && s.random.IntN(2) == 0 {
			added = used[s.random.IntN(len(used))]
		}
		if slices.Contains(subset, added) {
			continue
		}
		other := slices.Clone(subset)
		other[s.random.IntN(subsetSize)] = added
		if cost := s.cost(other); cost < best {
			subset, best = other, cost
		}
		tried++
	}
	return best
}
