package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// A revision's import path says what becomes of it. Its Deployments are its number of replicas, and the CPUs of each.
const (
	goodCode     = "good"
	brokenCode   = "broken"
	rejectedCode = "rejected"
)

// serve is Ray Serve in one session. It runs while it has an address.
type serve struct {
	address string
	// patched is the controller that has the patch. Each start of the head's Ray has another.
	patched string
	apps    map[string]*application
}

type application struct {
	// config is a revision without its ID, which Serve never sees.
	config                     fleet.ServiceRevision
	byHand, stopsFirst, hasRun bool
	importedAt                 time.Time
	replicas                   []replica
}

type replica struct {
	*work
	config fleet.ServiceRevision
}

func (a *application) target() (count int, needs scheduling.Resources) {
	var cpus int64
	_, _ = fmt.Sscan(a.config.Deployments, &count, &cpus)
	return count, scheduling.Resources{scheduling.CPU: scheduling.Units(cpus)}
}

func (a *application) count(holds func(replica) bool) (count int) {
	for _, p := range a.replicas {
		if holds(p) {
			count++
		}
	}
	return count
}

func (r *ray) controller() string {
	if r.serve.address == "" {
		return ""
	}
	return "controller-" + r.head.node.id
}

// replaceReplicas does what Serve's controller does. Only a patched one starts a replica first, or sees a drain.
func (r *ray) replaceReplicas() {
	patched := r.serve.patched == r.controller()
	for _, name := range slices.Sorted(maps.Keys(r.serve.apps)) {
		app := r.serve.apps[name]
		if time.Now().Before(app.importedAt) || app.config.ImportPath != goodCode {
			continue
		}
		stays := func(p replica) bool { return p.config == app.config && (p.on == nil || !p.on[0].draining || !patched) }
		target, needs := app.target()
		for range target - app.count(stays) {
			k := &work{demand: scheduling.Demand{Resources: needs, Count: 1}, actor: r.newActor(raystate.MoveByServe)}
			app.replicas = append(app.replicas, replica{k, app.config})
			r.add(k)
		}
		replaced := app.count(func(p replica) bool { return stays(p) && p.on != nil }) >= target
		app.hasRun = app.hasRun || replaced
		extra := app.count(stays) - target
		app.replicas = slices.DeleteFunc(app.replicas, func(p replica) bool {
			stops := !stays(p) && (replaced || p.on == nil || p.config != app.config && (app.stopsFirst || !patched))
			if stays(p) && p.on == nil && extra > 0 {
				stops, extra = true, extra-1
			}
			if stops {
				r.remove(p.work)
			}
			return stops
		})
	}
}

// isReplica reports whether Serve's controller started the work. Only the controller may end such work.
func (r *ray) isReplica(k *work) bool {
	for _, app := range r.serve.apps {
		if app.count(func(p replica) bool { return p.work == k }) > 0 {
			return true
		}
	}
	return false
}

func (r *ray) hasWaitingReplica() bool {
	return slices.ContainsFunc(r.work, func(k *work) bool { return k.on == nil && r.isReplica(k) })
}

func (r *ray) deleteApplication(name string) {
	if app := r.serve.apps[name]; app != nil {
		for _, p := range app.replicas {
			r.remove(p.work)
		}
		delete(r.serve.apps, name)
	}
	r.noteChange()
}

func (a *application) state() raystate.Application {
	target, needs := a.target()
	deployment := raystate.Deployment{Name: "Model", Needs: needs, Target: target, Running: a.count(func(p replica) bool { return p.on != nil })}
	deployment.Unplaced = len(a.replicas) - deployment.Running
	state := raystate.Application{
		Status: "DEPLOYING", RoutePrefix: a.config.RoutePrefix, OfService: !a.byHand, ConfigDigest: fmt.Sprint(a.config), Deployments: []raystate.Deployment{deployment},
	}
	switch {
	case time.Now().Before(a.importedAt):
	case a.config.ImportPath == brokenCode:
		state.Status, state.Message = raystate.ApplicationFailed, "its import failed"
	case a.hasRun && deployment.Running >= target:
		state.Status = raystate.ApplicationRunning
	case a.hasRun:
		state.Status = raystate.ApplicationUnhealthy
	}
	return state
}

// serveClient is Serve as one autoscaler reaches it.
type serveClient struct{ rayClient }

func (c serveClient) Read(ctx context.Context) (raystate.Serve, error) {
	return read(ctx, c.p, &c.rayService, func() (raystate.Serve, error) {
		state := raystate.Serve{Session: c.session, Controller: c.controller(), ListenAddress: c.serve.address, Applications: map[string]raystate.Application{}}
		if state.Controller != "" {
			state.Proxies = c.proxies()
			if c.serve.patched == state.Controller {
				state.Patch = raystate.PatchApplied
			}
		}
		for name, app := range c.serve.apps {
			state.Applications[name] = app.state()
		}
		return state, nil
	})
}

func (c serveClient) Start(ctx context.Context, address string) error {
	return do(ctx, c.p, &c.rayService, func() {
		if c.noteChange(); c.serve.address == "" {
			c.serve = serve{address: address, apps: map[string]*application{}}
		}
	})
}

func (c serveClient) Patch(ctx context.Context, _ string) error {
	return do(ctx, c.p, &c.rayService, func() {
		c.serve.patched = c.controller()
		c.scheduleSoon()
	})
}

// Shutdown is never right, because no run changes Serve's address.
func (c serveClient) Shutdown(ctx context.Context) error {
	return do(ctx, c.p, &c.rayService, func() { c.violate(keepsApplications, "%s shuts Serve down", c.p.name) })
}

func (c serveClient) Deploy(ctx context.Context, name string, revision fleet.ServiceRevision, _ []byte, stopsFirst bool) (string, error) {
	return write(ctx, c.p, &c.rayService, func() (string, error) {
		if c.controller() == "" {
			return "", errors.New("something has shut Serve down")
		}
		if revision.ImportPath == rejectedCode {
			return "", raystate.ErrServeRejected
		}
		c.tracef("%s deploys %s: %s, %s", c.p.name, name, revision.ImportPath, revision.Deployments)
		app := c.serve.apps[name]
		if app == nil {
			app = &application{}
		} else if app.byHand {
			c.violate(keepsApplications, "%s replaces %s, which was deployed by hand", c.p.name, name)
		}
		if revision.ID = ""; app.config != revision {
			app.config, app.hasRun, app.importedAt = revision, false, time.Now().Add(c.between(0, 10*time.Second))
		}
		app.stopsFirst, c.serve.apps[name] = stopsFirst, app
		c.after(max(time.Until(app.importedAt), 0), c.scheduleSoon)
		return app.state().ConfigDigest, nil
	})
}

func (c serveClient) Remove(ctx context.Context, name string) error {
	return do(ctx, c.p, &c.rayService, func() {
		if app := c.serve.apps[name]; app != nil && !app.byHand {
			c.removingApplication(c.p, name)
			c.deleteApplication(name)
		}
	})
}
