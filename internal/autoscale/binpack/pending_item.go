package binpack

import (
	"cmp"
	"slices"
)

// pendingItem is an item with the number of its units that are not placed yet.
type pendingItem struct {
	*item
	left int
	// bestSelector is the first selector that any available machine satisfies. bestRank is the rank of the best group that matches it.
	bestSelector, bestRank int
	// unitCost is the cost of one unit on nodes that hold only this item.
	unitCost float64
	// scarcity is above 0 if limits may keep the item from its best selector. It is higher when fewer groups match that selector.
	scarcity float64
	// groupLimited says that every group that matches the best selector may reach its own limit.
	groupLimited bool
	// row is the item's index in the current batch, and dualPrice its price in that batch's first relaxation.
	row       int
	dualPrice float64
}

// score orders the items for greedy packing: expensive and scarce items go first.
func (pi *pendingItem) score() float64 { return pi.unitCost + pi.scarcity }

// byScore sorts the highest score first.
func byScore(a, b *pendingItem) int { return cmp.Compare(b.score(), a.score()) }

func isPlaced(pi *pendingItem) bool { return pi.left == 0 }

// newPendingItems returns the items that some machine can hold, with the highest score first.
func (p *packing) newPendingItems(items []*item, counts map[*item]int) []*pendingItem {
	var pendingItems []*pendingItem
	candidates := map[*pendingItem][]*offering{}
	// Assume that every item launches all the machines that it could use, in every group at once.
	// A limit that still has headroom after that cannot be reached.
	worstCase := slices.Clone(p.headroom)
	launchable, running := p.launchable(), &capacityByClass{packing: p}
	for _, it := range items {
		if counts[it] == 0 {
			continue
		}
		pi := &pendingItem{item: it, left: counts[it], bestSelector: noMatch, bestRank: len(p.groups), unitCost: 1}
		for _, o := range launchable {
			if selectorIndex := it.firstMatch(o.class); selectorIndex != noMatch && o.empty.fitsOne(it) {
				pi.bestSelector = min(pi.bestSelector, selectorIndex)
				candidates[pi] = append(candidates[pi], o)
			}
		}
		worstCase.consumeMost(pi, candidates[pi])
		pi.bestSelector = running.bestSelector(it, pi.bestSelector)
		if pi.bestSelector != noMatch {
			pendingItems = append(pendingItems, pi)
		}
	}
	for _, pi := range pendingItems {
		pi.scoreCandidates(candidates[pi], worstCase)
	}
	slices.SortStableFunc(pendingItems, byScore)
	return pendingItems
}

// consumeMost subtracts, for each group and limit, the most that any of the group's candidates would use to hold all of an item's units.
func (h headroom) consumeMost(pi *pendingItem, candidates []*offering) {
	var buffer [8]rowAmount
	most := buffer[:0]
	for i, o := range candidates {
		machines := float64((pi.left-1)/o.empty.fits(pi.item) + 1)
		for _, u := range o.limitUses {
			if j := slices.IndexFunc(most, func(m rowAmount) bool { return m.row == u.row }); j >= 0 {
				most[j].amount = max(most[j].amount, u.amount*machines)
			} else {
				most = append(most, rowAmount{u.row, u.amount * machines})
			}
		}
		if i == len(candidates)-1 || candidates[i+1].group != o.group {
			h.consume(most, 1)
			most = most[:0]
		}
	}
}

// scoreCandidates sets unitCost, bestRank, groupLimited and scarcity from the offerings that can launch a node for the item.
func (pi *pendingItem) scoreCandidates(candidates []*offering, worstCase headroom) {
	binds := func(u rowAmount) bool { return worstCase[u.row] < 0 }
	preferredGroups, hasUnlimitedGroup := 0, false
	var last *group
	pi.groupLimited = true
	for _, o := range candidates {
		pi.unitCost = min(pi.unitCost, o.cost/float64(min(o.empty.fits(pi.item), maxUnitsPerMachine)))
		if pi.firstMatch(o.class) == pi.bestSelector {
			pi.bestRank = min(pi.bestRank, o.group.rank)
			pi.groupLimited = pi.groupLimited && binds(o.limitUses[0])
			hasUnlimitedGroup = hasUnlimitedGroup || !slices.ContainsFunc(o.limitUses, binds)
			if o.group != last {
				preferredGroups, last = preferredGroups+1, o.group
			}
		}
	}
	if pi.groupLimited {
		pi.scarcity = pi.weight * (1 + 10/float64(1+preferredGroups) + 1/float64(pi.acceptedClasses[pi.bestSelector].size()))
	} else if !hasUnlimitedGroup {
		pi.scarcity = pi.weight // the cluster's limits affect all items equally
	}
}

// capacityByClass finds the existing machines of a node class.
// It builds its index on first use, because most demand matches a group that can launch.
type capacityByClass struct {
	*packing
	loads [][]*machineLoad
}

// bestSelector returns the item's first selector that matches an existing machine with room for it, if that is before current.
// Otherwise it returns current.
func (c *capacityByClass) bestSelector(it *item, current int) int {
	if current > 0 && c.loads == nil {
		c.loads = make([][]*machineLoad, c.classes.count())
		for _, set := range c.sets {
			if set.count > 0 {
				c.loads[set.origin.class] = append(c.loads[set.origin.class], set.load)
			}
		}
	}
	for selectorIndex, accepted := range it.acceptedClasses[:min(current, len(it.acceptedClasses))] {
		for class := range accepted.members {
			if slices.ContainsFunc(c.loads[class], func(l *machineLoad) bool { return l.fitsOne(it) }) {
				return selectorIndex
			}
		}
	}
	return current
}

// maxUnitsPerMachine keeps unitCost above zero for demand that asks for no resources.
const maxUnitsPerMachine = 1 << 20

func (p *packing) launchable() []*offering {
	return slices.DeleteFunc(slices.Clone(p.offerings), func(o *offering) bool { return p.headroom.allows(o.limitUses) == 0 })
}
