package binpack

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// item is one shape of task or bundle.
type item struct {
	// number is the item's place in its workload.
	number int
	needs  []need
	gpus   int64
	// choices holds a growing set of looks for each selector in turn.
	choices []bitset
	// spread is not 0 for the bundles of a STRICT_SPREAD group. A machine holds one item with the same number.
	spread int
	// weight multiplies the cost of leaving one unit unmet.
	weight float64
	// shape is kept for explanations, and joins says that only the node with the rest of its group will do.
	shape scheduling.Demand
	joins bool
}

const noChoice = math.MaxInt

// choice returns the number of the first selector that accepts a look, or noChoice.
func (it *item) choice(l look) int {
	for i, set := range it.choices {
		if set.has(int(l)) {
			return i
		}
	}
	return noChoice
}

// claim is the part of an item's units that one entry of the Problem asks for.
type claim struct {
	item *item
	// entry is the index of the demand, or of the bundle in its gang, or wholeGang.
	entry, count int
}

// wholeGang is the entry of a STRICT_PACK group, whose bundles travel as one item.
const wholeGang = -1

type gang struct {
	index  int
	claims []claim
	// key is equal for gangs that can stand in for each other.
	key   string
	units int
}

// workload is demand that must fit at the same time.
type workload struct {
	// floor is an index into the Problem's floors, or pendingDemand.
	floor  int
	items  []*item
	claims []claim
	// gangs come in the order in which they are served when not all can be.
	gangs []*gang
	key   string
}

const (
	pendingDemand = -1
	// A bundle outweighs a task, since without it the rest of its gang is of no use.
	bundleWeight = 8
)

// itemSet gives equal shapes one item.
type itemSet struct {
	*model
	byKey map[string]*item
}

func (m *model) gatherWorkloads() {
	for i, floor := range m.problem.CapacityConstraints {
		m.workloads = append(m.workloads, m.newWorkload(i, floor.Demands, nil))
	}
	slices.SortStableFunc(m.workloads, func(a, b *workload) int { return strings.Compare(a.key, b.key) })
	m.workloads = slices.Insert(m.workloads, 0, m.newWorkload(pendingDemand, m.problem.Demands, m.problem.PlacementGroups))
	m.workloads = slices.DeleteFunc(m.workloads, func(w *workload) bool { return len(w.items) == 0 })
}

func (m *model) newWorkload(floor int, demands []scheduling.Demand, gangs []scheduling.PlacementGroup) *workload {
	set := itemSet{m, map[string]*item{}}
	w := &workload{floor: floor, key: describeAll(demands)}
	for i, d := range demands {
		if d.Count > 0 {
			w.claims = append(w.claims, claim{set.get("task", d, 1, nil), i, d.Count})
		}
	}
	w.gangs = set.gangs(gangs)
	for i, key := range slices.Sorted(maps.Keys(set.byKey)) {
		set.byKey[key].number = i
		w.items = append(w.items, set.byKey[key])
	}
	return w
}

// describeAll gives the same text for the same demands in any order.
func describeAll(demands []scheduling.Demand) string {
	shapes := make([]string, len(demands))
	for i, d := range demands {
		shapes[i] = fmt.Sprint(d.Shape(), " × ", d.Count)
	}
	slices.Sort(shapes)
	return strings.Join(shapes, "; ")
}

// get returns the item for a shape among those of one kind. A new item is passed to adjust, if there is one.
func (s itemSet) get(kind string, d scheduling.Demand, weight float64, adjust func(*item)) *item {
	if len(d.Selectors) == 1 && len(d.Selectors[0]) == 0 {
		d.Selectors = nil
	}
	key := kind + " " + d.Shape()
	if s.byKey[key] == nil {
		s.byKey[key] = &item{
			needs: s.axes.needs(d.Resources), gpus: max(0, int64(d.Resources[scheduling.GPU])),
			choices: s.looks.choices(d), weight: weight, shape: d,
		}
		if adjust != nil {
			adjust(s.byKey[key])
		}
	}
	return s.byKey[key]
}

func (s itemSet) gangs(asked []scheduling.PlacementGroup) []*gang {
	var gangs []*gang
	for i, source := range asked {
		g := &gang{index: i, key: string(source.Strategy) + " " + describeAll(source.Bundles)}
		for _, bundle := range source.Bundles {
			g.units += max(0, bundle.Count)
		}
		if s.holders(source).size() > 0 {
			g.key += " of " + source.ID
		}
		if g.units > 0 {
			gangs = append(gangs, g)
		}
	}
	slices.SortStableFunc(gangs, func(a, b *gang) int {
		return cmp.Or(a.units-b.units, strings.Compare(a.key, b.key), strings.Compare(asked[a.index].ID, asked[b.index].ID))
	})
	for turn, g := range gangs {
		// Earlier gangs weigh a little more, so that scarce room completes some instead of starting all.
		weight := bundleWeight * (2 - float64(turn)/float64(len(gangs)))
		if source := asked[g.index]; source.Strategy == scheduling.StrictPack {
			g.claims = []claim{{s.packed(g.key, source, weight), wholeGang, 1}}
		} else {
			g.claims = s.bundles(source, turn, weight)
		}
	}
	return gangs
}

// holders returns the looks of the nodes that already hold bundles of a strict gang.
func (s itemSet) holders(g scheduling.PlacementGroup) bitset {
	return s.looks.with(trait{kind: holdsGang, name: g.ID})
}

func (s itemSet) bundles(g scheduling.PlacementGroup, turn int, weight float64) []claim {
	kind, adjust := "bundle", (func(*item))(nil)
	if g.Strategy == scheduling.StrictSpread {
		kind = fmt.Sprintf("spread %09d", turn)
		adjust = func(it *item) {
			it.spread = turn + 1
			restrict(it.choices, s.looks.without(trait{kind: holdsGang, name: g.ID}))
		}
	}
	var claims []claim
	for i, bundle := range g.Bundles {
		if bundle.Count > 0 {
			claims = append(claims, claim{s.get(kind, bundle, weight, adjust), i, bundle.Count})
		}
	}
	return claims
}

// packed returns one item that stands for all bundles of a STRICT_PACK group.
func (s itemSet) packed(key string, g scheduling.PlacementGroup, weight float64) *item {
	bundles := slices.DeleteFunc(slices.Clone(g.Bundles), func(b scheduling.Demand) bool { return b.Count <= 0 })
	return s.get(key, sumOf(bundles), weight, func(it *item) {
		for _, bundle := range bundles {
			own := s.looks.choices(bundle)
			for len(it.choices) < len(own) {
				it.choices = append(it.choices, slices.Clone(it.choices[len(it.choices)-1]))
			}
			for i, choice := range it.choices {
				choice.keepOnly(own[min(i, len(own)-1)])
			}
		}
		if holders := s.holders(g); holders.size() > 0 {
			it.joins = true
			restrict(it.choices, holders)
		}
	})
}

// sumOf adds bundles up, with the selectors of those that have no other choice.
func sumOf(bundles []scheduling.Demand) scheduling.Demand {
	sum := scheduling.Demand{Resources: scheduling.Resources{}, Count: 1}
	var required []scheduling.Constraint
	shares := map[int64]int64{}
	for _, bundle := range bundles {
		count := scheduling.Quantity(bundle.Count)
		for name, amount := range bundle.Resources {
			if share := amount % scheduling.One; name == scheduling.GPU && share > 0 {
				shares[int64(share)] += int64(count)
				amount -= share
			}
			sum.Resources[name] = addTimes(sum.Resources[name], amount, count)
		}
		if len(bundle.Selectors) == 1 {
			required = append(required, bundle.Selectors[0]...)
		}
	}
	sum.Resources[scheduling.GPU] = addTimes(sum.Resources[scheduling.GPU], devicesFor(shares), 1)
	sum.Selectors = []scheduling.Selector{scheduling.NewSelector(required...)}
	return sum
}

// addTimes returns sum + amount × count, or more than any node has where that would overflow.
func addTimes(sum, amount, count scheduling.Quantity) scheduling.Quantity {
	if amount > (math.MaxInt64-sum)/count {
		return math.MaxInt64
	}
	return sum + max(0, amount)*count
}

// devicesFor returns the GPUs that counted shares need together: whole devices, and a share of the emptiest.
func devicesFor(shares map[int64]int64) scheduling.Quantity {
	var fragments []fragment
	var total int64
	for _, share := range slices.Backward(slices.Sorted(maps.Keys(shares))) {
		fragments = takeShares(fragments, share, shares[share])
		total += share * shares[share]
	}
	for _, f := range fragments {
		total += f.size * f.devices
	}
	if len(fragments) > 0 {
		total -= fragments[len(fragments)-1].size
	}
	return scheduling.Quantity(total)
}
