package binpack

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const (
	// A lately reclaimed offering is compared at this multiple of its price, so it is launched only if all others are much dearer.
	reclaimedMarkup = 1.5
	// A fallback is compared at no less than this multiple of the price of its type's other offerings.
	// The margin is wider than the error of the searches.
	fallbackMarkup = 1.1
)

// offering is a kind of node that can be launched.
type offering struct {
	*Offering
	group        *group
	instanceType *InstanceType
	// number is the offering's position in the model's offerings.
	number int
	// price is what the packer compares: the real price or an estimate, with any markup. cost is the same, normalised.
	price, cost float64
	// limitUses is what one node uses of each limit. The group's own limit is first.
	limitUses []rowAmount
	class     nodeClass
	empty     *machineLoad
	// alternatives are the dearer offerings over which this one's launches are spread, by price.
	alternatives []*offering
}

func (o *offering) id() OfferingID {
	return OfferingID{Group: o.group.Name, InstanceType: o.instanceType.Name, Zone: o.Zone, Market: o.Market}
}

func (o *offering) labels() scheduling.Labels { return o.group.labelsOf(o.instanceType, o.Offering) }

// label looks up one of the labels without building them all, which matters with thousands of offerings.
func (o *offering) label(key string) (string, bool) {
	if value, known := o.instanceType.Labels[key]; known {
		return value, true
	}
	switch value, known := o.group.Labels[key]; {
	case !known && key == scheduling.LabelZone:
		return o.Zone, o.Zone != ""
	case !known && key == scheduling.LabelMarket:
		return o.Market, o.Market != ""
	default:
		return value, known
	}
}

func (o *offering) knownPrice() float64 {
	if o.HourlyPrice == nil {
		return 0
	}
	return *o.HourlyPrice
}

// canHold reports whether a new node of the offering can hold one unit of an item.
func (o *offering) canHold(it *item) bool {
	return it.firstMatch(o.class) != noMatch && o.empty.fitsOne(it)
}

// describe names the offering's group, and also its instance type if the group has several.
func (o *offering) describe() string {
	if len(o.group.InstanceTypes) > 1 {
		return fmt.Sprintf("%s of group %q", o.instanceType.Name, o.group.Name)
	}
	return fmt.Sprintf("group %q", o.group.Name)
}

func (o *offering) describePlace() string {
	place := strings.TrimSpace(o.Market + " " + cmp.Or(o.instanceType.Name, "nodes"))
	if o.Zone != "" {
		place += " in " + o.Zone
	}
	return place
}

// cheapest returns the group's cheapest offering, which is unavailable only if all are.
func (g *group) cheapest() *offering {
	if len(g.offerings) > 0 {
		return g.offerings[0]
	}
	return g.unavailable[0]
}

func (g *group) hasChoice() bool { return len(g.offerings) > 1 }

// newOfferings returns all of a group's offerings, with the cheapest first.
func (m *model) newOfferings(g *group) []*offering {
	var all []*offering
	types := g.Types()
	for i := range types {
		t, first := &types[i], len(all)
		empty, estimate := emptyLoad(m.dimensions.vector(t.Resources)), estimatedPrice(t.Resources)
		dearestPreferred := 0.0
		for j := range t.Offerings {
			o := &offering{Offering: &t.Offerings[j], group: g, instanceType: t, empty: empty, price: comparablePrice(t.Offerings[j].HourlyPrice, estimate)}
			if o.Reclaimed {
				o.price *= reclaimedMarkup
			}
			if !o.Fallback && !o.Unavailable {
				dearestPreferred = max(dearestPreferred, o.price)
			}
			o.limitUses, o.class = m.limitUsesOf(o), m.classes.intern(o.label, nil, nil)
			all = append(all, o)
		}
		for _, o := range all[first:] {
			if o.Fallback {
				o.price = max(o.price, dearestPreferred*fallbackMarkup)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b *offering) int { return cmp.Compare(a.price, b.price) })
	return all
}

// keepUsefulOfferings drops each offering for which its group has one that is no dearer and no worse for any of the demand.
// That leaves few of a cloud's thousands, because they differ mostly in ways that the demand does not ask about.
func (m *model) keepUsefulOfferings(byGroup [][]*offering) {
	classes := classOrder{workloads: m.workloads, known: map[[2]nodeClass]bool{}}
	for i, g := range m.groups {
		for _, o := range byGroup[i] {
			replaces := func(cheaper *offering) bool {
				return covers(cheaper.empty.free, o.empty.free) && classes.noWorse(cheaper.class, o.class) && usesNoMore(cheaper.limitUses, o.limitUses)
			}
			switch {
			case slices.ContainsFunc(g.offerings, replaces):
				g.addAlternative(o)
			case !o.Unavailable:
				o.number = len(m.offerings)
				g.offerings, m.offerings = append(g.offerings, o), append(m.offerings, o)
			case !slices.ContainsFunc(g.unavailable, replaces):
				g.unavailable, m.unavailable = append(g.unavailable, o), append(m.unavailable, o)
			}
		}
	}
}

func covers(has, needs []int64) bool {
	for i, amount := range needs {
		if has[i] < amount {
			return false
		}
	}
	return true
}

// usesNoMore reports whether a uses no more of any limit than b.
func usesNoMore(a, b []rowAmount) bool {
	for _, u := range a {
		if !slices.ContainsFunc(b, func(other rowAmount) bool { return other.row == u.row && other.amount >= u.amount }) {
			return false
		}
	}
	return true
}

// classOrder compares node classes by the items that accept them, and caches the results.
type classOrder struct {
	workloads []*workload
	known     map[[2]nodeClass]bool
}

// noWorse reports whether every item that accepts class b accepts class a with the same selector or an earlier one.
func (c classOrder) noWorse(a, b nodeClass) bool {
	if a == b {
		return true
	}
	result, known := c.known[[2]nodeClass{a, b}]
	if !known {
		result = !slices.ContainsFunc(c.workloads, func(w *workload) bool {
			return slices.ContainsFunc(w.items, func(it *item) bool { return it.firstMatch(a) > it.firstMatch(b) })
		})
		c.known[[2]nodeClass{a, b}] = result
	}
	return result
}
