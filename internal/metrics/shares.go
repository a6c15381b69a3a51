package metrics

import "github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"

// addShares sums the submissions and the drivers without their names, because each new name would be a new series in Prometheus.
func (s scrape) addShares(shares fleet.Shares) {
	summed := fleet.Shares{}
	for _, consumer := range shares.Largest() {
		share := shares[consumer]
		if consumer.Kind == fleet.ConsumerSubmission || consumer.Kind == fleet.ConsumerDriver {
			consumer.Name = ""
		}
		summed.Add(consumer, share)
	}
	var (
		cost     = s.gauge("share_hourly_cost", "The estimated cost per hour, divided among jobs, services and the rest.", "kind", "name")
		unpriced = s.gauge("share_unpriced_nodes", "The VMs whose price is not known, divided in the same way.", "kind", "name")
	)
	for consumer, share := range summed {
		cost(share.Spend, string(consumer.Kind), consumer.Name)
		unpriced(share.UnpricedHours, string(consumer.Kind), consumer.Name)
	}
}
