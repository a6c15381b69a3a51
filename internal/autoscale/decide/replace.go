package decide

import (
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/disrupt"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/provision"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
)

type replaceResult struct {
	// pending has the launches, the removals and the targets after this phase.
	pending    disrupt.Pending
	rolls      view.Rolls
	rebalanced []string
	// consolidated says that a consolidation has ended.
	consolidated bool
}

// replace advances the open disruptions, starts those that cannot wait, and sets the sizes that groups must return to.
//
// The drain command is first, because a user is waiting for it. A rebalance is next, because the cloud will not wait.
// A roll is last, so that it replaces no node that is being removed anyway. It needs the targets, to count the replacements that are still missing.
func replace(c *view.Cluster, s Snapshot, settled settleResult, removals view.Removals) replaceResult {
	failing := map[string]bool{}
	for _, g := range c.Groups {
		if settled.backoffs.Of(c.Now, g) != nil {
			failing[g.Name] = true
		}
	}
	p, consolidated := disrupt.Advance(c, disrupt.Pending{
		Disruptions: s.Ledger.Disruptions, Holder: s.Ledger.Lease.Holder, Revision: s.Ledger.Revision,
		Pack: provision.PackInput{Launches: settled.launches, Backoffs: settled.backoffs, Removals: removals},
	})
	targets := provision.UpdateTargets(c, p.Pack.Removals, settled.launches.Unlisted, settled.replacing)
	p = disrupt.DrainRequested(c, p, failing)
	p, rebalanced := disrupt.Rebalance(c, p, s.AtRisk, s.Ledger.Rebalanced)
	rolled := disrupt.Roll(c, p, disrupt.RollInput{Targets: targets, Failing: failing})
	rolled.Pending.Pack.Targets = rolled.Targets
	return replaceResult{pending: rolled.Pending, rolls: rolled.Rolls, rebalanced: rebalanced, consolidated: consolidated}
}
