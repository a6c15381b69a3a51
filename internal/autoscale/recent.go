package autoscale

import (
	"maps"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// doubleCountWindow is just over the second for which Ray may go on reporting as pending a task that it has placed.
const doubleCountWindow = 1100 * time.Millisecond

// offers is what a node has had free of late.
type offers struct {
	latest scheduling.Resources
	taken  []takenOffer
}

type takenOffer struct {
	free scheduling.Resources
	at   time.Time
}

// recentlyFree returns the most that the node has had free within the window. Demand that
// fits there may be the very tasks that took it, and must not buy a node before Ray has caught up.
func (d *decider) recentlyFree(node *raystate.Node) scheduling.Resources {
	before, seen := d.Memory.offers[node.ID]
	if !seen {
		before.latest = node.Total
	}
	before.latest = before.latest.WithImplicit(node.Total.ImplicitNames())
	now := offers{latest: node.Available}
	for _, offer := range before.taken {
		if d.Now.Sub(offer.at) < doubleCountWindow {
			now.taken = append(now.taken, offer)
		}
	}
	if !node.Available.Covers(before.latest) {
		now.taken = append(now.taken, takenOffer{free: before.latest, at: d.Now})
	}
	d.out.Memory.offers[node.ID] = now
	if len(now.taken) == 0 {
		return node.Available
	}
	free := scheduling.Resources{}
	maps.Copy(free, node.Available)
	for _, offer := range now.taken {
		for name, amount := range offer.free {
			free[name] = min(max(free[name], amount), node.Total[name])
		}
	}
	return free
}
