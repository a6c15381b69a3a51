package view

import (
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// Worker is a listed VM together with what Ray knows of it.
type Worker struct {
	cloud.VM
	// Node is nil until the VM joins Ray.
	Node *raystate.Node
	// Rejoining says that the VM ran when the head restarted Ray, and has not joined since.
	Rejoining bool
}

// Is reports whether the worker has joined Ray and has this status.
func (w *Worker) Is(status raystate.NodeStatus) bool { return w.Node != nil && w.Node.Status == status }

// InRay reports whether Ray can have work on the VM.
func (w *Worker) InRay() bool { return w.Node != nil && w.Node.Status != raystate.Dead }

// Utilization is the share in use of the most used resource. The worker must have joined Ray.
func (w *Worker) Utilization() float64 {
	most := 0.0
	for name, total := range w.Node.Total {
		most = max(most, 1-w.Node.Available[name].Float()/total.Float())
	}
	return most
}

// InUse returns the resources that the worker's work holds and that another node could offer. The worker must have joined Ray.
func (w *Worker) InUse() scheduling.Resources {
	used := scheduling.Resources{}
	for name, total := range w.Node.Total {
		ownName := name == scheduling.ObjectStoreMemory || strings.HasPrefix(name, scheduling.NodePrefix) || scheduling.IsImplicit(name)
		if amount := total - w.Node.Available[name]; amount > 0 && !ownName {
			used[name] = amount
		}
	}
	return used
}

// Workers returns the listed VMs, sorted by ID. It leaves out every head, and any VM that belongs to a later head.
func Workers(vms []cloud.VM, ray raystate.Cluster, headVM string, epoch int) []*Worker {
	nodes := make(map[string]*raystate.Node, len(ray.Nodes))
	for i := range ray.Nodes {
		// Ray keeps listing a dead node beside a later one on the same VM.
		if node := &ray.Nodes[i]; nodes[node.VM] == nil || node.Status != raystate.Dead {
			nodes[node.VM] = node
		}
	}
	var workers []*Worker
	for _, vm := range vms {
		if vm.ID != headVM && !vm.IsHead() && vm.Epoch <= epoch {
			workers = append(workers, &Worker{VM: vm, Node: nodes[vm.ID]})
		}
	}
	slices.SortFunc(workers, func(a, b *Worker) int { return strings.Compare(a.ID, b.ID) })
	return workers
}

// markRejoining takes the sorted VMs that the last tick waited for.
func (c *Cluster) markRejoining(awaited []string) {
	for _, w := range c.Workers {
		_, found := slices.BinarySearch(awaited, w.ID)
		w.Rejoining = w.Node == nil && w.Epoch == c.Epoch && (found || c.RayRestarted)
	}
}

// Rejoining returns the sorted VMs that the next tick should still wait for.
func (c *Cluster) Rejoining() (vms []string) {
	for _, w := range c.Workers {
		if w.Rejoining {
			vms = append(vms, w.ID)
		}
	}
	return vms
}

// CountByGroup counts workers by the name of their group.
func CountByGroup(workers []*Worker) map[string]int {
	counts := map[string]int{}
	for _, w := range workers {
		counts[w.Group]++
	}
	return counts
}

// Removals are the workers that are being drained or terminated, by VM. Such a worker is departing, and any other is staying.
type Removals map[string]fleet.Removal

// Has reports whether the worker is departing.
func (r Removals) Has(w *Worker) bool {
	_, found := r[w.ID]
	return found
}

// Staying returns, in a new slice, the workers that are not being removed.
func (r Removals) Staying(workers []*Worker) []*Worker {
	return slices.DeleteFunc(slices.Clone(workers), r.Has)
}

// Unlisted counts, by group, the VMs that have been launched and that the cloud does not list yet.
type Unlisted map[string]int
