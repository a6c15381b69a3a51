package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// Inherit returns an earlier autoscaler's ledger under a new lease. That autoscaler may still carry out what it had recorded,
// for as long as inFlightFor. Its clock may have differed, so the waits that it began start again.
func Inherit(ledger fleet.Ledger, lease fleet.Lease, now time.Time, inFlightFor time.Duration) fleet.Ledger {
	ledger.Launches = slices.Clone(ledger.Launches)
	for i := range ledger.Launches {
		launch := &ledger.Launches[i]
		if launch.AnsweredAt.IsZero() {
			launch.InFlightUntil = now.Add(inFlightFor)
		} else {
			launch.AnsweredAt = now
		}
		// A launch is repeated exactly as it was recorded, so it keeps the address of its head. Its workers find a later term's head themselves.
		if ledger.Lease.Epoch != lease.Epoch || ledger.Lease.Term != lease.Term {
			launch.Lease = cmp.Or(launch.Lease, new(ledger.Lease))
		}
		launch.Abandoned = launch.Abandoned || ledger.Lease.Epoch != lease.Epoch
	}
	if ledger.Lease.Epoch != lease.Epoch {
		ledger.OtherHeads.Standby = nil
	}
	if ledger.Lease.Epoch != lease.Epoch || ledger.Lease.Term != lease.Term {
		ledger.OtherHeads.Backoff = nil
	}
	ledger.Disruptions = slices.Clone(ledger.Disruptions)
	for i := range ledger.Disruptions {
		ledger.Disruptions[i].Since = now
	}
	inherit := func(record fleet.JobRecord) fleet.JobRecord {
		if record.Attempt != nil && !record.Attempt.Seen {
			record.Attempt = new(*record.Attempt)
			record.Attempt.InFlightUntil = now.Add(inFlightFor)
		}
		return record
	}
	ledger.Jobs, ledger.RunSeries = fleet.Merge(ledger.Jobs), fleet.Merge(ledger.RunSeries)
	for name, record := range ledger.Jobs {
		ledger.Jobs[name] = inherit(record)
	}
	for name, series := range ledger.RunSeries {
		series.Earlier = slices.Clone(series.Earlier)
		for i, record := range series.Earlier {
			series.Earlier[i] = inherit(record)
		}
		ledger.RunSeries[name] = series
	}
	ledger.Lease = lease
	return ledger
}
