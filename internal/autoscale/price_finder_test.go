package autoscale

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// pricedCloud fails its first and third lookups, and otherwise charges the number of the lookup.
type pricedCloud struct {
	*cloudtest.Fake
	lookups atomic.Int64
}

func (c *pricedCloud) Prices(_ context.Context, queries []fleet.PriceQuery) (map[string]fleet.Quote, error) {
	lookup := c.lookups.Add(1)
	if lookup == 1 || lookup == 3 {
		return nil, errOutage
	}
	return map[string]fleet.Quote{queries[0].Key: {Prices: map[fleet.Market]float64{fleet.OnDemand: float64(lookup)}}}, nil
}

func TestPricesAreRefreshedAndAFailedLookupIsRepeatedSooner(t *testing.T) {
	withRig(t, func(r *rig) {
		priced := &pricedCloud{Fake: &r.cloud}
		r.setMinimum("a", 2)
		r.startOn(priced)
		expect := func(wait time.Duration, lookups int64, hourlyCost float64, warning string) {
			r.Helper()
			r.after(wait, 2, 2)
			report := r.report()
			if rate := report.Load.Groups[0].Rate; rate.HourlyCost != hourlyCost || priced.lookups.Load() != lookups ||
				len(report.Warnings) != min(len(warning), 1) || !strings.Contains(strings.Join(report.Warnings, ""), warning) {
				r.Fatalf("after %d lookups, the group's rate is %+v, and the warnings are %q", priced.lookups.Load(), rate, report.Warnings)
			}
		}
		expect(view.PriceRetry-time.Minute, 1, 0, "")
		expect(2*time.Minute, 2, 4, "")
		expect(view.PriceRefresh, 3, 4, "about an hour ago")
		expect(view.PriceRetry, 4, 8, "")
	})
}
