package provision

import (
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// doubleCountWindow is just over the second for which Ray may go on reporting a task as pending after it has placed it.
// Demand that fits what a node had free within the window may be the very tasks that took it, so it must not launch a node.
const doubleCountWindow = 1100 * time.Millisecond

// freeHistory is what a node has had free within the window.
type freeHistory struct {
	latest scheduling.Resources
	taken  []takenResources
}

// takenResources are those that a node had free until work took some of them.
type takenResources struct {
	free scheduling.Resources
	at   time.Time
}

func nextFreeHistory(now time.Time, node *raystate.Node, histories map[string]freeHistory) freeHistory {
	before, seen := histories[node.ID]
	if !seen {
		before.latest = node.Total
	}
	before.latest = before.latest.WithImplicit(node.Total.ImplicitNames())
	next := freeHistory{latest: node.Available}
	for _, taken := range before.taken {
		if now.Sub(taken.at) < doubleCountWindow {
			next.taken = append(next.taken, taken)
		}
	}
	if !node.Available.Covers(before.latest) {
		next.taken = append(next.taken, takenResources{free: before.latest, at: now})
	}
	return next
}

// mostFree returns the most of each resource that the node has had free within the window.
func (h freeHistory) mostFree(node *raystate.Node) scheduling.Resources {
	if len(h.taken) == 0 {
		return node.Available
	}
	free := fleet.Merge(node.Available)
	for _, taken := range h.taken {
		for name, amount := range taken.free {
			free[name] = min(max(free[name], amount), node.Total[name])
		}
	}
	return free
}
