package autoscale

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/services"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// RayServe is the part of Ray Serve's API that the loop uses. A repeated call changes nothing.
type RayServe interface {
	Read(ctx context.Context) (raystate.Serve, error)
	Start(ctx context.Context, address string) error
	Patch(ctx context.Context, controller string) error
	Shutdown(ctx context.Context) error
	// Deploy returns the application's ConfigDigest. It fails with raystate.ErrServeRejected if a retry cannot help.
	Deploy(ctx context.Context, name string, revision fleet.ServiceRevision, workingDir []byte, stopsFirst bool) (string, error)
	Remove(ctx context.Context, name string) error
}

// serviceKey is the same for all actions on a service, so that a removal never overtakes a deployment.
func serviceKey(action services.Action) actionKey { return actionKey{"serve", action.Service} }

func (e *executor) actOnService(ctx context.Context, action services.Action, spec fleet.ServiceSpec) (err error) {
	answer := services.Answer{Action: action}
	switch action.Verb {
	case services.Start:
		err = e.Serve.Start(ctx, action.Address)
	case services.Patch:
		err = e.Serve.Patch(ctx, action.Controller)
	case services.Shutdown:
		err = e.Serve.Shutdown(ctx)
	case services.Remove:
		err = e.Serve.Remove(ctx, action.Service)
	case services.Deploy:
		answer.ConfigDigest, err = e.deploy(ctx, action, spec.RevisionByID(action.Revision))
		if errors.Is(err, raystate.ErrServeRejected) || errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrDamaged) {
			answer.Rejection, err = err.Error(), nil
		}
	}
	if err != nil {
		return fmt.Errorf("could not %s: %w", strings.TrimSpace(string(action.Verb)+" "+action.Service), err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.inbox.Services = append(e.inbox.Services, answer)
	return nil
}

func (e *executor) deploy(ctx context.Context, action services.Action, revision fleet.ServiceRevision) (string, error) {
	workingDir, err := e.download(ctx, serviceKey(action), action.Service, revision.Package, e.docs.ServicePackage)
	if err != nil {
		return "", err
	}
	return e.Serve.Deploy(ctx, action.Service, revision, workingDir, action.StopsFirst)
}
