package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// A running create writes its spec every few seconds. On a cloud one such write may hang for a minute.
const (
	localHeartbeatTimeout  = 10 * time.Second
	remoteHeartbeatTimeout = 90 * time.Second
)

// Abandonment is why a cluster is garbage.
type Abandonment string

// The reasons why a cluster is garbage.
const (
	ClusterGone       Abandonment = "cluster_gone"
	CreateUnfinished  Abandonment = "create_unfinished"
	DestroyUnfinished Abandonment = "destroy_unfinished"
)

// Garbage is an abandoned cluster, and its VMs.
type Garbage struct {
	Cluster
	Reason Abandonment
	Listed []cloud.VM
	// found is the spec under the cluster's name when it was found. It may be absent, or a later cluster's.
	found storedSpec
}

type storedSpec struct {
	fleet.ClusterSpec
	version store.Version
	err     error
}

// Remove destroys the cluster, unless its spec has been written since it was found.
func (g Garbage) Remove(ctx context.Context) error {
	return g.Deleting(ctx, func() error { return g.remove(ctx) })
}

func (g Garbage) remove(ctx context.Context) error {
	if g.found.version != store.Absent && g.found.ClusterID != g.Owner.Cluster.ID {
		return g.removeVMsAndDocuments(ctx, false)
	}
	err := g.writeTombstone(ctx, g.found.ClusterSpec, g.found.version)
	if refusesWrites(err) {
		// A refused write has not compared the versions.
		if _, version, readErr := g.Docs.Spec().ReadOrZero(ctx); readErr == nil && version == g.found.version {
			return g.destroyUnmarked(ctx)
		}
	}
	if errors.Is(err, store.ErrConflict) {
		return errors.New("another run has just written the cluster's spec, so the cluster was kept; run gc again")
	}
	if err != nil {
		return err
	}
	return g.removeVMsAndDocuments(ctx, true)
}

// FindGarbage searches the cloud and the store. Undecided has an error for each cluster that may still be wanted, and is therefore left out.
func (b Backend) FindGarbage(ctx context.Context) (garbage []Garbage, undecided []error, err error) {
	storeID, err := store.ID(ctx, b.Store)
	if err == nil && storeID == "" {
		err = fmt.Errorf("%s has no store.json, so it is not a Rayfleet store; name the right one with --store", b.Store.Location())
	}
	if err != nil {
		return nil, nil, err
	}
	// A spec is written before its first VM is launched, so the specs are read after the listing.
	vms, err := b.Cloud.List(ctx, cloud.Owner{StoreID: storeID})
	if err != nil {
		return nil, nil, fmt.Errorf("listing the store's VMs: %w", err)
	}
	specs, err := b.clusterSpecs(ctx)
	if err != nil {
		return nil, nil, err
	}
	here, err := b.Cloud.Location(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, candidate := range b.candidates(storeID, here, vms, specs) {
		if err := candidate.checkAbandoned(ctx); err != nil {
			undecided = append(undecided, fmt.Errorf("cluster %s is kept: %w", candidate.Owner.Cluster, err))
		} else {
			garbage = append(garbage, candidate)
		}
	}
	garbage, err = b.stillUnfinished(ctx, garbage)
	return garbage, undecided, err
}

// clusterSpecs returns them by name. It fails if the store does, and a damaged one keeps its error.
func (b Backend) clusterSpecs(ctx context.Context) (map[string]storedSpec, error) {
	names, err := store.ClusterNames(ctx, b.Store)
	if err != nil {
		return nil, fmt.Errorf("listing the clusters: %w", err)
	}
	specs := map[string]storedSpec{}
	for _, name := range names {
		spec, version, err := store.Cluster{Store: b.Store, Name: name}.Spec().ReadOrZero(ctx)
		if err != nil && !errors.Is(err, store.ErrDamaged) && !errors.Is(err, store.ErrNewerFormat) {
			return nil, err
		}
		if _, badID := fleet.ParseClusterRef(spec.Ref().String()); err == nil && version != store.Absent && (badID != nil || spec.Name != name) {
			spec, err = fleet.ClusterSpec{}, fmt.Errorf("the spec of %s %w (its name or ID is wrong); restore it", name, store.ErrDamaged)
		}
		specs[name] = storedSpec{spec, version, err}
	}
	return specs, nil
}

// candidates returns the clusters that have VMs and no spec, and those here whose spec is unfinished.
func (b Backend) candidates(storeID string, here fleet.Location, vms []cloud.VM, specs map[string]storedSpec) (candidates []Garbage) {
	// Only the ID in a VM's tags identifies its cluster. The name in its tags may have been edited.
	byID := map[string][]cloud.VM{}
	for _, vm := range vms {
		byID[vm.Cluster.ID] = append(byID[vm.Cluster.ID], vm)
	}
	add := func(ref fleet.ClusterRef, reason Abandonment) {
		cluster := b.Cluster(cloud.Owner{StoreID: storeID, Cluster: ref})
		candidates = append(candidates, Garbage{Cluster: cluster, Reason: reason, Listed: byID[ref.ID], found: specs[ref.Name]})
	}
	for _, spec := range specs {
		switch {
		case spec.ClusterID == "":
			continue
		case spec.Location != here && spec.Location != fleet.Location{}:
		case spec.Deleting:
			add(spec.Ref(), DestroyUnfinished)
		case spec.Creating > 0:
			add(spec.Ref(), CreateUnfinished)
		}
		delete(byID, spec.ClusterID)
	}
	for _, vms := range byID {
		add(vms[0].Cluster, ClusterGone)
	}
	slices.SortFunc(candidates, func(a, b Garbage) int { return cmp.Compare(a.Owner.Cluster.String(), b.Owner.Cluster.String()) })
	return candidates
}

// checkAbandoned fails if anything suggests that the cluster is still wanted.
func (g Garbage) checkAbandoned(ctx context.Context) error {
	if g.found.err != nil || g.Reason == DestroyUnfinished {
		return g.found.err
	}
	renamed := func(vm cloud.VM) bool { return g.Reason == ClusterGone && vm.Owner != g.Owner }
	if _, err := fleet.ParseClusterRef(g.Owner.Cluster.String()); err != nil || slices.ContainsFunc(g.Listed, renamed) {
		return fmt.Errorf("the tags of %v have been edited; if you do not need these VMs, terminate them yourself", cloud.IDs(g.Listed))
	}
	// Terraform writes a cluster's other resources only once it has the cluster.
	switch specs, err := g.Specs(ctx); {
	case err != nil:
		return err
	case len(specs.Unreadable) > 0:
		return errors.New(specs.Unreadable[0])
	case hasMembers(specs):
		return fmt.Errorf("its own spec is missing or unfinished, but the specs of its other resources exist. "+
			"Run terraform apply to repair it. If you do not want it, delete spec/%s/ from the store and run gc again", g.Docs.Name)
	}
	return nil
}

func hasMembers(specs fleet.Specs) bool {
	return len(specs.NodeTypes)+len(specs.Groups)+len(specs.Requests)+len(specs.Jobs)+len(specs.Services) > 0
}

// stillUnfinished watches the specs of unfinished clusters, and drops those that a running Terraform still writes.
func (b Backend) stillUnfinished(ctx context.Context, garbage []Garbage) ([]Garbage, error) {
	timeout, began := localHeartbeatTimeout, time.Now()
	if b.Cloud.Traits().Remote {
		timeout = remoteHeartbeatTimeout
	}
	var still []Garbage
	for _, g := range garbage {
		moved, progress := false, g.startWait(ctx, "a running Terraform to write its spec")
		err := g.poll(ctx, func() (bool, error) {
			if g.Reason == ClusterGone {
				return true, nil
			}
			progress("if none does in " + timeout.String() + ", the cluster is abandoned")
			late := time.Since(began) >= timeout
			_, version, err := g.Docs.Spec().ReadOrZero(ctx)
			moved = version != g.found.version
			return moved || late, err
		})
		if err != nil {
			return nil, err
		}
		if !moved {
			still = append(still, g)
		}
	}
	return still, nil
}
