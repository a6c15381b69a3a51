package binpack

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// explain says why an entry is unmet. It describes the group that is closest to being able to run it.
func (m *model) explain(u unmetEntry) (scheduling.Reason, string) {
	if u.group != nil {
		return m.explainLimit(u.group.cheapest(), u.headroom, "needs more nodes to reach its minimum size")
	}
	var labelled, largeEnough []*offering
	all := slices.Concat(m.offerings, m.unavailable)
	for _, o := range all {
		if u.item.firstMatch(o.class) != noMatch {
			labelled = append(labelled, o)
			if o.empty.fitsOne(u.item) {
				largeEnough = append(largeEnough, o)
			}
		}
	}
	switch pinnedNode := pinnedNodeOf(u.item); {
	case len(largeEnough) > 0:
		// Prefer a temporary obstacle, such as a back-off, to one that the user must remove.
		closest := slices.MinFunc(largeEnough, func(a, b *offering) int {
			return cmp.Or(m.limitReasonRank(a, u.headroom)-m.limitReasonRank(b, u.headroom), a.group.rank-b.group.rank, cmp.Compare(a.cost, b.cost))
		})
		if u.kind == KindPlacementGroup {
			return m.explainLimit(closest, u.headroom, "could hold bundles of this placement group")
		}
		return m.explainLimit(closest, u.headroom, "could run it")
	case pinnedNode != "":
		return scheduling.ReasonPinned, fmt.Sprintf("it can run only on %s, and that node is full or has left the cluster; a new node would not help, so end other work there or remove the pin", pinnedNode)
	case len(labelled) > 0:
		return scheduling.ReasonInsufficientResources, m.onlyRunningNodes(u) + explainResources(u.item, labelled)
	case len(m.groups) == 0:
		return scheduling.ReasonInsufficientResources, "no running node has room for it, and the cluster has no worker group"
	default:
		return scheduling.ReasonNoMatchingLabels, m.onlyRunningNodes(u) + explainLabels(u.item, all)
	}
}

// onlyRunningNodes returns the start of the message for a task that fits a running node but no new one. Otherwise it returns "".
func (m *model) onlyRunningNodes(u unmetEntry) string {
	holds := func(p *pool) bool { return u.item.firstMatch(p.class) != noMatch && emptyLoad(p.total).fitsOne(u.item) }
	if u.kind == KindDemand && slices.ContainsFunc(m.pools, holds) {
		return "it must wait for room on a running node, because "
	}
	return ""
}

// pinnedNodeOf describes the node that an item is pinned to, or returns "".
func pinnedNodeOf(it *item) string {
	if it.pinnedToBundles {
		return "the node that holds the rest of its placement group"
	}
	for _, name := range slices.Sorted(maps.Keys(it.shape.Resources)) {
		if isNodeResource(name) && it.shape.Resources[name] > 0 {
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

func explainResources(it *item, offerings []*offering) string {
	wanted := it.shape.Resources
	names := slices.Sorted(maps.Keys(wanted))
	missingPart := func(o *offering) (sum float64) {
		for _, name := range names {
			if has := o.instanceType.Resources[name]; has < wanted[name] {
				sum += 1 - has.Float()/wanted[name].Float()
			}
		}
		return sum
	}
	closest := slices.MinFunc(offerings, func(a, b *offering) int {
		return cmp.Or(cmp.Compare(missingPart(a), missingPart(b)), cmp.Compare(a.cost, b.cost))
	})
	var lacks []string
	for _, name := range names {
		if has := closest.instanceType.Resources[name]; has < wanted[name] {
			lacks = append(lacks, fmt.Sprintf("%s=%s (needs %s)", name, has, wanted[name]))
		}
	}
	return fmt.Sprintf("no matching group has large enough nodes; the closest is %s, with %s", closest.describe(), strings.Join(lacks, " and "))
}

func explainLabels(it *item, offerings []*offering) string {
	lacks := func(o *offering) (lacks []string) {
		labels := o.labels()
		for _, c := range lastSelector(it) {
			value, known := labels[c.Key]
			switch {
			case !known && scheduling.IsMachineLabel(c.Key):
				if c.Negated && len(c.Values) == 0 {
					lacks = append(lacks, fmt.Sprintf("the label %s, which every node has (needs %s)", c.Key, c))
				}
			case c.Matches(labels):
			case known:
				lacks = append(lacks, fmt.Sprintf("%s=%s (needs %s)", c.Key, value, c))
			default:
				lacks = append(lacks, fmt.Sprintf("no label %s (needs %s)", c.Key, c))
			}
		}
		return lacks
	}
	closest := slices.MinFunc(offerings, func(a, b *offering) int {
		return cmp.Or(compareBools(b.empty.fitsOne(it), a.empty.fitsOne(it)), len(lacks(a))-len(lacks(b)), cmp.Compare(a.cost, b.cost))
	})
	if len(lacks(closest)) == 0 {
		return fmt.Sprintf("its bundles must share one node, but no group matches all of their label selectors; the closest is %s", closest.describe())
	}
	return fmt.Sprintf("no group matches its label selector; the closest is %s, with %s", closest.describe(), strings.Join(lacks(closest), " and "))
}

// limitReasons are the reasons why a suitable group cannot grow. When several groups are stopped, the earliest reason is reported.
var limitReasons = []scheduling.Reason{
	scheduling.ReasonMaxWorkers, scheduling.ReasonMaxResources, scheduling.ReasonMaxHourlyCost,
	scheduling.ReasonBackedOff, scheduling.ReasonMaxReplicas, scheduling.ReasonSuspended, scheduling.ReasonFixedSize,
}

func (m *model) limitReasonRank(o *offering, h headroom) int {
	return slices.Index(limitReasons, m.bindingLimit(o, h).reason)
}

// bindingLimit returns the first limit that stops an offering. The group's own limit comes before the cluster's.
func (m *model) bindingLimit(o *offering, h headroom) limit {
	first := slices.IndexFunc(o.limitUses, func(u rowAmount) bool { return h[u.row] < u.amount })
	if first < 0 && o.Unavailable {
		return limit{reason: scheduling.ReasonBackedOff}
	}
	return m.limits[o.limitUses[max(0, first)].row]
}

func (m *model) explainLimit(o *offering, h headroom, situation string) (scheduling.Reason, string) {
	binding, limits := m.bindingLimit(o, h), m.problem.Limits
	var why string
	switch binding.reason {
	case scheduling.ReasonSuspended:
		why = "the group is suspended"
	case scheduling.ReasonBackedOff:
		why = "the group is backing off after a failed launch"
		if o.group.Blocked == "" {
			why = "the cloud has lately refused every offering that would do, such as " + o.describePlace()
		}
	case scheduling.ReasonFixedSize:
		why = fmt.Sprintf("the group has autoscaling off and a fixed size of %d", o.group.Max)
	case scheduling.ReasonMaxWorkers:
		why = fmt.Sprintf("another node would exceed the cluster's max_workers of %d", *limits.MaxWorkers)
	case scheduling.ReasonMaxResources:
		why = fmt.Sprintf("another node would exceed the cluster's max_resources of %s=%s", binding.resource, limits.MaxResources[binding.resource])
	case scheduling.ReasonMaxHourlyCost:
		why = fmt.Sprintf("another node, at %s an hour, would exceed the cluster's max_hourly_cost of %g", formatLimit(o.knownPrice()), *limits.MaxHourlyCost)
	default:
		why = fmt.Sprintf("another node would exceed the group's max_replicas of %d", o.group.Max)
	}
	afterDepartures := slices.Clone(h)
	for _, g := range m.groups {
		afterDepartures.consume(g.cheapest().limitUses, -g.Departing)
	}
	if o.group.Blocked == "" && !o.Unavailable && afterDepartures.allows(o.limitUses) > 0 {
		why += "; nodes that are being removed still count against the limit, so the group can grow once they are terminated"
	}
	return binding.reason, fmt.Sprintf("group %q %s, but %s", o.group.Name, situation, why)
}
