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
	// number is the item's index in its workload.
	number       int
	requirements []requirement
	gpus         int64
	// acceptedClasses holds, for each selector, the node classes that it or an earlier selector accepts.
	acceptedClasses []bitset
	// spreadID is not 0 for the bundles of a STRICT_SPREAD group. A machine holds at most one unit with the same spreadID.
	spreadID int
	// weight multiplies the cost of leaving one unit unmet.
	weight float64
	// shape is kept for explanations. pinnedToBundles says that the item must go on the node that holds the rest of its placement group.
	shape           scheduling.Demand
	pinnedToBundles bool
}

const noMatch = math.MaxInt

// firstMatch returns the index of the first selector that accepts a node class, or noMatch.
func (it *item) firstMatch(class nodeClass) int {
	for i, set := range it.acceptedClasses {
		if set.has(int(class)) {
			return i
		}
	}
	return noMatch
}

// demandShare is the number of an item's units that one entry of the Problem asks for.
type demandShare struct {
	item *item
	// entry is the index of the demand, or of the bundle in its placement group, or allBundles.
	entry, count int
}

// allBundles is the entry of a STRICT_PACK group, whose bundles are combined into one item.
const allBundles = -1

type placementGroup struct {
	index  int
	shares []demandShare
	// key is equal for placement groups that are interchangeable.
	key   string
	units int
}

// workload is demand that must fit at the same time.
type workload struct {
	// constraintIndex is an index into the Problem's capacity constraints, or pendingDemand.
	constraintIndex int
	items           []*item
	shares          []demandShare
	// placementGroups are in the order in which they are admitted when not all of them fit.
	placementGroups []*placementGroup
	key             string
}

const (
	pendingDemand = -1
	// A bundle outweighs a task, because the rest of its placement group cannot start without it.
	bundleWeight = 8
)

// itemSet creates one item for each distinct shape.
type itemSet struct {
	*model
	byKey map[string]*item
}

func (m *model) buildWorkloads() {
	for i, constraint := range m.problem.CapacityConstraints {
		m.workloads = append(m.workloads, m.newWorkload(i, constraint.Demands, nil))
	}
	slices.SortStableFunc(m.workloads, func(a, b *workload) int { return strings.Compare(a.key, b.key) })
	m.workloads = slices.Insert(m.workloads, 0, m.newWorkload(pendingDemand, m.problem.Demands, m.problem.PlacementGroups))
	m.workloads = slices.DeleteFunc(m.workloads, func(w *workload) bool { return len(w.items) == 0 })
}

func (m *model) newWorkload(constraintIndex int, demands []scheduling.Demand, placementGroups []scheduling.PlacementGroup) *workload {
	set := itemSet{m, map[string]*item{}}
	w := &workload{constraintIndex: constraintIndex, key: describeAll(demands)}
	for i, d := range demands {
		if d.Count > 0 {
			w.shares = append(w.shares, demandShare{set.get("task", d, 1, nil), i, d.Count})
		}
	}
	w.placementGroups = set.placementGroups(placementGroups)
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
			requirements: s.dimensions.requirements(d.Resources), gpus: max(0, int64(d.Resources[scheduling.GPU])),
			acceptedClasses: s.classes.acceptedClasses(d), weight: weight, shape: d,
		}
		if adjust != nil {
			adjust(s.byKey[key])
		}
	}
	return s.byKey[key]
}

func (s itemSet) placementGroups(asked []scheduling.PlacementGroup) []*placementGroup {
	var placementGroups []*placementGroup
	for i, source := range asked {
		pg := &placementGroup{index: i, key: string(source.Strategy) + " " + describeAll(source.Bundles)}
		for _, bundle := range source.Bundles {
			pg.units += max(0, bundle.Count)
		}
		if s.classesWithBundles(source).size() > 0 {
			pg.key += " of " + source.ID
		}
		if pg.units > 0 {
			placementGroups = append(placementGroups, pg)
		}
	}
	slices.SortStableFunc(placementGroups, func(a, b *placementGroup) int {
		return cmp.Or(a.units-b.units, strings.Compare(a.key, b.key), strings.Compare(asked[a.index].ID, asked[b.index].ID))
	})
	for position, pg := range placementGroups {
		// Earlier placement groups weigh a little more, so that scarce capacity completes some of them instead of starting all.
		weight := bundleWeight * (2 - float64(position)/float64(len(placementGroups)))
		if source := asked[pg.index]; source.Strategy == scheduling.StrictPack {
			pg.shares = []demandShare{{s.strictPackItem(pg.key, source, weight), allBundles, 1}}
		} else {
			pg.shares = s.bundleShares(source, position, weight)
		}
	}
	return placementGroups
}

// classesWithBundles returns the classes of the nodes that already hold bundles of a STRICT_PACK or STRICT_SPREAD group.
func (s itemSet) classesWithBundles(pg scheduling.PlacementGroup) bitset {
	return s.classes.with(attribute{kind: holdsPlacementGroup, name: pg.ID})
}

func (s itemSet) bundleShares(pg scheduling.PlacementGroup, position int, weight float64) []demandShare {
	kind, adjust := "bundle", (func(*item))(nil)
	if pg.Strategy == scheduling.StrictSpread {
		kind = fmt.Sprintf("spread %09d", position)
		adjust = func(it *item) {
			it.spreadID = position + 1
			restrict(it.acceptedClasses, s.classes.without(attribute{kind: holdsPlacementGroup, name: pg.ID}))
		}
	}
	var shares []demandShare
	for i, bundle := range pg.Bundles {
		if bundle.Count > 0 {
			shares = append(shares, demandShare{s.get(kind, bundle, weight, adjust), i, bundle.Count})
		}
	}
	return shares
}

// strictPackItem returns one item that stands for all bundles of a STRICT_PACK group.
func (s itemSet) strictPackItem(key string, pg scheduling.PlacementGroup, weight float64) *item {
	bundles := slices.DeleteFunc(slices.Clone(pg.Bundles), func(b scheduling.Demand) bool { return b.Count <= 0 })
	return s.get(key, sumOf(bundles), weight, func(it *item) {
		for _, bundle := range bundles {
			own := s.classes.acceptedClasses(bundle)
			for len(it.acceptedClasses) < len(own) {
				it.acceptedClasses = append(it.acceptedClasses, slices.Clone(it.acceptedClasses[len(it.acceptedClasses)-1]))
			}
			for i, accepted := range it.acceptedClasses {
				accepted.intersect(own[min(i, len(own)-1)])
			}
		}
		if holders := s.classesWithBundles(pg); holders.size() > 0 {
			it.pinnedToBundles = true
			restrict(it.acceptedClasses, holders)
		}
	})
}

// sumOf adds up the bundles' resources, and combines the selectors of the bundles that have no fallback.
func sumOf(bundles []scheduling.Demand) scheduling.Demand {
	sum := scheduling.Demand{Resources: scheduling.Resources{}, Count: 1}
	var required []scheduling.Constraint
	fractions := map[int64]int64{}
	for _, bundle := range bundles {
		count := scheduling.Quantity(bundle.Count)
		for name, amount := range bundle.Resources {
			if fraction := amount % scheduling.One; name == scheduling.GPU && fraction > 0 {
				fractions[int64(fraction)] += int64(count)
				amount -= fraction
			}
			sum.Resources[name] = addTimes(sum.Resources[name], amount, count)
		}
		if len(bundle.Selectors) == 1 {
			required = append(required, bundle.Selectors[0]...)
		}
	}
	sum.Resources[scheduling.GPU] = addTimes(sum.Resources[scheduling.GPU], gpusForFractions(fractions), 1)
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

// gpusForFractions returns the GPUs that the counted fractions need together: whole devices, plus the used part of the emptiest one.
func gpusForFractions(fractions map[int64]int64) scheduling.Quantity {
	var partialGPUs []partialGPU
	var total int64
	for _, fraction := range slices.Backward(slices.Sorted(maps.Keys(fractions))) {
		partialGPUs = allocateGPUFractions(partialGPUs, fraction, fractions[fraction])
		total += fraction * fractions[fraction]
	}
	for _, f := range partialGPUs {
		total += f.free * f.devices
	}
	if len(partialGPUs) > 0 {
		total -= partialGPUs[len(partialGPUs)-1].free
	}
	return scheduling.Quantity(total)
}
