package view

import (
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// InstanceType is one instance type as one group launches it. Its name is Template.InstanceType.
type InstanceType struct {
	Info     fleet.InstanceTypeInfo
	Template fleet.Template
	// Hash is that of the Template, and the launch hash of its VMs.
	Hash  string
	Agent fleet.Digest
	// Placements are the zones and markets in which the group may launch this type, best first.
	Placements []fleet.Placement
	// Expected is what a new node will offer. Until one has joined, its memory is the most that it can have, and Assured has the least.
	Expected, Assured scheduling.Resources

	Pricing
}

func newInstanceType(c *Cluster, from typeTemplate, prices priceBook) *InstanceType {
	t := &InstanceType{
		Info: from.spec.InstanceTypeInfo, Template: from.template, Hash: from.hash, Agent: from.spec.Agent,
		Placements: from.placements, Pricing: prices.pricing(from.spec),
	}
	least, most := estimateMemory(c, t)
	t.Expected = fleet.Merge(most, c.Measurements.Least[t.Hash], t.Template.Shape.Resources)
	t.Assured = fleet.Merge(least, c.Measurements.Least[t.Hash], t.Template.Shape.Resources)
	return t
}

// Unpriced reports whether the type lacks a price in any of its placements.
func (t *InstanceType) Unpriced() bool {
	return slices.ContainsFunc(t.Placements, func(p fleet.Placement) bool { return t.Price(p) == nil })
}

// LabelsAt returns the labels that a new node would have in a placement.
func (t *InstanceType) LabelsAt(placement fleet.Placement) scheduling.Labels {
	return fleet.Merge(placement.Labels(), t.Template.Shape.Labels)
}

// PlacementsOf returns the placements in a worker's zone and market. There is one for each of the zone's subnets.
func (t *InstanceType) PlacementsOf(w *Worker) []fleet.Placement {
	return slices.DeleteFunc(slices.Clone(t.Placements), func(p fleet.Placement) bool { return p.Zone.Name != w.Zone || p.Market != w.Market })
}
