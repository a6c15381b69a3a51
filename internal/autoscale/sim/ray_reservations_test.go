package sim

import (
	"context"
	"math"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const sharesAddUp rule = "the shares add up to the spend"

// Reservations gives each job its task, and all other work to the user's driver.
func (c rayClient) Reservations(ctx context.Context) (raystate.Reservations, error) {
	return read(ctx, c.p, &c.rayService, func() (raystate.Reservations, error) {
		submissions := map[*work]string{}
		for _, j := range c.jobs {
			submissions[j.task] = j.SubmissionID
		}
		nodes := map[string][]raystate.Reservation{}
		for _, k := range c.work {
			consumer := fleet.Consumer{Kind: fleet.ConsumerDriver, Name: "01000000"}
			if id := submissions[k]; id != "" {
				consumer = fleet.Consumer{Kind: fleet.ConsumerSubmission, Name: id}
			}
			for _, n := range k.on {
				if n.vm != nil && !n.dead {
					cpus := k.demand.Resources[scheduling.CPU].Float() / max(n.total[scheduling.CPU].Float(), 1)
					nodes[n.vm.ID] = append(nodes[n.vm.ID], raystate.Reservation{Consumer: consumer, Fraction: cpus})
				}
			}
		}
		return raystate.Reservations{Nodes: nodes}, nil
	})
}

// requireSharesAddUp checks the history that all of a run's autoscalers have left.
func (w *world) requireSharesAddUp() {
	history, err := w.docs().History().Read(context.Background())
	shares, total := history.Shares().Total(), history.Total()
	if err != nil || math.Abs(shares.Spend-total.Spend)+math.Abs(shares.NodeHours-total.NodeHours) > 1e-6 {
		w.violate(sharesAddUp, "the shares are %+v, and the total is %+v (read error: %v)", shares, total, err)
	}
}
