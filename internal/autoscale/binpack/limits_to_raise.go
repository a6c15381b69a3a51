package binpack

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// lifted is what a limit that is ignored has left. Rows hold whole numbers, and floats count exactly up to twice this.
const lifted = 1 << 52

// explainLimits places what is left of an entry beyond the limits, and names those that this passes.
// It lifts the cluster's limits first, so that a group's own is named only if it must rise too.
func explainLimits(kind Kind, partial *packing, left map[*item]int) verdict {
	beyond, rest := partial.clone(), slices.Clone(partial.ledger)
	for _, firstRow := range []int{len(partial.groups), 0} {
		for row := firstRow; row < len(rest); row++ {
			beyond.ledger[row] = lifted
		}
		before := slices.Clone(beyond.ledger)
		left = beyond.placeAll(left)
		for row := range rest {
			rest[row] -= before[row] - beyond.ledger[row]
		}
	}
	what := map[Kind]string{
		KindDemand:             "the limits allow no node that can run it",
		KindPlacementGroup:     "its bundles start all together, and the limits allow too few nodes for them",
		KindCapacityConstraint: "the limits allow too few nodes for all of it",
	}[kind]
	return partial.limitsToRaise(what, partial.ledger, rest)
}

func (c *idleCluster) minimumVerdict(index int) verdict {
	i := slices.IndexFunc(c.short, func(s shortfall) bool { return s.index == index })
	if i < 0 {
		return verdict{}
	}
	g, rest := c.short[i].group, slices.Clone(c.start.ledger)
	rest.spend(g.uses, c.short[i].count)
	return c.start.limitsToRaise(fmt.Sprintf("the limits allow too few nodes for the minimum of group %q", g.Name), c.start.ledger, rest)
}

// limitsToRaise names the rows that further launches took below zero, with the values that would allow them.
func (m *model) limitsToRaise(what string, before, after ledger) (v verdict) {
	var raises []string
	for row, left := range after {
		if left >= min(0, before[row]) {
			continue
		}
		if len(raises) == 0 {
			v.reason = m.limits[row].reason
		}
		name, now, step := m.describeLimit(row)
		raises = append(raises, fmt.Sprintf("%s from %s to %s", name, formatLimit(now), formatLimit(now-left/step)))
	}
	v.detail = what + "; raise " + strings.Join(raises, ", and ")
	if slices.ContainsFunc(m.groups, func(g *group) bool { return g.Min > 0 }) && v.reason != scheduling.ReasonMaxReplicas && v.reason != scheduling.ReasonFixedSize {
		v.detail += ". The groups' minimums count against the cluster's limits"
	}
	return v
}

// describeLimit returns the setting behind a row of the ledger, its value, and how many steps of the row make one of its units.
func (m *model) describeLimit(row int) (name string, value, steps float64) {
	switch l, limits := m.limits[row], m.problem.Limits; l.reason {
	case scheduling.ReasonMaxWorkers:
		return "the cluster's max_workers", float64(*limits.MaxWorkers), 1
	case scheduling.ReasonMaxResources:
		return "the cluster's max_resources for " + l.resource, limits.MaxResources[l.resource].Float(), stepsPerUnit(l.resource)
	case scheduling.ReasonMaxHourlyCost:
		return "the cluster's max_hourly_cost", *limits.MaxHourlyCost, stepsPerCurrencyUnit
	case scheduling.ReasonFixedSize:
		return fmt.Sprintf("replicas of group %q", m.groups[row].Name), float64(m.groups[row].Max), 1
	default:
		return fmt.Sprintf("max_replicas of group %q", m.groups[row].Name), float64(m.groups[row].Max), 1
	}
}

// formatLimit drops the noise that summing floats leaves.
func formatLimit(value float64) string {
	return strconv.FormatFloat(math.Round(value*stepsPerCurrencyUnit)/stepsPerCurrencyUnit, 'f', -1, 64)
}
