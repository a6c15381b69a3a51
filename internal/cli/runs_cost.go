package cli

import "github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"

// pricedRun is a run with its estimated cost, as the runs command prints it.
type pricedRun struct {
	fleet.Run
	Attempts []pricedAttempt `json:"attempts"`
	Cost     *runCost        `json:"cost"`
}

type pricedAttempt struct {
	fleet.RunAttempt
	Cost *runCost `json:"cost"`
}

// runCost is a fleet.Share whose JSON includes zeros. It is nil where the history has no cost.
type runCost struct {
	NodeHours     float64 `json:"node_hours"`
	UnpricedHours float64 `json:"unpriced_hours"`
	Spend         float64 `json:"spend"`
}

func (c *runCost) cell() string {
	if c == nil {
		return "-"
	}
	return costCell(c.Spend, c.UnpricedHours > 0)
}

func withCosts(job string, runs fleet.Runs, shares fleet.AttemptShares) []pricedRun {
	priced := make([]pricedRun, len(runs))
	for i, run := range runs {
		priced[i] = pricedRun{Run: run, Attempts: make([]pricedAttempt, len(run.Attempts))}
		if total, known := shares.OfRun(job, run); known {
			priced[i].Cost = new(runCost(total))
		}
		for j, attempt := range run.Attempts {
			priced[i].Attempts[j].RunAttempt = attempt
			if share, known := shares[attempt.SubmissionID]; known {
				priced[i].Attempts[j].Cost = new(runCost(share.Share))
			}
		}
	}
	return priced
}
