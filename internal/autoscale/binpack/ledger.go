package binpack

import (
	"maps"
	"math"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// ledger holds what is left under each limit. It is negative where a limit is already passed.
type ledger []float64

// use is what one machine takes from one row of a ledger.
type use struct {
	row    int
	amount float64
}

// limit says what a row of the ledger stands for.
type limit struct {
	reason   scheduling.Reason
	resource string
}

// affords returns how many more machines with these uses stay within every limit.
func (l ledger) affords(uses []use) int {
	most := float64(math.MaxInt32)
	for _, u := range uses {
		most = min(most, l[u.row]/u.amount)
	}
	return int(max(0, most))
}

// spend books machines, or with a negative count gives them back.
func (l ledger) spend(uses []use, count int) {
	for _, u := range uses {
		l[u.row] -= u.amount * float64(count)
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

// openLedger adds a row for each group and for each limit of the cluster.
func (m *model) openLedger() {
	add := func(what limit, left float64, amount func(*group) float64) {
		for _, g := range m.groups {
			if taken := math.Ceil(amount(g) - roundingNoise); taken > 0 {
				g.uses = append(g.uses, use{len(m.ledger), taken})
			}
		}
		m.limits, m.ledger = append(m.limits, what), append(m.ledger, math.Floor(left+roundingNoise))
	}
	for _, g := range m.groups {
		what, left := limit{reason: scheduling.ReasonMaxReplicas}, min(g.Max, math.MaxInt32)-g.Staying-g.Departing
		if g.Blocked != "" {
			what.reason, left = g.Blocked, 0
		} else if g.Fixed {
			what.reason = scheduling.ReasonFixedSize
		}
		g.uses = []use{{len(m.ledger), 1}}
		m.limits, m.ledger = append(m.limits, what), append(m.ledger, float64(left))
	}
	limits, inUse := m.problem.Limits, m.problem.InUse
	if limits.MaxWorkers != nil {
		add(limit{reason: scheduling.ReasonMaxWorkers}, float64(*limits.MaxWorkers-inUse.Workers), func(*group) float64 { return 1 })
	}
	for _, name := range slices.Sorted(maps.Keys(limits.MaxResources)) {
		scale := stepsPerUnit(name)
		add(limit{scheduling.ReasonMaxResources, name}, (limits.MaxResources[name].Float()-inUse.Resources[name])*scale,
			func(g *group) float64 { return g.Resources[name].Float() * scale })
	}
	if limits.MaxHourlyCost != nil {
		add(limit{reason: scheduling.ReasonMaxHourlyCost}, (*limits.MaxHourlyCost-inUse.HourlyCost)*stepsPerCurrencyUnit,
			func(g *group) float64 { return g.knownPrice() * stepsPerCurrencyUnit })
	}
}
