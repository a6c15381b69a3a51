package view

import (
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// PriceRetry is how often a missing price is looked up again.
const PriceRetry = 10 * time.Minute

// PriceLookup is the cloud's latest answer about the prices of one instance type.
type PriceLookup struct {
	Prices map[fleet.Market]float64
	// Failure says why a price is missing, if a call failed.
	Failure string
}

// priceBook supplies the prices that Terraform could not look up and that the autoscaler has found since. Its maps are keyed by instance type.
type priceBook struct {
	lookups map[string]PriceLookup
	stored  map[string]map[fleet.Market]float64
	// used are the prices that complete has supplied, and missing the instance types for which it could not.
	used    map[string]map[fleet.Market]float64
	missing map[string]bool
}

func newPriceBook(lookups map[string]PriceLookup, stored map[string]map[fleet.Market]float64) priceBook {
	return priceBook{lookups: lookups, stored: stored, used: map[string]map[fleet.Market]float64{}, missing: map[string]bool{}}
}

// complete returns the instance type with a price for each of the markets, as far as the book has one.
func (b priceBook) complete(info fleet.InstanceTypeInfo, instanceType string, markets ...fleet.Market) fleet.InstanceTypeInfo {
	lacksOne := func() bool {
		return slices.ContainsFunc(markets, func(market fleet.Market) bool { return info.Prices[market] == 0 })
	}
	if instanceType == "" || !lacksOne() {
		return info
	}
	if found := fleet.Merge(b.lookups[instanceType].Prices, b.stored[instanceType]); len(found) > 0 {
		b.used[instanceType] = found
		info.Prices = fleet.Merge(found, info.Prices)
	}
	if lacksOne() {
		b.missing[instanceType] = true
	}
	return info
}
