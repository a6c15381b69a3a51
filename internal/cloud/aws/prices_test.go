package aws_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func queriesFor(instanceTypes ...string) (queries []fleet.PriceQuery) {
	for _, name := range instanceTypes {
		queries = append(queries, fleet.PriceQuery{Key: name, InstanceType: name})
	}
	return queries
}

func TestPricesOfFewAndOfManyInstanceTypes(t *testing.T) {
	t.Parallel()
	for count, mostCalls := range map[int]int{2: 4, 800: 25} {
		a := newAccount(t)
		prices := map[string]float64{}
		for n := range count {
			prices[fmt.Sprintf("x%d.large", n)] = 2
		}
		a.SetPrices(prices)
		before := a.Calls()
		quotes, err := a.vms.(cloud.PriceList).Prices(t.Context(), queriesFor(append(slices.Collect(maps.Keys(prices)), "unsold.large")...))
		if calls := a.Calls() - before; err != nil || len(quotes) != count || calls > mostCalls {
			t.Fatalf("got %d of %d quotes in %d calls: %v", len(quotes), count, calls, err)
		}
		zones := a.Account().Zones
		want := fleet.Quote{Prices: map[fleet.Market]float64{fleet.OnDemand: 2, fleet.Spot: 0.8}, SpotByZone: map[string]float64{zones[0]: 0.6, zones[1]: 1}}
		for name, quote := range quotes {
			if diff := cmp.Diff(want, quote); diff != "" {
				t.Fatal(name, diff)
			}
		}
	}
}
