package decide

import (
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/balancers"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/services"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/standby"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
)

// stepBalancers advances the load balancers' targets. It returns the other two steps without the actions that would stop a proxy too early.
func stepBalancers(c *view.Cluster, s Snapshot, removals view.Removals, served services.Output, heads standby.Output) (balancers.Output, services.Output, standby.Output) {
	balanced := balancers.Step(c, balancers.Input{
		Balancing: s.Ledger.Balancing, Services: served.Records, VMs: s.Listing.VMs, Removals: removals,
		Serve: s.Serve, Address: c.Spec.Serve.ListenAddress(s.HeadIP), Health: s.TargetHealth,
		Deregistered: s.Answers.Deregistered, Refused: s.Answers.RefusedDeregistrations,
		HandingOver: heads.Heads.Standby != nil && heads.Heads.Standby.TakesOver,
	})
	if balanced.HoldsApplications {
		served.Actions = slices.DeleteFunc(slices.Clone(served.Actions), func(action services.Action) bool {
			return action.Verb == services.Remove || action.Verb == services.Shutdown
		})
	}
	if balanced.Held[s.HeadVM] {
		heads.HandOverTo = ""
	}
	return balanced, served, heads
}
