package store

import (
	"context"
	"errors"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// identity holds the store's ID. It remains after the last cluster is destroyed, so that an emptied store is not mistaken for a different one.
type identity struct {
	ID string `json:"id"`
}

func (i identity) Check() error {
	if i.ID == "" {
		return errors.New("it has no id")
	}
	return nil
}

func identityIn(s Store) Document[identity] {
	return Document[identity]{cluster: Cluster{Store: s}, key: "store.json"}
}

// ID returns the store's random ID, or "" if the store is missing or has never held a cluster.
func ID(ctx context.Context, s Store) (string, error) {
	found, _, err := identityIn(s).ReadOrZero(ctx)
	if errors.Is(err, ErrNoStore) {
		return "", nil
	}
	return found.ID, err
}

// Initialize creates the store and its ID, unless they exist, and returns the ID.
func Initialize(ctx context.Context, s Store) (string, error) {
	if err := s.Create(ctx); err != nil {
		return "", err
	}
	_, err := identityIn(s).Write(ctx, identity{ID: fleet.NewID()}, Absent)
	if err != nil && !errors.Is(err, ErrConflict) {
		return "", err
	}
	return ID(ctx, s)
}
