package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// Terraform saves no state until a create returns, so a create that is killed while it waits leaves a spec that is in no state.
// A waiting create therefore writes a heartbeat: it keeps incrementing Creating in its spec.
// A later create of the same name adopts a spec whose heartbeat has stopped.
const (
	heartbeatInterval = 2 * time.Second
	adoptAfter        = 3 * heartbeatInterval
)

var (
	// ErrNameTaken means that another resource of the same kind has the name.
	ErrNameTaken = errors.New("already exists")
	// errLeftForAdoption ends a create whose spec stays unfinished, so that the next apply adopts it.
	errLeftForAdoption = errors.New("not in the Terraform state. The next apply adopts it and does not start it again")
)

// taintError fails a create that Terraform saves as tainted. Its spec stays unfinished, because with create_before_destroy
// the next apply creates the name again before it deletes the tainted resource.
type taintError struct{ error }

func (e taintError) Unwrap() error { return e.error }

// adoptOrCreate returns the version over which a create may write its spec. If a killed create left a spec, it also returns that spec.
// It fails with ErrNameTaken if the name is in use. The name is free if isFree is true of the stored spec.
func adoptOrCreate[S any, P store.Spec[S]](ctx context.Context, document store.Document[S], isFree func(fleet.Identity) bool) (*S, store.Version, error) {
	spec, version, err := document.ReadOrZero(ctx)
	identity := *P(&spec).Identify()
	switch {
	case err != nil || version == store.Absent || isFree(identity):
		return nil, version, err
	case identity.Creating == 0:
		return nil, version, ErrNameTaken
	}
	if err := sleep(ctx, adoptAfter); err != nil {
		return nil, version, err
	}
	_, later, err := document.ReadOrZero(ctx)
	if err == nil && later != version {
		err = ErrNameTaken
	}
	return &spec, version, err
}

// withHeartbeat writes the spec's heartbeat while wait runs, and then marks the create as finished.
// It leaves the create unfinished after errLeftForAdoption or a taintError, and after an interruption, when Terraform may exit without saving the state.
func withHeartbeat[S any, P store.Spec[S]](ctx context.Context, document store.Document[S], own fleet.Identity, wait func() error) error {
	setCount := func(next func(int) int) error {
		writing, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		_, err := document.Update(writing, func(spec *S) error {
			identity := P(spec).Identify()
			if !identity.SameCreation(own) || identity.Deleting {
				return errors.New("another run deleted or adopted " + own.Name + " while this run was creating it; plan again")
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
			// A missed heartbeat matters only if another create of this name is watching.
			_ = setCount(func(count int) int { return count + 1 })
		case err := <-outcome:
			if _, taints := errors.AsType[taintError](err); taints || errors.Is(ctx.Err(), context.Canceled) || errors.Is(err, errLeftForAdoption) {
				return err
			}
			return errors.Join(err, setCount(func(int) int { return 0 }))
		}
	}
}
