package autoscale

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// group is a worker group whose spec could be read.
type group struct {
	fleet.GroupSpec
	memory  fleet.GroupMemory
	workers []*worker
	// unusable says why the group's node type cannot be launched. The group then keeps its VMs and launches nothing.
	unusable string
	// suspended and rolling say, if it is, why the group is held at zero and how its roll stands.
	suspended, rolling string
	nodeType           fleet.NodeTypeSpec
	template           fleet.Template
	hash               string
	// expected is what a new node will offer. Until one has joined, its memory is the most that it can have, and assured has the least.
	expected, assured scheduling.Resources
	// measuring says, if it does, why the group launches no more until a node has joined.
	measuring string
	// placements are where the group may launch, best first, and next is where it will.
	placements []fleet.Placement
	next       fleet.Placement
	// unlisted counts the VMs that are launched but not listed, and replacing those that the cloud has just given notice.
	unlisted, replacing int
	// abandoned counts the VMs that may yet come of launches that are no longer awaited.
	abandoned int
}

func (g *group) launches() bool { return g.unusable == "" && !g.Deleting }

func (g *group) labelsAt(placement fleet.Placement) scheduling.Labels {
	return fleet.Merge(placement.Labels(), g.template.Shape.Labels)
}

// placementsOf returns the placements in a worker's zone and market. There is one for each of the zone's subnets.
func (g *group) placementsOf(w *worker) []fleet.Placement {
	return slices.DeleteFunc(slices.Clone(g.placements), func(p fleet.Placement) bool { return p.Zone.Name != w.Zone || p.Market != w.Market })
}

func (d *decider) size(g *group) int { return len(d.staying(g.workers)) + g.unlisted }

func (d *decider) loadGroups() {
	d.groups = make(map[string]*group, len(d.Specs.Groups))
	for name, spec := range d.Specs.Groups {
		g := &group{GroupSpec: spec, memory: d.Ledger.Groups[name]}
		if err := d.resolve(g); err != nil {
			g.unusable = fmt.Sprintf("the group launches nothing, because node type %s %v", spec.NodeType, err)
		}
		if edited := g.remember(d.Now, fleet.DeriveID(strconv.Itoa(spec.Generation), g.hash, strconv.Itoa(d.cluster.Generation))); edited {
			d.forgetQuotas(g)
		}
		d.groups[name] = g
	}
	for _, w := range d.workers {
		if g := d.groups[w.Group]; g != nil {
			g.workers = append(g.workers, w)
			if backoff := g.memory.Backoff; backoff != nil && w.inRay() && !g.outdated(w) && w.LaunchedAt.After(backoff.FailedAt) {
				g.memory.Backoff = nil
			}
			if len(d.out.Ledger.SoldOut) > 0 && w.inRay() && !d.Memory.listed[w.ID].joined && !g.outdated(w) {
				d.started(g, w)
			}
		}
	}
}

func (d *decider) resolve(g *group) (err error) {
	var found bool
	if g.nodeType, found = d.Specs.NodeTypes[g.NodeType]; !found {
		return errors.New("does not exist")
	}
	if g.template, err = g.nodeType.Template(d.cluster); err != nil {
		return fmt.Errorf("is not valid with the cluster's settings: %w", err)
	}
	g.template = g.template.InGroup(g.Name)
	g.hash = g.template.Hash()
	if g.placements, err = g.template.Placements(d.cluster.Zones, g.nodeType.InstanceTypeInfo); err != nil {
		return fmt.Errorf("does not fit the cluster: %w", err)
	}
	return nil
}

// remember brings the group's memory up to date with its spec.
func (g *group) remember(now time.Time, configuration string) (edited bool) {
	if g.memory.UID != g.UID {
		g.memory = fleet.GroupMemory{UID: g.UID}
	}
	// An edit may be the cure, so it is tried at once.
	if edited = g.memory.Configuration != configuration; edited {
		g.memory.Configuration, g.memory.ConfiguredAt, g.memory.Backoff = configuration, now, nil
	}
	if backoff := g.memory.Backoff; backoff != nil && forgotten(*backoff, now) {
		g.memory.Backoff = nil
	}
	if !g.Autoscaling {
		g.memory.Seeded, g.memory.AutoscalingSince = true, time.Time{}
	} else if g.memory.AutoscalingSince.IsZero() {
		g.memory.AutoscalingSince = now
	}
	return edited
}

// storeGroups writes the groups' memories to the ledger. That of a missing spec stays while anything could still need it.
func (d *decider) storeGroups() {
	inUse := map[string]bool{}
	for _, w := range d.workers {
		inUse[w.Group] = true
	}
	for name := range d.out.Ledger.Groups {
		if !inUse[name] && len(d.Specs.Unreadable) == 0 {
			delete(d.out.Ledger.Groups, name)
		}
	}
	for name, g := range d.groups {
		d.out.Ledger.Groups[name] = g.memory
	}
}
