package binpack

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// unlimited is the headroom of a limit that is ignored. A float64 holds whole numbers exactly up to twice this value.
const unlimited = 1 << 52

// explainLimits places the rest of an entry as if there were no limits, and names the limits that this exceeds.
// It removes the cluster's limits first, so that it names a group's own limit only if that must be raised too.
func explainLimits(kind Kind, partial *packing, left map[*item]int) infeasibility {
	extended, rest := partial.clone(), slices.Clone(partial.headroom)
	for _, firstRow := range []int{len(partial.groups), 0} {
		for row := firstRow; row < len(rest); row++ {
			extended.headroom[row] = unlimited
		}
		before := slices.Clone(extended.headroom)
		left = extended.placeAll(left)
		for row := range rest {
			rest[row] -= before[row] - extended.headroom[row]
		}
	}
	what := map[Kind]string{
		KindDemand:             "the limits do not allow any node that can run it",
		KindPlacementGroup:     "the placement group needs more nodes than the limits allow",
		KindCapacityConstraint: "the requested capacity needs more nodes than the limits allow",
	}[kind]
	return partial.limitsToRaise(what, partial.headroom, rest)
}

func (c *idleCluster) checkMinimum(index int) infeasibility {
	i := slices.IndexFunc(c.belowMinimum, func(u unmetEntry) bool { return u.index == index })
	if i < 0 {
		return infeasibility{}
	}
	g, rest := c.belowMinimum[i].group, slices.Clone(c.start.headroom)
	rest.consume(g.cheapest().limitUses, c.belowMinimum[i].count)
	return c.start.limitsToRaise(fmt.Sprintf("the minimum size of group %q is more than the limits allow", g.Name), c.start.headroom, rest)
}

// limitsToRaise names the limits that the extra launches exceeded, with the values that would allow those launches.
func (m *model) limitsToRaise(what string, before, after headroom) (v infeasibility) {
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
		v.detail += ". Each group's minimum size counts against the cluster's limits"
	}
	return v
}

// describeLimit returns the setting that a headroom row stands for, its value, and the row's steps per unit of that setting.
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

// formatLimit removes floating-point rounding error.
func formatLimit(value float64) string {
	return strconv.FormatFloat(math.Round(value*stepsPerCurrencyUnit)/stepsPerCurrencyUnit, 'f', -1, 64)
}
