package binpack

import (
	"maps"
	"math"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// headroom has one row for each limit, which holds the amount left under it. A row is negative if its limit is already exceeded.
type headroom []float64

// rowAmount is an entry of a sparse vector: what one machine uses of one limit, or a coefficient of a simplex column.
type rowAmount struct {
	row    int
	amount float64
}

// limit says which setting a row of the headroom stands for.
type limit struct {
	reason   scheduling.Reason
	resource string
}

// allows returns how many more machines fit within every limit, if each uses the given amounts.
func (h headroom) allows(limitUses []rowAmount) int {
	most := float64(math.MaxInt32)
	for _, u := range limitUses {
		most = min(most, h[u.row]/u.amount)
	}
	return int(max(0, most))
}

// consume subtracts what count machines use. A negative count adds it back.
func (h headroom) consume(limitUses []rowAmount, count int) {
	for _, u := range limitUses {
		h[u.row] -= u.amount * float64(count)
	}
}

// Rows hold whole numbers, so that sums are exact and 3 × 0.1 stays within a limit of 0.3.
const (
	stepsPerCurrencyUnit = 1e6
	roundingNoise        = 1e-3
)

func stepsPerUnit(resource string) float64 {
	if resource == scheduling.Memory || resource == scheduling.ObjectStoreMemory {
		return 1
	}
	return float64(scheduling.One)
}

// buildHeadroom adds a row for each group's own limit, and then one for each of the cluster's limits.
func (m *model) buildHeadroom() {
	add := func(what limit, left float64) {
		m.limits, m.headroom = append(m.limits, what), append(m.headroom, math.Floor(left+roundingNoise))
	}
	for _, g := range m.groups {
		what, left := limit{reason: scheduling.ReasonMaxReplicas}, min(g.Max, math.MaxInt32)-g.Staying-g.Departing
		if g.Blocked != "" {
			what.reason, left = g.Blocked, 0
		} else if g.Fixed {
			what.reason = scheduling.ReasonFixedSize
		}
		add(what, float64(left))
	}
	limits, inUse := m.problem.Limits, m.problem.InUse
	if limits.MaxWorkers != nil {
		add(limit{reason: scheduling.ReasonMaxWorkers}, float64(*limits.MaxWorkers-inUse.Workers))
	}
	for _, name := range slices.Sorted(maps.Keys(limits.MaxResources)) {
		add(limit{scheduling.ReasonMaxResources, name}, (limits.MaxResources[name].Float()-inUse.Resources[name])*stepsPerUnit(name))
	}
	if limits.MaxHourlyCost != nil {
		add(limit{reason: scheduling.ReasonMaxHourlyCost}, (*limits.MaxHourlyCost-inUse.HourlyCost)*stepsPerCurrencyUnit)
	}
}

// limitUsesOf returns what one node of an offering uses of each limit, in the order of the rows.
func (m *model) limitUsesOf(o *offering) []rowAmount {
	uses := []rowAmount{{o.group.number, 1}}
	for row := len(m.groups); row < len(m.limits); row++ {
		amount := 1.0
		if l := m.limits[row]; l.reason == scheduling.ReasonMaxResources {
			amount = o.instanceType.Resources[l.resource].Float() * stepsPerUnit(l.resource)
		} else if l.reason == scheduling.ReasonMaxHourlyCost {
			amount = o.knownPrice() * stepsPerCurrencyUnit
		}
		if taken := math.Ceil(amount - roundingNoise); taken > 0 {
			uses = append(uses, rowAmount{row, taken})
		}
	}
	return uses
}
