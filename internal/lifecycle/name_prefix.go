package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// WithPrefix returns the specs of the store's clusters whose names were generated from a prefix. It leaves out a damaged spec.
func (b Backend) WithPrefix(ctx context.Context, prefix string) ([]fleet.ClusterSpec, error) {
	names, err := store.ClusterNames(ctx, b.Store)
	if errors.Is(err, store.ErrNoStore) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("listing the clusters: %w", err)
	}
	var specs []fleet.ClusterSpec
	for _, name := range names {
		if !fleet.IsGeneratedName(name, prefix) {
			continue
		}
		if err := ifReadable(ctx, store.Cluster{Store: b.Store, Name: name}.Spec(), func(spec fleet.ClusterSpec) error {
			if spec.NamePrefix == prefix {
				specs = append(specs, spec)
			}
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return specs, nil
}

// createWithPrefix names a cluster and creates it. A killed create leaves its generated name in no state,
// so the clusters of the same prefix whose create is unfinished are tried first, and adopted as one of a fixed name would be.
func (a *Applier) createWithPrefix(ctx context.Context, declared fleet.ClusterSpec) (ClusterResult, error) {
	others, err := a.WithPrefix(ctx, declared.NamePrefix)
	if err != nil {
		return ClusterResult{}, err
	}
	for _, other := range others {
		switch adoptable, err := a.mayAdopt(ctx, other, declared); {
		case err != nil:
			return ClusterResult{}, err
		case !adoptable:
			continue
		}
		declared.Name = other.Name
		// The name is taken if its create still runs.
		if result, err := a.createNamed(ctx, declared); !errors.Is(err, ErrNameTaken) {
			return result, err
		}
	}
	declared.Name = fleet.GenerateName(declared.NamePrefix)
	return a.createNamed(ctx, declared)
}

// mayAdopt reports whether a stored cluster may be what a killed create of the declared one left.
func (a *Applier) mayAdopt(ctx context.Context, stored, declared fleet.ClusterSpec) (bool, error) {
	if stored.Creating == 0 || !reflect.DeepEqual(stored.Network.AWS, declared.Network.AWS) || !reflect.DeepEqual(stored.Network.GCP, declared.Network.GCP) {
		return false, nil
	}
	here, err := a.Cloud.Location(ctx)
	if err != nil || here != stored.Location {
		return false, err
	}
	// Terraform writes a cluster's other resources only once it has the cluster in its state.
	specs, err := store.NewSpecReader(a.Store, stored.Ref()).Read(ctx)
	return err == nil && len(specs.Unreadable) == 0 && !hasMembers(specs), err
}
