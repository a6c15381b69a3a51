package binpack

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// explain says why something is unmet, in terms of the group that comes nearest to serving it.
func (m *model) explain(s shortfall) (scheduling.Reason, string) {
	if s.group != nil {
		return m.explainLimit(s.group, s.ledger, "needs more nodes for its minimum")
	}
	var labelled, able []*group
	for _, g := range m.groups {
		if s.item.choice(g.look) != noChoice {
			labelled = append(labelled, g)
			if g.empty.fitsOne(s.item) {
				able = append(able, g)
			}
		}
	}
	switch pin := pinOf(s.item); {
	case len(able) > 0:
		// A group that only waits is nearer than one that the user would have to change.
		nearest := slices.MinFunc(able, func(a, b *group) int {
			return cmp.Or(m.obstacle(a, s.ledger)-m.obstacle(b, s.ledger), a.rank-b.rank, cmp.Compare(a.cost, b.cost))
		})
		if s.kind == KindPlacementGroup {
			return m.explainLimit(nearest, s.ledger, "could take its bundles, which start all together or not at all")
		}
		return m.explainLimit(nearest, s.ledger, "could take it")
	case pin != "":
		return scheduling.ReasonPinned, fmt.Sprintf("it can only run on %s, which has no room for it or is gone; a new node would not help", pin)
	case len(labelled) > 0:
		return scheduling.ReasonInsufficientResources, m.onlyRunningNodes(s) + explainResources(s.item, labelled)
	case len(m.groups) == 0:
		return scheduling.ReasonInsufficientResources, "no running node has room for it, and the cluster has no worker group"
	default:
		return scheduling.ReasonNoMatchingLabels, m.onlyRunningNodes(s) + explainLabels(s.item, m.groups)
	}
}

// onlyRunningNodes begins the sentence for a task that no new node can hold, if it only waits for a running one.
func (m *model) onlyRunningNodes(s shortfall) string {
	holds := func(p *pool) bool { return s.item.choice(p.look) != noChoice && emptyLoad(p.total).fitsOne(s.item) }
	if s.kind == KindDemand && slices.ContainsFunc(m.pools, holds) {
		return "it waits for room on a running node, because "
	}
	return ""
}

// pinOf names the machines that an item is tied to, if it is.
func pinOf(it *item) string {
	if it.joins {
		return "the node that holds the rest of its placement group"
	}
	for _, name := range slices.Sorted(maps.Keys(it.shape.Resources)) {
		if isPin(name) && it.shape.Resources[name] > 0 {
			return "the node with the resource " + name
		}
	}
	for _, c := range lastSelector(it) {
		if scheduling.IsMachineLabel(c.Key) && !c.Negated && len(c.Values) > 0 {
			return "the node with " + c.String()
		}
	}
	return ""
}

func lastSelector(it *item) scheduling.Selector {
	if selectors := it.shape.Selectors; len(selectors) > 0 {
		return selectors[len(selectors)-1]
	}
	return nil
}

func explainResources(it *item, groups []*group) string {
	wanted := it.shape.Resources
	names := slices.Sorted(maps.Keys(wanted))
	missingPart := func(g *group) (sum float64) {
		for _, name := range names {
			if has := g.Resources[name]; has < wanted[name] {
				sum += 1 - has.Float()/wanted[name].Float()
			}
		}
		return sum
	}
	nearest := slices.MinFunc(groups, func(a, b *group) int {
		return cmp.Or(cmp.Compare(missingPart(a), missingPart(b)), cmp.Compare(a.cost, b.cost))
	})
	var lacks []string
	for _, name := range names {
		if has := nearest.Resources[name]; has < wanted[name] {
			lacks = append(lacks, fmt.Sprintf("%s=%s where %s is needed", name, has, wanted[name]))
		}
	}
	return fmt.Sprintf("no group that it may use has large enough nodes; the nearest, %q, has %s", nearest.Name, strings.Join(lacks, ", and "))
}

func explainLabels(it *item, groups []*group) string {
	lacks := func(g *group) (lacks []string) {
		for _, c := range lastSelector(it) {
			value, known := g.Labels[c.Key]
			switch {
			case !known && scheduling.IsMachineLabel(c.Key):
				if c.Negated && len(c.Values) == 0 {
					lacks = append(lacks, fmt.Sprintf("%s, as every node does, where %s is needed", c.Key, c))
				}
			case c.Matches(g.Labels):
			case known:
				lacks = append(lacks, fmt.Sprintf("%s=%s where %s is needed", c.Key, value, c))
			default:
				lacks = append(lacks, fmt.Sprintf("no label %s where %s is needed", c.Key, c))
			}
		}
		return lacks
	}
	nearest := slices.MinFunc(groups, func(a, b *group) int {
		return cmp.Or(compareBools(b.empty.fitsOne(it), a.empty.fitsOne(it)), len(lacks(a))-len(lacks(b)), cmp.Compare(a.cost, b.cost))
	})
	if len(lacks(nearest)) == 0 {
		return fmt.Sprintf("no group has labels that suit all of its bundles at once, not even the nearest, %q", nearest.Name)
	}
	return fmt.Sprintf("no group has the labels that it asks for; the nearest, %q, has %s", nearest.Name, strings.Join(lacks(nearest), ", and "))
}

// obstacles are the reasons that keep a suitable group from growing, from the one that says most to the least.
var obstacles = []scheduling.Reason{
	scheduling.ReasonMaxWorkers, scheduling.ReasonMaxResources, scheduling.ReasonMaxHourlyCost,
	scheduling.ReasonBackedOff, scheduling.ReasonMaxReplicas, scheduling.ReasonSuspended, scheduling.ReasonFixedSize,
}

func (m *model) obstacle(g *group, l ledger) int {
	return slices.Index(obstacles, m.limits[bindingUse(g, l).row].reason)
}

// bindingUse returns the first limit that stops a group, which is its own before the cluster's.
func bindingUse(g *group, l ledger) use {
	return g.uses[max(0, slices.IndexFunc(g.uses, func(u use) bool { return l[u.row] < u.amount }))]
}

func (m *model) explainLimit(g *group, l ledger, role string) (scheduling.Reason, string) {
	stop, limits := m.limits[bindingUse(g, l).row], m.problem.Limits
	var why string
	switch stop.reason {
	case scheduling.ReasonSuspended:
		why = "it is suspended"
	case scheduling.ReasonBackedOff:
		why = "it is waiting after a failed launch"
	case scheduling.ReasonFixedSize:
		why = fmt.Sprintf("autoscaling is off and its size is %d", g.Max)
	case scheduling.ReasonMaxWorkers:
		why = fmt.Sprintf("another node would pass the cluster's max_workers of %d", *limits.MaxWorkers)
	case scheduling.ReasonMaxResources:
		why = fmt.Sprintf("another node would pass the cluster's max_resources of %s=%s", stop.resource, limits.MaxResources[stop.resource])
	case scheduling.ReasonMaxHourlyCost:
		why = fmt.Sprintf("another node, at %g an hour, would pass the cluster's max_hourly_cost of %g", g.knownPrice(), *limits.MaxHourlyCost)
	default:
		why = fmt.Sprintf("another node would pass its max_replicas of %d", g.Max)
	}
	afterDepartures := slices.Clone(l)
	for _, other := range m.groups {
		afterDepartures.spend(other.uses, -other.Departing)
	}
	if g.Blocked == "" && afterDepartures.affords(g.uses) > 0 {
		why += "; departing nodes still count, so there will be room once they are gone"
	}
	return stop.reason, fmt.Sprintf("group %q %s, but %s", g.Name, role, why)
}
