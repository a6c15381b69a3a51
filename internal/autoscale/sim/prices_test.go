package sim

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// listedPrefix starts the name of an instance type that takes its price from the cloud. Any other has an hourly_price.
const listedPrefix = "listed-"

// initialSpotShare is what spot costs, as a part of on-demand, until its price moves. All prices are exact in binary, and so are their sums.
const initialSpotShare = 0.5

// priceList is the cloud's prices. On-demand prices never move.
type priceList struct {
	onDemand map[string]float64
	// spotShares and leastShares are the spot price now and at its lowest, as parts of the on-demand price.
	spotShares, leastShares map[pool]float64
	movedAt                 time.Time
}

type pool struct{ instanceType, zone string }

func shareOf(shares map[pool]float64, p pool) float64 {
	if share, moved := shares[p]; moved {
		return share
	}
	return initialSpotShare
}

// list adds an instance type to the price list, and returns what an apply would look up before any price has moved.
func (w *world) list(resources scheduling.Resources) (name string, info fleet.InstanceTypeInfo) {
	name, price := fmt.Sprintf("%s%scpu-%sgpu", listedPrefix, resources[scheduling.CPU], resources[scheduling.GPU]), priceOf(resources)
	w.prices.onDemand = fleet.Merge(w.prices.onDemand, map[string]float64{name: price})
	return name, fleet.InstanceTypeInfo{
		Defaults: fleet.Shape{Resources: resources}, Prices: map[fleet.Market]float64{fleet.OnDemand: price, fleet.Spot: price * initialSpotShare},
	}
}

// setPrice gives a VM the price of its offering now, and the lowest that the autoscaler can have been told.
func (l *priceList) setPrice(v *vm) {
	v.price = priceOf(v.shape.Resources)
	v.leastPrice = v.price
	if p := (pool{v.InstanceType, v.Zone}); v.Market == fleet.Spot && strings.HasPrefix(v.InstanceType, listedPrefix) {
		v.price, v.leastPrice = v.price*shareOf(l.spotShares, p), v.price*shareOf(l.leastShares, p)
	}
}

// moveSpotPrices draws a new spot price for every listed type in every zone.
func (w *world) moveSpotPrices() {
	w.tracef("spot prices move")
	l := &w.prices
	l.spotShares, l.leastShares, l.movedAt = map[pool]float64{}, fleet.Merge(l.leastShares), time.Now()
	for _, name := range slices.Sorted(maps.Keys(l.onDemand)) {
		for _, zone := range w.clusterSpec().Zones {
			p, share := pool{name, zone.Name}, pick(w.clock, 0.25, 0.5, 0.5, 0.515625, 0.75, 1)
			l.spotShares[p], l.leastShares[p] = share, min(share, shareOf(l.leastShares, p))
		}
	}
	for _, v := range w.workers() {
		l.setPrice(v)
	}
}

// awaitPriceRefresh waits until the autoscaler has had the time to see the last move, even if its first lookup failed.
func (w *world) awaitPriceRefresh() {
	if !w.prices.movedAt.IsZero() {
		w.sleep(view.PriceRefresh + view.PriceRetry)
	}
}

func (c cloudClient) Prices(ctx context.Context, queries []fleet.PriceQuery) (map[string]fleet.Quote, error) {
	return read(ctx, c.p, &c.p.compute.service, func() (map[string]fleet.Quote, error) {
		quotes := map[string]fleet.Quote{}
		for _, query := range queries {
			price, listed := c.p.prices.onDemand[query.InstanceType]
			if !listed {
				continue
			}
			quote, zones := fleet.Quote{Prices: map[fleet.Market]float64{fleet.OnDemand: price}, SpotByZone: map[string]float64{}}, c.p.clusterSpec().Zones
			for _, zone := range zones {
				quote.SpotByZone[zone.Name] = price * shareOf(c.p.prices.spotShares, pool{query.InstanceType, zone.Name})
				quote.Prices[fleet.Spot] += quote.SpotByZone[zone.Name] / float64(len(zones))
			}
			quotes[query.Key] = quote
		}
		return quotes, nil
	})
}
