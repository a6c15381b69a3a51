package store

import (
	"context"
	"errors"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// marker outlives the store's clusters, so that an empty store can be told from another one.
type marker struct {
	ID string `json:"id"`
}

func (m marker) Check() error {
	if m.ID == "" {
		return errors.New("it has no id")
	}
	return nil
}

func markerIn(s Store) Document[marker] {
	return Document[marker]{cluster: Cluster{Store: s}, key: "store.json"}
}

// ID returns the store's random ID, or "" if the store is missing or has never held a cluster.
func ID(ctx context.Context, s Store) (string, error) {
	found, _, err := markerIn(s).ReadOrZero(ctx)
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
	_, err := markerIn(s).Write(ctx, marker{ID: fleet.NewID()}, Absent)
	if err != nil && !errors.Is(err, ErrConflict) {
		return "", err
	}
	return ID(ctx, s)
}
