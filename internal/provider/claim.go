package provider

import (
	"context"
	"errors"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// Terraform saves nothing until a create returns, so a create that is killed
// while it waits leaves a spec that no state knows. A waiting create therefore
// keeps counting in its spec, and the next one adopts a spec whose count stands still.
const (
	heartbeatInterval = 2 * time.Second
	stillFor          = 3 * heartbeatInterval
)

var (
	errNameTaken = errors.New("already exists")
	errUnsaved   = errors.New("not in the state. The next apply takes it over as it is")
)

// claim returns the version at which a spec may be written, and the spec of a killed create if there is one to adopt.
// It fails with errNameTaken if the name is in use. A spec for which vacant is true holds no name.
func claim[S any, P store.Spec[S]](ctx context.Context, document store.Document[S], vacant func(fleet.Identity) bool) (*S, store.Version, error) {
	spec, version, err := document.ReadOrZero(ctx)
	identity := *P(&spec).Identify()
	switch {
	case err != nil || version == store.Absent || vacant(identity):
		return nil, version, err
	case identity.Creating == 0:
		return nil, version, errNameTaken
	}
	if err := pause(ctx, stillFor); err != nil {
		return nil, version, err
	}
	_, later, err := document.ReadOrZero(ctx)
	if err == nil && later != version {
		err = errNameTaken
	}
	return &spec, version, err
}

// whileCreating runs wait while keeping the spec's count moving, and then marks the create as finished.
// After an interruption the mark is left out, because Terraform may not live to save the state, and so it is after errUnsaved.
func whileCreating[S any, P store.Spec[S]](ctx context.Context, document store.Document[S], own fleet.Identity, wait func() error) error {
	setCount := func(next func(int) int) error {
		writing, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		_, err := document.Update(writing, func(spec *S) error {
			identity := P(spec).Identify()
			if !identity.SameCreation(own) || identity.Deleting {
				return errors.New("it was deleted or taken over while it was being created")
			}
			identity.Creating = next(identity.Creating)
			return nil
		})
		return err
	}
	outcome := make(chan error)
	go func() { outcome <- wait() }()
	for {
		select {
		case <-time.After(heartbeatInterval):
			// A missed beat only matters if another create of this name is watching.
			_ = setCount(func(count int) int { return count + 1 })
		case err := <-outcome:
			if errors.Is(ctx.Err(), context.Canceled) || errors.Is(err, errUnsaved) {
				return err
			}
			return errors.Join(err, setCount(func(int) int { return 0 }))
		}
	}
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(length):
		return nil
	}
}
