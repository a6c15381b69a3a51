package autoscale

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/clock"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// priceFinder refreshes the cloud's prices in the background.
type priceFinder struct {
	// lookups is nil on a cloud that has no prices.
	lookups *poller[view.PriceLookups]
	// queries are sorted by key.
	queries atomic.Pointer[[]fleet.PriceQuery]
	last    atomic.Pointer[view.PriceLookups]
}

func newPriceFinder(calls *background, c cloud.Cloud) *priceFinder {
	f := &priceFinder{}
	f.queries.Store(new([]fleet.PriceQuery))
	f.last.Store(&view.PriceLookups{})
	if list, hasPrices := c.(cloud.PriceList); hasPrices {
		f.lookups = newPoller(calls, func(ctx context.Context) (view.PriceLookups, error) { return f.lookUp(ctx, list, calls), nil })
	}
	return f
}

// lookUp keeps the earlier price wherever the cloud gives none.
func (f *priceFinder) lookUp(ctx context.Context, list cloud.PriceList, clock clock.Clock) view.PriceLookups {
	queries, earlier := *f.queries.Load(), f.last.Load().Quotes
	quotes, err := list.Prices(ctx, queries)
	lookups := view.PriceLookups{Quotes: make(map[string]fleet.Quote, len(queries))}
	if err != nil {
		lookups.Failure = err.Error()
	}
	for _, query := range queries {
		quote := quotes[query.Key]
		if err == nil && len(quote.Prices) > 0 {
			quote.At = clock.Now()
		}
		lookups.Quotes[query.Key] = earlier[query.Key].Updated(quote)
	}
	f.last.Store(&lookups)
	return lookups
}

// find takes the queries to make from now on. If one of them is new, the next lookup starts at once.
func (f *priceFinder) find(queries []fleet.PriceQuery) {
	earlier := *f.queries.Swap(&queries)
	isNew := func(query fleet.PriceQuery) bool {
		_, found := slices.BinarySearchFunc(earlier, query.Key, func(q fleet.PriceQuery, key string) int { return strings.Compare(q.Key, key) })
		return !found
	}
	if f.lookups != nil && !slices.Equal(earlier, queries) && slices.ContainsFunc(queries, isNew) {
		f.lookups.refreshSoon()
	}
}

// latest returns the last answers. It makes no call while there is no query.
func (f *priceFinder) latest() view.PriceLookups {
	if f.lookups == nil || len(*f.queries.Load()) == 0 {
		return view.PriceLookups{}
	}
	interval := view.PriceRefresh
	if f.last.Load().Failure != "" {
		interval = view.PriceRetry
	}
	lookups, _, _ := f.lookups.latest(interval)
	return lookups
}
