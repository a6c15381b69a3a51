package services

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/provision"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

const (
	// infeasibleTimeout gives the same apply time to create the group that a replica needs.
	infeasibleTimeout = time.Minute
	// noRoomTimeout is how long an update waits for room under the limits, before it stops old replicas first.
	noRoomTimeout = 15 * time.Second
	proxyTimeout  = time.Minute
	retryInterval = 2 * time.Minute
	// maxMessageSize bounds the ledger.
	maxMessageSize = 4000
)

// followHealth takes an application that has the record's configuration.
func (v *service) followHealth(app raystate.Application) {
	if app.Status != raystate.ApplicationFailed {
		v.record.RetryAt = time.Time{}
	}
	running, target := app.Replicas()
	lacksReplicas := slices.ContainsFunc(app.Deployments, func(d raystate.Deployment) bool { return d.Running == 0 && d.Target > 0 })
	switch {
	case app.Status == raystate.ApplicationFailed:
		v.fail(app.Message)
		// Serve does not try again by itself, and ignores a configuration that it has already.
		if v.record.RetryAt = cmp.Or(v.record.RetryAt, v.Now.Add(retryInterval)); (running == 0 || lacksReplicas) && v.Now.After(v.record.RetryAt) {
			v.want(v.action(Remove))
		}
	case app.Status == raystate.ApplicationRunning && v.Serve.HasHealthyProxy(v.HeadVM):
		v.record.LastHealthy = v.record.Revision
		v.set(fleet.ServiceHealthy, "")
	case app.Status == raystate.ApplicationRunning:
		v.failAfter(proxyTimeout, "Serve's proxy on the head does not answer; if another program listens on "+v.address+", set serve.port on the cluster")
	case app.Status == raystate.ApplicationUnhealthy && v.wasHealthy():
		v.set(fleet.ServiceUnhealthy, app.Message)
	case v.record.Status == fleet.ServiceHealthy && !lacksReplicas:
		// Serve calls every application deploying for a moment when any one is changed.
	case v.record.Status == fleet.ServiceHealthy:
		v.set(fleet.ServiceUnhealthy, fmt.Sprintf("%d of %d replicas run", running, target))
	default:
		v.awaitReplicas(app)
	}
}

// awaitReplicas says what a deploying application waits for, and acts if it would wait for ever.
func (v *service) awaitReplicas(app raystate.Application) {
	for _, d := range app.Deployments {
		i := slices.IndexFunc(v.Blocked, func(b provision.BlockedDemand) bool { return maps.Equal(b.Resources, d.Needs) })
		if d.Unplaced == 0 || d.Changing > 0 || i < 0 {
			continue
		}
		blocked := v.Blocked[i]
		if blocked.Infeasible && (d.Running == 0 || !blocked.AtLimit) {
			v.failAfter(infeasibleTimeout, "no node can run a replica of "+d.Name+": "+blocked.Detail)
			return
		}
		v.wait("a replica of " + d.Name + " waits for a node: " + blocked.Detail)
		if blocked.AtLimit && d.Running >= d.Target && !v.record.StopsFirst && v.Now.Sub(v.record.Since) >= noRoomTimeout {
			v.record.StopsFirst, v.record.Sent = true, false
			v.note(fleet.EventServiceDeploying, "the limits have no room for one more replica of "+d.Name+", so old replicas stop first, and requests may fail")
		}
		return
	}
	v.wait(progressOf(app))
}

func progressOf(app raystate.Application) string {
	starting, unplaced := 0, 0
	for _, d := range app.Deployments {
		starting, unplaced = starting+d.Changing, unplaced+d.Unplaced
	}
	switch running, _ := app.Replicas(); {
	case app.Status == raystate.ApplicationUnhealthy:
		return app.Message
	case starting+unplaced == 0:
		return "Serve is importing the application"
	default:
		return fmt.Sprintf("replicas: %d running, %d starting or stopping, %d waiting for a node", running, starting, unplaced)
	}
}

func (v *service) wasHealthy() bool { return v.record.LastHealthy == v.record.Revision }

// wait keeps an unhealthy service unhealthy, so that an alert does not clear with each retry.
func (v *service) wait(message string) {
	if v.record.Status == fleet.ServiceUnhealthy {
		v.set(fleet.ServiceUnhealthy, message)
	} else {
		v.set(fleet.ServiceDeploying, message)
	}
}

// failAfter fails once the service has waited that long for the same reason.
func (v *service) failAfter(timeout time.Duration, message string) {
	if v.wait(message); v.Now.Sub(v.record.Since) >= timeout {
		v.fail(message)
	}
}

// fail gives up on a revision that has never been healthy. One that has been is kept, because there is no better one.
func (v *service) fail(message string) {
	if v.wasHealthy() || v.record.Revision != v.spec.Revision.ID {
		v.set(fleet.ServiceUnhealthy, message)
		return
	}
	v.record.Failure = &fleet.ServiceFailure{Revision: v.record.Revision, Message: shortened(message)}
	v.note(fleet.EventServiceFailed, message)
}

func (v *service) set(status fleet.ServiceStatus, message string) {
	switch {
	case status == v.record.Status:
	case status == fleet.ServiceHealthy:
		v.note(fleet.EventServiceHealthy, "its replicas take requests")
	case status == fleet.ServiceUnhealthy:
		v.note(fleet.EventServiceUnhealthy, message)
	}
	if message = shortened(message); status != v.record.Status || message != v.record.Message {
		v.record.Status, v.record.Message, v.record.Since = status, message, v.Now
	}
}

// shortened keeps the end, where a traceback has its exception.
func shortened(message string) string {
	if message = strings.TrimSpace(message); len(message) <= maxMessageSize {
		return message
	}
	return "..." + strings.ToValidUTF8(message[len(message)-maxMessageSize:], "")
}
