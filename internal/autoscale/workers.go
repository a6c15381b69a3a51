package autoscale

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// worker is a listed VM together with what Ray knows of it.
type worker struct {
	cloud.VM
	// node is nil until the VM joins.
	node *raystate.Node
}

func (w *worker) is(status raystate.NodeStatus) bool { return w.node != nil && w.node.Status == status }

// inRay reports whether Ray can have work on the VM.
func (w *worker) inRay() bool { return w.node != nil && w.node.Status != raystate.Dead }

// workersOf returns the listed VMs other than the head, sorted by ID.
func workersOf(snapshot Snapshot) []*worker {
	nodes := make(map[string]*raystate.Node, len(snapshot.Ray.Nodes))
	for i := range snapshot.Ray.Nodes {
		// Ray keeps listing a dead node beside a later one on the same VM.
		if node := &snapshot.Ray.Nodes[i]; nodes[node.VM] == nil || node.Status != raystate.Dead {
			nodes[node.VM] = node
		}
	}
	var workers []*worker
	for _, vm := range snapshot.Listing.VMs {
		if vm.ID != snapshot.HeadVM && vm.Epoch <= snapshot.Ledger.Lease.Epoch {
			workers = append(workers, &worker{VM: vm, node: nodes[vm.ID]})
		}
	}
	slices.SortFunc(workers, func(a, b *worker) int { return strings.Compare(a.ID, b.ID) })
	return workers
}

func (d *decider) departing(w *worker) bool {
	_, found := d.out.Ledger.Removals[w.ID]
	return found
}

// staying returns, in a new slice, the workers that are not being removed.
func (d *decider) staying(workers []*worker) []*worker {
	return slices.DeleteFunc(slices.Clone(workers), d.departing)
}

// cheapestToLose sorts workers in the order in which they are given up: booting, idle, then the least busy.
func cheapestToLose(workers []*worker) []*worker {
	cost := func(w *worker) float64 {
		switch {
		case w.node == nil:
			return -2
		case w.is(raystate.Idle):
			return -1
		default:
			return utilization(*w.node)
		}
	}
	slices.SortStableFunc(workers, func(a, b *worker) int {
		return cmp.Or(cmp.Compare(cost(a), cost(b)), b.LaunchedAt.Compare(a.LaunchedAt))
	})
	return workers
}

// utilization is the share in use of the node's most used resource.
func utilization(node raystate.Node) float64 {
	most := 0.0
	for name, total := range node.Total {
		most = max(most, 1-node.Available[name].Float()/total.Float())
	}
	return most
}
