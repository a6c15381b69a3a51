package provision

import (
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/binpack"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// BlockedDemand is a shape of tasks or actors for which no node will be launched now.
type BlockedDemand struct {
	// Resources leave out Ray's implicit ones.
	Resources scheduling.Resources
	Count     int
	// Infeasible says that it would not fit even if all other work ended, and AtLimit that only the user's limits keep a node from launching.
	Infeasible, AtLimit bool
	Detail              string
}

func blockedDemand(p *problem, entries []binpack.Unmet) (blocked []BlockedDemand) {
	for _, entry := range entries {
		if entry.Kind == binpack.KindDemand {
			blocked = append(blocked, BlockedDemand{
				Resources: p.Demands[entry.Index].Resources.WithoutImplicit(), Count: entry.Count,
				Infeasible: entry.Infeasible, AtLimit: entry.Reason.IsLimit(), Detail: entry.Detail,
			})
		}
	}
	return blocked
}
