package autoscale

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
)

// priceFinder looks up, in the background, the prices that Terraform could not.
type priceFinder struct {
	// lookups is nil on a cloud that has no prices.
	lookups *poller[map[string]view.PriceLookup]
	// missing are sorted instance types.
	missing atomic.Pointer[[]string]
}

func newPriceFinder(calls *background, c cloud.Cloud) *priceFinder {
	f := &priceFinder{}
	f.missing.Store(new([]string))
	if list, hasPrices := c.(cloud.PriceList); hasPrices {
		f.lookups = newPoller(calls, func(ctx context.Context) (map[string]view.PriceLookup, error) {
			lookups := map[string]view.PriceLookup{}
			for _, instanceType := range *f.missing.Load() {
				prices, err := list.Prices(ctx, instanceType)
				lookup := view.PriceLookup{Prices: prices}
				if err != nil {
					lookup.Failure = err.Error()
				}
				lookups[instanceType] = lookup
			}
			return lookups, nil
		})
	}
	return f
}

// find takes the instance types that lack a price. One that is new among them is looked up at once.
func (f *priceFinder) find(missing []string) {
	earlier := *f.missing.Swap(&missing)
	isNew := func(instanceType string) bool {
		_, found := slices.BinarySearch(earlier, instanceType)
		return !found
	}
	if f.lookups != nil && slices.ContainsFunc(missing, isNew) {
		f.lookups.refreshSoon()
	}
}

// latest returns the last answers by instance type, and makes no call unless a price is missing.
func (f *priceFinder) latest() map[string]view.PriceLookup {
	if f.lookups == nil || len(*f.missing.Load()) == 0 {
		return nil
	}
	lookups, _, _ := f.lookups.latest(view.PriceRetry)
	return lookups
}
