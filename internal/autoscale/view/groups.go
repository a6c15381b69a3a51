package view

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// Group is a worker group whose spec could be read.
type Group struct {
	fleet.GroupSpec
	// Record is the ledger's, brought up to date with the spec. Its back-off and its target are those from before this tick.
	Record fleet.GroupRecord
	// Edited says that the group, its node type or the cluster has been edited since the last tick.
	Edited  bool
	Workers []*Worker
	// Suspended is nil unless the group is kept at zero.
	Suspended *Suspension
	// Unusable says what is wrong with the group's node type, if anything is. The group then keeps its VMs and launches nothing.
	Unusable error

	Type     fleet.NodeTypeSpec
	Template fleet.Template
	// Hash is that of the Template.
	Hash string
	// Placements are the zones and markets in which the group may launch, best first.
	Placements []fleet.Placement
	// Expected is what a new node will offer. Until one has joined, its memory is the most that it can have, and Assured has the least.
	Expected, Assured scheduling.Resources
}

func newGroup(c *Cluster, spec fleet.GroupSpec, record fleet.GroupRecord) *Group {
	g := &Group{GroupSpec: spec}
	g.Unusable = g.resolveNodeType(c)

	if record.UID != spec.UID {
		record = fleet.GroupRecord{UID: spec.UID}
	}
	configuration := fleet.DeriveID(strconv.Itoa(spec.Generation), g.Hash, strconv.Itoa(c.Spec.Generation))
	if g.Edited = record.Configuration != configuration; g.Edited {
		record.Configuration, record.ConfiguredAt = configuration, c.Now
	}
	record.InitialSizeUsed = record.InitialSizeUsed || !spec.Autoscaling
	record.AutoscalingSince = onSince(spec.Autoscaling, record.AutoscalingSince, c.Now)
	record.SuspendedSince = onSince(spec.Suspension.On, record.SuspendedSince, c.Now)
	g.Record = record
	g.Suspended = suspensionOf(c, g)

	least, most := estimateMemory(c, g)
	g.Expected = fleet.Merge(most, c.Measurements.Least[g.Hash], g.Template.Shape.Resources)
	g.Assured = fleet.Merge(least, c.Measurements.Least[g.Hash], g.Template.Shape.Resources)
	return g
}

// resolveNodeType fills in the node type and what follows from it. Its error completes a sentence that begins with the node type's name.
func (g *Group) resolveNodeType(c *Cluster) (err error) {
	var found bool
	if g.Type, found = c.Specs.NodeTypes[g.NodeType]; !found {
		return errors.New("does not exist")
	}
	if g.Template, err = g.Type.Template(c.Spec); err != nil {
		return fmt.Errorf("is not valid with the cluster's settings: %w", err)
	}
	g.Template = g.Template.InGroup(g.Name)
	g.Hash = g.Template.Hash()
	if g.Placements, err = g.Template.Placements(c.Spec.Zones, g.Type.InstanceTypeInfo); err != nil {
		return fmt.Errorf("does not fit the cluster: %w", err)
	}
	return nil
}

// CanLaunch is false while the group's node type is unusable, and once the group is being deleted.
func (g *Group) CanLaunch() bool { return g.Unusable == nil && !g.Deleting }

// Outdated reports whether the worker was launched from an earlier version of the group's node type.
func (g *Group) Outdated(w *Worker) bool { return w.LaunchHash != g.Hash }

// Size counts the group's VMs that are staying, whether or not they are listed.
func (g *Group) Size(removals Removals, unlisted Unlisted) int {
	return len(removals.Staying(g.Workers)) + unlisted[g.Name]
}

// Joined counts the group's staying workers that are in Ray. Only those count towards a minimum, because a booting VM may yet fail.
func (g *Group) Joined(removals Removals) (joined int) {
	for _, w := range g.Workers {
		if w.InRay() && !removals.Has(w) {
			joined++
		}
	}
	return joined
}

// LabelsAt returns the labels that a new node would have in a placement.
func (g *Group) LabelsAt(placement fleet.Placement) scheduling.Labels {
	return fleet.Merge(placement.Labels(), g.Template.Shape.Labels)
}

// PlacementsOf returns the placements in a worker's zone and market. There is one for each of the zone's subnets.
func (g *Group) PlacementsOf(w *Worker) []fleet.Placement {
	return slices.DeleteFunc(slices.Clone(g.Placements), func(p fleet.Placement) bool { return p.Zone.Name != w.Zone || p.Market != w.Market })
}

func (g *Group) markets() (markets []fleet.Market) {
	for _, placement := range g.Placements {
		markets = append(markets, placement.Market)
	}
	return markets
}
