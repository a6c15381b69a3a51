package sim

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const (
	keepsApplications rule = "no application is deleted unless its service is deleted or suspended, or has never been healthy"
	runsServices      rule = "each service runs its configuration, or the last healthy one if that fails"
	// handDeployed is the name of an application that is deployed by hand, and sometimes of a service too.
	handDeployed = "manual"
)

// editService creates, edits or deletes a service. It may run beside an apply of other resources.
func (u *user) editService() {
	name := pick(u.clock, "api", "api", "web", "web", handDeployed)
	if u.destroying || u.applyingService {
		return
	}
	stored, exists := u.specs().Services[name]
	spec := fleet.ServiceSpec{Identity: stored.Identity, Revision: fleet.ServiceRevision{
		ID: fmt.Sprint("revision", u.wakes), ImportPath: pick(u.clock, goodCode, goodCode, goodCode, brokenCode, rejectedCode),
		RoutePrefix: "/" + name, Deployments: fmt.Sprint(1+u.IntN(2), pick(u.clock, 1, 1, 2)),
	}}
	what, run := "edit service "+name, updateService(spec)
	switch {
	case !exists || stored.Deleting:
		spec.Identity = u.identity(name)
		spec.CreationID = spec.Revision.ID
		what, run = "add service "+name, inTurn(put(func(c store.Cluster) store.Document[fleet.ServiceSpec] { return c.Service(name) }, spec), wake)
	case u.chance(0.2):
		what, run = "delete service "+name, func(ctx context.Context, c lifecycle.Cluster) error { return c.DeleteService(ctx, stored) }
	}
	u.applyingService = true
	u.applying++
	u.spawn(func() {
		u.applyUntilDone(what, run)
		u.applying--
		u.applyingService = false
	})
}

// updateService succeeds once the edit is stored, because the user does not apply a broken edit again.
func updateService(declared fleet.ServiceSpec) change {
	return func(ctx context.Context, c lifecycle.Cluster) error {
		earlier, err := lifecycle.Services.Read(ctx, c, declared.Name)
		if err != nil {
			return err
		}
		spec, err := lifecycle.Services.Update(ctx, nil, c, declared)
		if err == nil {
			ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
			defer cancel()
			_ = c.RollOutService(ctx, earlier, spec)
		}
		return err
	}
}

// useServeByHand deletes a service's application, or deploys one that has no replica.
func (u *user) useServeByHand() {
	r := u.ray()
	if r == nil || r.controller() == "" {
		return
	}
	if _, declared := u.specs().Services[handDeployed]; u.chance(0.5) {
		u.tracef("the application api is deleted by hand")
		r.deleteApplication("api")
	} else if !declared && !u.applyingService && r.serve.apps[handDeployed] == nil {
		u.tracef("an application is deployed by hand")
		r.serve.apps[handDeployed] = &application{byHand: true, config: fleet.ServiceRevision{ImportPath: goodCode, RoutePrefix: "/by-hand", Deployments: "0 0"}}
	}
}

func (c *checker) removingApplication(p *process, name string) {
	c.w.tracef("%s removes the application %s", p.name, name)
	// A frozen autoscaler may act on specs that are minutes old.
	asked := slices.ContainsFunc(c.declaredSince(time.Now().Add(-5*time.Minute)), func(d declaration) bool {
		return d.Services[name].Deleting || d.Cluster != nil && d.Cluster.Suspension.On
	})
	if record := c.ledger.Services[name]; !asked && record.LastHealthy != "" && record.Revision != "" {
		c.violate(keepsApplications, "%s removes %s", p.name, name)
	}
}

// unsettledService names a service whose application or status is not what its spec calls for.
func (w *world) unsettledService(specs fleet.Specs, r *ray) string {
	if specs.HasServices() && (r == nil || w.ledger.CleanUp != nil) {
		return "the cluster has a service, and a job has cleaned it up"
	}
	for _, name := range slices.Sorted(maps.Keys(specs.Services)) {
		if r == nil {
			break
		}
		spec, record, app := specs.Services[name], w.ledger.Services[name], r.serve.apps[name]
		status, message := record.StatusOf(spec)
		wanted := &spec.Revision
		if spec.Deleting {
			wanted = nil
		} else if status == fleet.ServiceFailed {
			wanted = spec.Fallback
		}
		hasCause := spec.Revision.ImportPath != goodCode || strings.Contains(message, "no node can run") || strings.Contains(message, "no room") ||
			strings.Contains(message, "deployed by hand")
		switch {
		case status == fleet.ServiceFailed && !hasCause:
			return "service " + name + " has failed: " + message
		case app != nil && app.byHand:
		case wanted == nil && app != nil:
			return "the application of service " + name + " is still there"
		case wanted == nil:
		case app == nil || app.config.ImportPath != goodCode || app.config.Deployments != wanted.Deployments:
			return fmt.Sprintf("service %s is %s, and does not run %s", name, status, wanted.Deployments)
		// A revision is first healthy when no replica waits, and one may wait for ever to replace another on a draining node.
		case record.LastHealthy != record.Revision && app.count(func(p replica) bool { return p.on == nil }) > 0:
		case (app.state().Status == raystate.ApplicationRunning) != (record.Status == fleet.ServiceHealthy):
			return fmt.Sprintf("service %s is %s, and its application is %s", name, record.Status, app.state().Status)
		}
	}
	return ""
}
