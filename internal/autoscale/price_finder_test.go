package autoscale

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// pricedCloud fails its first lookup.
type pricedCloud struct {
	*cloudtest.Fake
	lookups atomic.Int64
}

func (c *pricedCloud) Prices(context.Context, string) (map[fleet.Market]float64, error) {
	if c.lookups.Add(1) == 1 {
		return nil, errOutage
	}
	return map[fleet.Market]float64{fleet.OnDemand: 0.5}, nil
}

func TestAFailedPriceLookupIsRepeatedUntilItSucceeds(t *testing.T) {
	withRig(t, func(r *rig) {
		priced := &pricedCloud{Fake: &r.cloud}
		r.setMinimum("a", 2)
		stop := r.startOn(priced)
		r.after(view.PriceRetry-time.Minute, 2, 2)
		if rate := r.report().Load.Groups[0].Rate; rate.Unpriced != 2 || priced.lookups.Load() != 1 {
			r.Fatalf("after %d lookups, the group's rate is %+v", priced.lookups.Load(), rate)
		}
		r.after(2*time.Minute, 2, 2)
		if err := stop(); err != nil {
			r.Fatal(err)
		}
		r.startOn(priced)
		r.after(view.PriceRetry+time.Minute, 2, 2)
		if rate := r.report().Load.Groups[0].Rate; rate.HourlyCost != 1 || priced.lookups.Load() != 2 {
			r.Fatalf("after %d lookups, the group's rate is %+v", priced.lookups.Load(), rate)
		}
	})
}
