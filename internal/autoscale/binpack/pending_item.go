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

func isPlaced(pi *pendingItem) bool { return pi.left == 0 }

// newPendingItems returns the items that some machine can hold, with the highest score first.
func (p *packing) newPendingItems(items []*item, counts map[*item]int) []*pendingItem {
	var pendingItems []*pendingItem
	candidateGroups := map[*pendingItem][]*group{}
	maxMachines := make([]int, len(p.groups))
	launchable, running := p.launchable(), &capacityByClass{packing: p}
	for _, it := range items {
		if counts[it] == 0 {
			continue
		}
		pi := &pendingItem{item: it, left: counts[it], bestSelector: noMatch, bestRank: len(p.groups), unitCost: 1}
		for _, g := range launchable {
			if selectorIndex := it.firstMatch(g.class); selectorIndex != noMatch && g.empty.fitsOne(it) {
				pi.bestSelector = min(pi.bestSelector, selectorIndex)
				candidateGroups[pi] = append(candidateGroups[pi], g)
				maxMachines[g.number] += (pi.left-1)/g.empty.fits(it) + 1
			}
		}
		pi.bestSelector = running.bestSelector(it, pi.bestSelector)
		if pi.bestSelector != noMatch {
			pendingItems = append(pendingItems, pi)
		}
	}
	// Assume that every item launches all the machines that it could use, in every group at once.
	// A limit that still has headroom after that cannot be reached.
	worstCase := slices.Clone(p.headroom)
	for _, g := range launchable {
		worstCase.consume(g.limitUses, maxMachines[g.number])
	}
	for _, pi := range pendingItems {
		pi.scoreCandidateGroups(candidateGroups[pi], worstCase)
	}
	slices.SortStableFunc(pendingItems, func(a, b *pendingItem) int { return cmp.Compare(b.score(), a.score()) })
	return pendingItems
}

// scoreCandidateGroups sets unitCost, bestRank, groupLimited and scarcity from the groups that can launch a node for the item.
func (pi *pendingItem) scoreCandidateGroups(candidateGroups []*group, worstCase headroom) {
	binds := func(u rowAmount) bool { return worstCase[u.row] < 0 }
	preferredGroups, hasUnlimitedGroup := 0, false
	pi.groupLimited = true
	for _, g := range candidateGroups {
		pi.unitCost = min(pi.unitCost, g.cost/float64(min(g.empty.fits(pi.item), maxUnitsPerMachine)))
		if pi.firstMatch(g.class) == pi.bestSelector {
			pi.bestRank = min(pi.bestRank, g.rank)
			pi.groupLimited = pi.groupLimited && binds(g.limitUses[0])
			hasUnlimitedGroup = hasUnlimitedGroup || !slices.ContainsFunc(g.limitUses, binds)
			preferredGroups++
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

func (p *packing) launchable() []*group {
	return slices.DeleteFunc(slices.Clone(p.groups), func(g *group) bool { return p.headroom.allows(g.limitUses) == 0 })
}
