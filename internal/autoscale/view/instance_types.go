package view

import (
	"fmt"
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

	declaredPrice *float64
}

// newInstanceType takes a node type that has one instance type. With an error, the result has no placements.
func newInstanceType(c *Cluster, group string, spec fleet.NodeTypeSpec, prices priceBook) (*InstanceType, error) {
	t := &InstanceType{Info: spec.InstanceTypeInfo, Agent: spec.Agent, declaredPrice: spec.HourlyPrice}
	template, err := spec.Template(c.Spec)
	if err != nil {
		return t, fmt.Errorf("is not valid with the cluster's settings: %w", err)
	}
	t.Template = template.InGroup(group)
	t.Hash = t.Template.Hash()
	if t.Placements, err = t.Template.Placements(c.Spec.Zones, t.Info); err != nil {
		return t, fmt.Errorf("does not fit the cluster: %w", err)
	}
	least, most := estimateMemory(c, t)
	t.Expected = fleet.Merge(most, c.Measurements.Least[t.Hash], t.Template.Shape.Resources)
	t.Assured = fleet.Merge(least, c.Measurements.Least[t.Hash], t.Template.Shape.Resources)
	if t.declaredPrice == nil {
		t.Info = prices.complete(t.Info, t.Template.InstanceType, t.markets()...)
	}
	return t, nil
}

// Price returns what one VM costs an hour in a placement now: the user's price, or else the cloud's latest. It is nil if there is neither.
func (t *InstanceType) Price(placement fleet.Placement) *float64 {
	return fleet.NodeTypeSpec{HourlyPrice: t.declaredPrice, InstanceTypeInfo: t.Info}.Price(placement.Market)
}

// LabelsAt returns the labels that a new node would have in a placement.
func (t *InstanceType) LabelsAt(placement fleet.Placement) scheduling.Labels {
	return fleet.Merge(placement.Labels(), t.Template.Shape.Labels)
}

// PlacementsOf returns the placements in a worker's zone and market. There is one for each of the zone's subnets.
func (t *InstanceType) PlacementsOf(w *Worker) []fleet.Placement {
	return slices.DeleteFunc(slices.Clone(t.Placements), func(p fleet.Placement) bool { return p.Zone.Name != w.Zone || p.Market != w.Market })
}

func (t *InstanceType) markets() (markets []fleet.Market) {
	for _, placement := range t.Placements {
		markets = append(markets, placement.Market)
	}
	return markets
}
