package provision

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// pricedOffering is an offering that can be launched now, and whose price is known.
type pricedOffering struct {
	id    binpack.OfferingID
	group *binpack.Group
	size  scheduling.Resources
	main  mainAmounts
	price float64
	// labels are nil until a selector has needed them.
	labels scheduling.Labels
}

// mainAmounts rule out most offerings much faster than a comparison of maps does.
type mainAmounts struct{ cpus, gpus, memory scheduling.Quantity }

func mainAmountsOf(r scheduling.Resources) mainAmounts {
	return mainAmounts{r[scheduling.CPU], r[scheduling.GPU], r[scheduling.Memory]}
}

func (a mainAmounts) cover(b mainAmounts) bool {
	return a.cpus >= b.cpus && a.gpus >= b.gpus && a.memory >= b.memory
}

// launchable returns the offerings of the groups that are below their maximum, cheapest first.
func launchable(groups []binpack.Group) (offerings []pricedOffering) {
	for i := range groups {
		g := &groups[i]
		if g.Blocked != "" || g.Staying+g.Departing >= g.Max {
			continue
		}
		for _, t := range g.InstanceTypes {
			for _, o := range t.Offerings {
				if !o.Unavailable && o.HourlyPrice != nil {
					id := binpack.OfferingID{Group: g.Name, InstanceType: t.Name, Zone: o.Zone, Market: o.Market}
					offerings = append(offerings, pricedOffering{id: id, group: g, size: t.Resources, main: mainAmountsOf(t.Resources), price: *o.HourlyPrice})
				}
			}
		}
	}
	slices.SortStableFunc(offerings, func(a, b pricedOffering) int { return cmp.Compare(a.price, b.price) })
	return offerings
}

// Estimate guesses the HourlyCost that Without would return, in a small part of the time. It is infinite if the work does not seem to fit.
// It fills the running nodes by first fit, and ignores priorities, capacity requests and the cluster's limits.
func (r *Replanner) Estimate(removed []*view.Worker, work []scheduling.Demand) float64 {
	if r.offerings == nil {
		r.offerings = launchable(r.base.Groups)
	}
	gone, left := setOf(removed), slices.Clone(work)
	for i, node := range r.base.Nodes {
		if len(left) > 0 && r.base.rayNodes[i] != nil && !gone[r.base.workers[i]] {
			left = fill(Room{Free: node.Available, Labels: node.Labels}, left)
		}
	}
	minimums, counts := 0.0, view.CountByGroup(removed)
	for _, g := range r.base.Groups {
		if missing := g.Min - (g.Staying - counts[g.Name]); missing > 0 {
			i := slices.IndexFunc(r.offerings, func(o pricedOffering) bool { return o.id.Group == g.Name })
			if i < 0 {
				return math.Inf(1)
			}
			minimums += float64(missing) * r.offerings[i].price
		}
	}
	return max(minimums, r.costOnNewNodes(left))
}

// fill takes from the work all that fits in a room, and returns the rest.
func fill(room Room, work []scheduling.Demand) []scheduling.Demand {
	own := false
	for i := range work {
		for ; work[i].Count > 0 && room.Fits(work[i]); work[i].Count-- {
			if !own {
				room.Free, own = maps.Clone(room.Free), true
			}
			for name, amount := range work[i].Resources {
				room.Free[name] -= amount
			}
		}
	}
	return slices.DeleteFunc(work, func(d scheduling.Demand) bool { return d.Count == 0 })
}

// costOnNewNodes returns the price of one node for all of the work, or the cost of its two halves if that is lower.
func (r *Replanner) costOnNewNodes(work []scheduling.Demand) float64 {
	total, units := scheduling.Resources{}, 0
	for _, demand := range work {
		units += demand.Count
		for name, amount := range demand.Resources {
			total[name] += scheduling.Quantity(demand.Count) * amount
		}
	}
	cost := math.Inf(1)
	switch {
	case units == 0:
		return 0
	case len(work) == 1 && units > 1:
		// Both halves are alike, but for one unit.
		half, one := work[0], work[0]
		half.Count, one.Count = units/2, units%2
		cost = 2*r.costOnNewNodes([]scheduling.Demand{half}) + r.costOnNewNodes([]scheduling.Demand{one})
	case len(work) > 1:
		cost = r.costOnNewNodes(work[:len(work)/2]) + r.costOnNewNodes(work[len(work)/2:])
	}
	main := mainAmountsOf(total)
	for i := 0; i < len(r.offerings) && r.offerings[i].price < cost; i++ {
		if o := &r.offerings[i]; o.main.cover(main) && o.suits(work) && o.size.Covers(total) {
			return o.price
		}
	}
	return cost
}

func (o *pricedOffering) suits(work []scheduling.Demand) bool {
	return !slices.ContainsFunc(work, func(demand scheduling.Demand) bool {
		if len(demand.Selectors) > 0 && o.labels == nil {
			node, _ := o.group.NewNode(o.id)
			o.labels = node.Labels
		}
		return len(demand.Selectors) > 0 && !demand.Selectors[0].Matches(o.labels)
	})
}

func setOf(workers []*view.Worker) map[*view.Worker]bool {
	set := make(map[*view.Worker]bool, len(workers))
	for _, w := range workers {
		set[w] = true
	}
	return set
}
