package autoscale

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// PriceLookup is the cloud's latest answer about the prices of one instance type.
type PriceLookup struct {
	Prices map[fleet.Market]float64
	// Failure says why a price is missing, if a call failed.
	Failure string
}

// completePrices adds to an offer the prices that Terraform could not look up and the autoscaler has found since.
// If one of the markets still has no price, it asks for another lookup.
func (d *decider) completePrices(offer *fleet.InstanceTypeInfo, instanceType string, markets ...fleet.Market) {
	lacksOne := func() bool {
		return slices.ContainsFunc(markets, func(market fleet.Market) bool { return offer.Prices[market] == 0 })
	}
	if instanceType == "" || !lacksOne() {
		return
	}
	if found := fleet.Merge(d.Prices[instanceType].Prices, d.Ledger.FoundPrices[instanceType]); len(found) > 0 {
		d.out.Ledger.FoundPrices[instanceType] = found
		offer.Prices = fleet.Merge(found, offer.Prices)
	}
	if lacksOne() {
		d.out.MissingPrices = append(d.out.MissingPrices, instanceType)
	}
}

// addFoundPrices completes the prices of the head and of every group that the user has not priced.
func (d *decider) addFoundPrices() {
	d.out.Ledger.FoundPrices = map[string]map[fleet.Market]float64{}
	d.completePrices(&d.cluster.HeadInstanceTypeInfo, d.cluster.HeadMachine().InstanceType, d.headMarket())
	for _, g := range d.groups {
		if g.nodeType.HourlyPrice != nil {
			continue
		}
		var markets []fleet.Market
		for _, placement := range g.placements {
			markets = append(markets, placement.Market)
		}
		d.completePrices(&g.nodeType.InstanceTypeInfo, g.template.InstanceType, markets...)
	}
	slices.Sort(d.out.MissingPrices)
	d.out.MissingPrices = slices.Compact(d.out.MissingPrices)
}

// trackPriceRises notes how much the cloud's price for a kind of VM has risen while such VMs ran. A price that was unknown rises from zero.
// Only the user's own edits may drain nodes for max_hourly_cost, so a rise is left out of that sum until the user lowers the limit.
func (d *decider) trackPriceRises() {
	limit, earlierLimit := d.cluster.MaxHourlyCost, d.Ledger.MaxHourlyCost
	earlierRises := d.Ledger.PriceRises
	if limit != nil && (earlierLimit == nil || *limit < *earlierLimit) {
		earlierRises = nil
	}
	rises := map[string]float64{}
	track := func(group string, k kind) {
		if g := d.groups[group]; g != nil && g.hash == k.hash && g.nodeType.HourlyPrice != nil {
			return
		}
		key := k.priceKey()
		if rise := earlierRises[key] + (d.out.Ledger.Prices[key] - d.Ledger.Prices[key]); rise > 0 {
			rises[key] = rise
		}
	}
	if limit != nil {
		for _, w := range d.workers {
			track(w.Group, w.kind())
		}
		for _, launch := range d.Ledger.Launches {
			track(launch.Group, kindOf(launch))
		}
	}
	d.out.Ledger.MaxHourlyCost, d.out.Ledger.PriceRises = limit, rises
}

// priceBeforeRises is what a worker counts for when nodes are drained for max_hourly_cost.
func (d *decider) priceBeforeRises(w *worker) *float64 {
	key := w.kind().priceKey()
	return new(d.out.Ledger.Prices[key] - d.out.Ledger.PriceRises[key])
}

// priceWarnings say where max_hourly_cost does not hold.
func (d *decider) priceWarnings() (warnings []string) {
	limit := d.cluster.MaxHourlyCost
	if limit == nil {
		return nil
	}
	unpriced := map[string]string{}
	for _, g := range d.groups {
		if g.launches() && slices.ContainsFunc(g.placements, func(p fleet.Placement) bool { return g.nodeType.Price(p.Market) == nil }) {
			unpriced[g.NodeType] = d.Prices[g.template.InstanceType].Failure
		}
	}
	names := slices.Sorted(maps.Keys(unpriced))
	for _, name := range names[:min(len(names), maxWarnings)] {
		warning := fmt.Sprintf("node type %s has no price, so its nodes count as free against max_hourly_cost; set its hourly_price", name)
		if failure := unpriced[name]; failure != "" {
			warning += ", or fix the lookup, which is retried every " + priceRetryText + ": " + failure
		}
		warnings = append(warnings, warning)
	}
	if len(names) > maxWarnings {
		warnings = append(warnings, fmt.Sprintf("%d more node types have no price", len(names)-maxWarnings))
	}
	if len(d.out.Ledger.PriceRises) == 0 {
		return warnings
	}
	if cost := d.usageOf(d.staying(d.workers)).HourlyCost; cost > *limit+fleet.CostTolerance {
		warnings = append(warnings, fmt.Sprintf("the workers cost %s an hour, above the max_hourly_cost of %s, because the cloud's price was found or rose "+
			"after they were launched. They are kept, and launches wait. Lowering max_hourly_cost by any amount drains them down to it",
			fleet.Money(cost), fleet.Money(*limit)))
	}
	return warnings
}
