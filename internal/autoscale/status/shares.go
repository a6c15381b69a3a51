package status

import (
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// maxEndedAttempts bounds the load when many runs have left detached actors. The cost of the others still counts for their jobs.
const maxEndedAttempts = 100

// hourlyShares divides one hour of every running VM among its consumers, and the jobs' shares among their attempts.
func hourlyShares(c *view.Cluster, present fleet.AttemptShares) (fleet.Shares, fleet.AttemptShares) {
	shares := fleet.Shares{}
	for _, w := range c.Workers {
		if !w.Stopped {
			addWorker(shares, w, fleet.NodeHour(c.Costs.Price(w)), c.Work.Reservations[w.ID])
		}
	}
	addHead(shares, fleet.NodeHour(c.Head.Price), c.Work.Reservations[c.Head.VM])
	for _, vm := range c.OtherHeads {
		if !vm.Stopped {
			shares.Add(fleet.Consumer{Kind: fleet.ConsumerHead}, fleet.NodeHour(c.PriceOfHead(vm)))
		}
	}
	attempts := fleet.Merge(present)
	for _, consumer := range shares.Largest() {
		job, isAttempt := fleet.JobOfSubmission(consumer.Name)
		if !isAttempt || consumer.Kind != fleet.ConsumerSubmission {
			continue
		}
		if attempt, isPresent := present[consumer.Name]; isPresent || len(attempts) < len(present)+maxEndedAttempts {
			attempts[consumer.Name] = fleet.AttemptShare{Job: job, Run: attempt.Run, Share: shares[consumer]}
		}
		shares.Add(fleet.Consumer{Kind: fleet.ConsumerJob, Name: job}, shares[consumer])
		delete(shares, consumer)
	}
	shares.Limit()
	return shares, attempts
}

// addWorker gives the whole of a busy worker to its work, however little that reserves, because the work is why the worker runs.
func addWorker(shares fleet.Shares, w *view.Worker, hour fleet.Share, reservations []raystate.Reservation) {
	switch {
	case !w.InRay():
		shares.Add(fleet.Consumer{Kind: fleet.ConsumerBooting}, hour)
	case w.Is(raystate.Idle):
		shares.Add(fleet.Consumer{Kind: fleet.ConsumerIdle}, hour)
	case len(reservations) == 0:
		shares.Add(fleet.Consumer{Kind: fleet.ConsumerUnattributed}, hour)
	default:
		reserved := sumOfFractions(reservations)
		for _, r := range reservations {
			part := 1 / float64(len(reservations))
			if reserved > 0 {
				part = r.Fraction / reserved
			}
			shares.Add(r.Consumer, hour.Times(part))
		}
	}
}

// addHead gives work only the part of the head that it reserves, because the head runs anyway.
func addHead(shares fleet.Shares, hour fleet.Share, reservations []raystate.Reservation) {
	reserved := sumOfFractions(reservations)
	for _, r := range reservations {
		shares.Add(r.Consumer, hour.Times(r.Fraction/max(reserved, 1)))
	}
	shares.Add(fleet.Consumer{Kind: fleet.ConsumerHead}, hour.Times(max(1-reserved, 0)))
}

func sumOfFractions(reservations []raystate.Reservation) (sum float64) {
	for _, r := range reservations {
		sum += r.Fraction
	}
	return sum
}
