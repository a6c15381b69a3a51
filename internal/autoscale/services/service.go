package services

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// routeTimeout is how long a service waits for its route prefix, which the same apply may be taking from another service.
const routeTimeout = 30 * time.Second

// service is one service during a step. Its methods change the record.
type service struct {
	*step
	spec   fleet.ServiceSpec
	record fleet.ServiceRecord
}

func (v *service) advance() {
	if v.record.CreationID != v.spec.CreationID {
		v.record = fleet.ServiceRecord{CreationID: v.spec.CreationID}
	}
	if failure := v.record.Failure; failure != nil && failure.Revision != v.spec.Revision.ID {
		v.record.Failure = nil
	}
	v.chooseRevision()
	v.takeAnswers()
	switch {
	case !v.current:
	case v.record.Revision == "":
		v.remove()
	default:
		v.keepDeployed()
	}
	// A failure in this step must not leave the record with the revision that failed.
	v.chooseRevision()
}

// chooseRevision starts the record again if Serve should run another revision, or none, or if Ray has restarted.
func (v *service) chooseRevision() {
	revision, status, reason := v.spec.Revision.ID, fleet.ServiceDeploying, "its configuration is new"
	switch failed := v.record.Failure != nil; {
	case v.spec.Deleting:
		revision, status, reason = "", fleet.ServiceDeleting, "the service was deleted"
	case v.Specs.Cluster.Suspension.On:
		revision, status, reason = "", fleet.ServiceSuspended, "the cluster is suspended"
	case failed && v.spec.Fallback == nil:
		revision, status, reason = "", fleet.ServiceUnhealthy, "it has no healthy configuration to return to"
	case failed:
		revision, reason = v.spec.Fallback.ID, "returning to the last healthy configuration"
	case v.record.Status == fleet.ServiceSuspended:
		reason = "the cluster has been resumed"
	case revision == v.record.Revision:
		reason = "Ray has restarted"
	case revision == v.record.LastHealthy:
		reason = "returning to the last healthy configuration"
	}
	last := v.record
	if last.Revision == revision && last.Session == v.Session && (revision != "" || last.Status == status) {
		return
	}
	v.record = fleet.ServiceRecord{
		CreationID: last.CreationID, LastHealthy: last.LastHealthy, Failure: last.Failure,
		Revision: revision, Session: v.Session, Status: status, Since: v.Now,
	}
	if revision != "" {
		v.note(fleet.EventServiceDeploying, reason)
	} else if last.Revision != "" {
		v.note(fleet.EventServiceRemoving, reason)
	}
}

func (v *service) action(verb Verb) Action {
	return Action{
		Verb: verb, Session: v.Session, Address: v.address,
		Service: v.spec.Name, CreationID: v.spec.CreationID, Revision: v.record.Revision, StopsFirst: v.record.StopsFirst,
	}
}

func (v *service) takeAnswers() {
	for _, answer := range v.Answers {
		switch {
		case answer.Action == v.action(Remove):
			// A record with a revision removes its application only to deploy it again.
			v.record.Sent, v.record.RetryAt = v.record.Revision == "", time.Time{}
		case answer.Action != v.action(Deploy):
		case answer.Rejection != "":
			v.fail(answer.Rejection)
			v.record.RetryAt = v.Now.Add(retryInterval)
		default:
			v.record.Sent, v.record.ConfigDigest, v.record.Address, v.record.RetryAt = true, answer.ConfigDigest, v.address, time.Time{}
		}
	}
}

// remove asks once even if Serve does not list the application, because a deployment may still be on its way there.
func (v *service) remove() {
	app, exists := v.Serve.Applications[v.spec.Name]
	switch {
	case v.Serve.Missing == "" && (!v.record.Sent || app.OfService):
		v.want(v.action(Remove))
	case v.spec.Deleting && (!exists || app.IsDeployedByHand()):
		v.out.Report.Withdrawn = append(v.out.Report.Withdrawn, v.spec.CreationID)
	}
}

func (v *service) keepDeployed() {
	app := v.Serve.Applications[v.spec.Name]
	if v.record.Sent && (!app.OfService || app.ConfigDigest != v.record.ConfigDigest) {
		reason := "its application has been changed or deleted outside Terraform"
		if v.record.Address != v.address {
			reason = "Serve is restarting on " + v.address
		}
		v.record.Sent, v.record.RetryAt = false, time.Time{}
		v.note(fleet.EventServiceDeploying, reason)
		v.wait(reason)
	}
	if v.record.Sent {
		v.followHealth(app)
	} else {
		v.deploy()
	}
}

func (v *service) deploy() {
	name, prefix := v.spec.Name, v.spec.RevisionByID(v.record.Revision).RoutePrefix
	app, exists := v.Serve.Applications[name]
	switch holder := v.holderOfRoute(prefix); {
	case v.Serve.Missing != "":
		v.fail(v.Serve.Missing)
	case exists && app.IsDeployedByHand():
		v.fail("Serve has an application named " + name + " that was deployed by hand; delete that application, or give the service another name")
	case holder != "":
		v.failAfter(routeTimeout, "the application "+holder+" has the route prefix "+prefix+"; give one of the two another prefix")
	case !v.ready:
		v.wait("Serve is starting")
	case app.Status == raystate.ApplicationDeleting:
		v.wait("Serve is deleting an earlier application of this name")
	case !v.Now.Before(v.record.RetryAt):
		v.want(v.action(Deploy))
	}
}

// holderOfRoute returns the name of another application that has a route prefix, if any has.
func (v *service) holderOfRoute(prefix string) string {
	for _, name := range slices.Sorted(maps.Keys(v.Serve.Applications)) {
		if app := v.Serve.Applications[name]; name != v.spec.Name && app.RoutePrefix == prefix && app.Status != raystate.ApplicationDeleting {
			return name
		}
	}
	return ""
}

func (v *service) note(kind fleet.EventKind, reason string) {
	v.out.Events = append(v.out.Events, fleet.Event{Service: v.spec.Name, Kind: kind, Reason: cmp.Or(fleet.LastLine(reason), "Serve gives no reason")})
}
