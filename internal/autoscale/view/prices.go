package view

import (
	"cmp"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	// PriceRefresh is how often the cloud's prices are looked up.
	PriceRefresh = time.Hour
	// PriceRetry is how soon a lookup that failed is repeated.
	PriceRetry = 10 * time.Minute
)

// PriceLookups are the cloud's answers since this autoscaler started.
type PriceLookups struct {
	// Quotes are keyed like the queries. A lookup that fails leaves the earlier prices in place.
	Quotes map[string]fleet.Quote
	// Failure is the error of the last lookup, if it failed.
	Failure string
}

// priceBook has the prices that the autoscaler has looked up, before and since its start.
type priceBook struct{ recorded, lookedUp map[string]fleet.Quote }

// Pricing is what one instance type costs. Its sources are, in order, the user, the latest lookup, the ledger and the spec.
type Pricing struct {
	declared *float64
	query    fleet.PriceQuery
	// found holds only the autoscaler's prices, and current those of the spec too.
	found, current fleet.Quote
}

// pricing takes a node type that has one instance type.
func (b priceBook) pricing(spec fleet.NodeTypeSpec) Pricing {
	p := Pricing{declared: spec.HourlyPrice, query: spec.PriceQuery()}
	p.found = b.recorded[p.query.Key].Updated(b.lookedUp[p.query.Key])
	p.current = fleet.Quote{Prices: spec.InstanceTypeInfo.Prices}.Updated(p.found)
	return p
}

// Price returns what one VM costs an hour in a placement now, or nil if that is unknown.
func (p Pricing) Price(placement fleet.Placement) *float64 {
	if p.declared != nil {
		return p.declared
	}
	return p.current.Price(placement.Zone.Name, placement.Market)
}

func (p Pricing) isLookedUp() bool { return p.declared == nil && p.query.InstanceType != "" }

// lookedUpPricings returns those of the head and of every instance type whose price comes from the cloud.
func (c *Cluster) lookedUpPricings() []*Pricing {
	pricings := []*Pricing{&c.Head.pricing}
	for _, g := range c.Groups {
		for _, t := range g.typesByHash {
			pricings = append(pricings, &t.Pricing)
		}
	}
	return slices.DeleteFunc(pricings, func(p *Pricing) bool { return !p.isLookedUp() })
}

// PriceQueries returns what to ask the cloud's price list, sorted by key.
func (c *Cluster) PriceQueries() (queries []fleet.PriceQuery) {
	pricings := c.lookedUpPricings()
	slices.SortFunc(pricings, func(a, b *Pricing) int {
		return cmp.Or(cmp.Compare(a.query.Key, b.query.Key), cmp.Compare(a.query.CPUs, b.query.CPUs), cmp.Compare(a.query.MemoryGiB, b.query.MemoryGiB))
	})
	for i, p := range pricings {
		if i == 0 || p.query.Key != pricings[i-1].query.Key {
			queries = append(queries, p.query)
		}
	}
	return queries
}

// PricesAt returns when the oldest of the cloud's prices in use was looked up. That is zero if one of them comes from an apply.
// It reports false if no price from the cloud is in use.
func (c *Cluster) PricesAt() (oldest time.Time, inUse bool) {
	for _, p := range c.lookedUpPricings() {
		if len(p.current.Prices) > 0 && (!inUse || p.current.At.Before(oldest)) {
			oldest, inUse = p.current.At, true
		}
	}
	return oldest, inUse
}
