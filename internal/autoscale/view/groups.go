package view

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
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

	Type fleet.NodeTypeSpec
	// InstanceTypes are those that the group may launch, sorted by name. There is at least one, unless the group is Unusable.
	InstanceTypes []*InstanceType
	// SkippedForPrice names the types that match instance_requirements, and that the group does not launch because they have no price.
	SkippedForPrice []string

	typesByHash map[string]*InstanceType
}

func newGroup(c *Cluster, spec fleet.GroupSpec, record fleet.GroupRecord, earlier Templates, prices priceBook) *Group {
	g := &Group{GroupSpec: spec}
	g.Unusable = g.resolveNodeType(c, earlier, prices)

	if record.UID != spec.UID {
		record = fleet.GroupRecord{UID: spec.UID}
	}
	configuration := fleet.DeriveID(strconv.Itoa(spec.Generation), g.launchHashes(), strconv.Itoa(c.Spec.Generation))
	if g.Edited = record.Configuration != configuration; g.Edited {
		record.Configuration, record.ConfiguredAt = configuration, c.Now
	}
	record.InitialSizeUsed = record.InitialSizeUsed || !spec.Autoscaling
	record.AutoscalingSince = onSince(spec.Autoscaling, record.AutoscalingSince, c.Now)
	record.SuspendedSince = onSince(spec.Suspension.On, record.SuspendedSince, c.Now)
	g.Record = record
	g.Suspended = suspensionOf(c, g)
	return g
}

// resolveNodeType fills in the node type and what follows from it. Its error completes a sentence that begins with the node type's name.
func (g *Group) resolveNodeType(c *Cluster, earlier Templates, prices priceBook) error {
	var found bool
	if g.Type, found = c.Specs.NodeTypes[g.NodeType]; !found {
		return errors.New("does not exist")
	}
	templates := earlier.of(g.Name, c.Spec, g.Type)
	c.Templates[g.Name] = templates
	g.typesByHash = make(map[string]*InstanceType, len(templates.types))
	var firstErr error
	for _, from := range templates.types {
		// A type that cannot be launched is still allowed, so its nodes are not outdated.
		t := newInstanceType(c, from, prices)
		g.typesByHash[t.Hash], firstErr = t, cmp.Or(firstErr, from.unusable)
		if from.unusable == nil {
			g.InstanceTypes = append(g.InstanceTypes, t)
		}
	}
	// A type without a price counts as free against max_hourly_cost. If the user has not named it, a type with a price is safer.
	if g.Type.Machine.Requirements != nil && slices.ContainsFunc(g.InstanceTypes, func(t *InstanceType) bool { return !t.Unpriced() }) {
		for _, t := range g.InstanceTypes {
			if t.Unpriced() {
				g.SkippedForPrice = append(g.SkippedForPrice, t.Template.InstanceType)
			}
		}
		g.InstanceTypes = slices.DeleteFunc(g.InstanceTypes, (*InstanceType).Unpriced)
	}
	if len(g.InstanceTypes) == 0 {
		return firstErr
	}
	return nil
}

// launchHashes changes whenever the group's set of templates does.
func (g *Group) launchHashes() string {
	return strings.Join(slices.Sorted(maps.Keys(g.typesByHash)), " ")
}

// TypeByHash returns the instance type of a VM or a launch of this group. It is nil if the node type no longer makes VMs with that launch hash.
func (g *Group) TypeByHash(launchHash string) *InstanceType { return g.typesByHash[launchHash] }

// IsFlexible reports whether the group has a choice of instance types.
func (g *Group) IsFlexible() bool { return len(g.InstanceTypes) > 1 }

// Offerings yields each instance type with each of its placements.
func (g *Group) Offerings(yield func(*InstanceType, fleet.Placement) bool) {
	for _, t := range g.InstanceTypes {
		for _, placement := range t.Placements {
			if !yield(t, placement) {
				return
			}
		}
	}
}

// CanLaunch is false while the group's node type is unusable, and once the group is being deleted.
func (g *Group) CanLaunch() bool { return g.Unusable == nil && !g.Deleting }

// Outdated reports whether the worker was launched from an earlier version of the group's node type, or is of an instance type that it no longer allows.
func (g *Group) Outdated(w *Worker) bool { return g.TypeByHash(w.LaunchHash) == nil }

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
