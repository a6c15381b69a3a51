package sim

import (
	"context"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func (c rayClient) Holders(ctx context.Context) (map[string]fleet.Holders, error) {
	return read(ctx, c.p, &c.rayService, func() (map[string]fleet.Holders, error) {
		holders := map[string]fleet.Holders{}
		for _, n := range c.nodes {
			if n.vm != nil && !n.dead && n.bundles > 0 {
				holders[n.vm.ID] = fleet.Holders{{Kind: fleet.HeldByActors, Class: "Work", Count: n.bundles}}
			}
		}
		return holders, nil
	})
}
