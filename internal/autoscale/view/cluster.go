// Package view describes the cluster as one tick sees it. It is pure.
//
// Build joins the specs, the cloud's VMs and Ray's nodes into a Cluster, which the later phases read and never change.
// What those phases do change, such as Removals and Targets, is passed to them separately, and they return a new value.
package view

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// Input is what a Cluster is built from.
type Input struct {
	Now    time.Time
	HeadVM string
	// Specs has a Cluster.
	Specs fleet.Specs
	VMs   []cloud.VM
	Ray   raystate.Cluster
	// Ledger is the one that the last tick wrote.
	Ledger fleet.Ledger
	// CleanUp is the clean-up that is in force after this tick's step of the jobs, if any is.
	CleanUp *fleet.CleanUp
	Work    raystate.Work
	Lookups PriceLookups
	// Templates are those of the last tick's Cluster.
	Templates          Templates
	ServeMovesReplicas bool
	ServeIsChanging    bool
}

// Cluster is read-only once Build has returned it.
type Cluster struct {
	Now time.Time
	// Epoch is the number of the present head.
	Epoch int
	// Spec is the cluster's own, and Specs has those of its members.
	Spec  fleet.ClusterSpec
	Specs fleet.Specs
	Ray   raystate.Cluster
	Work  raystate.Work
	Head  Head
	// RayRestarted is true in the first tick of a new Ray session.
	RayRestarted bool
	// OtherHeads are the listed heads of this epoch and of earlier ones, other than the active head. They are sorted by ID.
	OtherHeads []cloud.VM
	// Workers are sorted by ID, and Groups by name. A worker's group is missing if its spec is.
	Workers []*Worker
	Groups  []*Group
	// CleanUp is the clean-up of a finished job that keeps every group at zero, if there is one.
	CleanUp *fleet.CleanUp
	// SuspendedSince is zero unless the whole cluster is suspended.
	SuspendedSince time.Time
	Measurements   Measurements
	Costs          Costs
	Templates      Templates
	// ServeMovesReplicas says that Serve starts a new replica for each one on a draining node, and then stops the old one.
	ServeMovesReplicas bool
	// ServeIsChanging says that some replica waits for a node, starts or stops.
	ServeIsChanging bool

	groupsByName map[string]*Group
	groupRecords map[string]fleet.GroupRecord
}

// Head is the VM that the autoscaler runs on.
type Head struct {
	VM string
	// Node is nil if Ray does not list the head.
	Node *raystate.Node
	// Listed says that the cloud lists the head. Until then, its Market is taken to be on-demand.
	Listed bool
	Market fleet.Market
	// Price is nil if it is unknown.
	Price *float64

	pricing Pricing
}

// Build returns the cluster. A group's size depends on the measurements, and its cost on its size and its prices, so they come in that order.
func Build(in Input) *Cluster {
	c := &Cluster{
		Now: in.Now, Epoch: in.Ledger.Lease.Epoch, Spec: *in.Specs.Cluster, Specs: in.Specs, Ray: in.Ray, CleanUp: in.CleanUp,
		Head: Head{VM: in.HeadVM, Node: HeadNode(in.Ray, in.HeadVM), Market: fleet.OnDemand}, Templates: Templates{},
		groupsByName: make(map[string]*Group, len(in.Specs.Groups)), groupRecords: in.Ledger.Groups, Work: in.Work,
		ServeMovesReplicas: in.ServeMovesReplicas, ServeIsChanging: in.ServeIsChanging,
	}
	headZone := ""
	if i := slices.IndexFunc(in.VMs, func(vm cloud.VM) bool { return vm.ID == in.HeadVM }); i >= 0 {
		c.Head.Listed, c.Head.Market, headZone = true, in.VMs[i].Market, in.VMs[i].Zone
	}
	c.SuspendedSince = onSince(c.Spec.Suspension.On, in.Ledger.SuspendedSince, in.Now)
	c.Workers = Workers(in.VMs, in.Ray, in.HeadVM, c.Epoch)
	c.RayRestarted = in.Ledger.Session != "" && in.Ledger.Session != in.Ray.Session
	c.markRejoining(in.Ledger.Rejoining)
	for _, vm := range in.VMs {
		if vm.IsHead() && vm.ID != in.HeadVM && vm.Epoch <= c.Epoch {
			c.OtherHeads = append(c.OtherHeads, vm)
		}
	}
	slices.SortFunc(c.OtherHeads, func(a, b cloud.VM) int { return cmp.Compare(a.ID, b.ID) })
	c.Measurements = measure(in.Now, c.Workers, in.Ledger)

	prices := priceBook{recorded: in.Ledger.Quotes, lookedUp: in.Lookups.Quotes}
	c.Head.pricing = prices.pricing(fleet.NodeTypeSpec{Machine: c.Spec.HeadMachine(), InstanceTypeInfo: c.Spec.HeadInstanceTypeInfo})
	c.Head.Price = c.Head.pricing.current.Price(headZone, c.Head.Market)
	for _, name := range slices.Sorted(maps.Keys(in.Specs.Groups)) {
		g := newGroup(c, in.Specs.Groups[name], in.Ledger.Groups[name], in.Templates, prices)
		c.Groups, c.groupsByName[name] = append(c.Groups, g), g
	}
	for _, w := range c.Workers {
		if g := c.Group(w.Group); g != nil {
			g.Workers = append(g.Workers, w)
		}
	}
	c.Costs = costsOf(c, in.Ledger)
	return c
}

// WithHeadsAsWorkers returns a cluster that has only the other heads, so that their launches can be settled as those of workers are.
func (c *Cluster) WithHeadsAsWorkers() *Cluster {
	heads := &Cluster{Now: c.Now, Epoch: c.Epoch}
	for _, vm := range c.OtherHeads {
		heads.Workers = append(heads.Workers, &Worker{VM: vm})
	}
	return heads
}

// PriceOfHead returns the hourly price of one of the other heads, or nil if that is unknown.
func (c *Cluster) PriceOfHead(vm cloud.VM) *float64 {
	return c.Head.pricing.current.Price(vm.Zone, vm.Market)
}

// Group returns nil if the group has no readable spec.
func (c *Cluster) Group(name string) *Group { return c.groupsByName[name] }

// Worker returns nil if the VM is not a listed worker.
func (c *Cluster) Worker(id string) *Worker {
	if i, found := slices.BinarySearchFunc(c.Workers, id, func(w *Worker, id string) int { return cmp.Compare(w.ID, id) }); found {
		return c.Workers[i]
	}
	return nil
}

// GroupWasDeleted tells a deleted group from one whose spec is only missing, which stays in the ledger for as long as it has VMs.
func (c *Cluster) GroupWasDeleted(name string) bool {
	_, recorded := c.groupRecords[name]
	return c.Group(name) == nil && !recorded && len(c.Specs.Unreadable) == 0
}

// HeadNode returns nil if Ray does not list the head.
func HeadNode(ray raystate.Cluster, headVM string) *raystate.Node {
	for i := range ray.Nodes {
		if node := &ray.Nodes[i]; node.VM == headVM && node.Status != raystate.Dead {
			return node
		}
	}
	return nil
}

// HoldersOf returns what keeps a worker in use. If the last read of the holders has nothing for it, the node's resources in use decide.
func (c *Cluster) HoldersOf(w *Worker) fleet.Holders {
	if !w.InRay() || w.Stopped || w.Is(raystate.Idle) {
		return nil
	}
	if holders := c.Work.Nodes[w.ID].Holders; len(holders) > 0 {
		return holders
	}
	if w.Utilization() > 0 {
		return fleet.Holders{{Kind: fleet.HeldByWork}}
	}
	return nil
}

// onSince returns the time at which a setting was switched on, or zero while it is off.
func onSince(on bool, earlier, now time.Time) time.Time {
	if !on {
		return time.Time{}
	}
	return cmp.Or(earlier, now)
}
