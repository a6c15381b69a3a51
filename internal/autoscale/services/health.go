package services

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

const (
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
	has := func(holds func(raystate.Deployment) bool) bool { return slices.ContainsFunc(app.Deployments, holds) }
	// Serve calls an application running after a drain has stopped its last replica, and when it scales one during an update.
	lacksReplicas := has(func(d raystate.Deployment) bool { return d.Running == 0 && d.Target > 0 && !d.ScalingUp })
	isChanging := has(func(d raystate.Deployment) bool { return d.Running != d.Target || d.Unplaced+d.Changing > 0 })
	runs := app.Status == raystate.ApplicationRunning && !lacksReplicas && (v.wasHealthy() || !isChanging)
	switch {
	case app.Status == raystate.ApplicationFailed:
		v.fail(app.Message)
		v.retry(app, lacksReplicas)
	case !v.wasHealthy() && has(func(d raystate.Deployment) bool { return d.FailsToStart }):
		v.fail(app.Message)
	case runs && v.Serve.HasHealthyProxy(v.HeadVM):
		v.record.LastHealthy = v.record.Revision
		v.set(fleet.ServiceHealthy, "")
	case runs:
		v.failAfter(proxyTimeout, "Serve's proxy on the head does not answer; if another program listens on "+v.address+", set serve.port on the cluster")
	case app.Status == raystate.ApplicationUnhealthy && v.wasHealthy():
		v.set(fleet.ServiceUnhealthy, app.Message)
	case v.record.Status != fleet.ServiceHealthy:
		v.awaitReplicas(app)
	case lacksReplicas:
		v.set(fleet.ServiceUnhealthy, progressOf(app))
	default:
		// Serve calls every application deploying for a moment when any one is changed.
	}
}

// retry has Serve try a failed application again, which it never does by itself.
func (v *service) retry(app raystate.Application, lacksReplicas bool) {
	switch v.record.RetryAt = cmp.Or(v.record.RetryAt, v.Now.Add(retryInterval)); {
	case v.Now.Before(v.record.RetryAt):
	case len(app.Deployments) == 0:
		// The import has failed. A removal would stop the earlier replicas, which may still serve.
		v.record.Sent = false
	case lacksReplicas:
		// Serve ignores a configuration that it has imported already.
		v.want(v.action(Remove))
	}
}

func progressOf(app raystate.Application) string {
	if len(app.Deployments) == 0 {
		return "Serve is importing the application"
	}
	changing, unplaced := 0, 0
	for _, d := range app.Deployments {
		changing, unplaced = changing+d.Changing, unplaced+d.Unplaced
	}
	running, _ := app.Replicas()
	counts := fmt.Sprintf("replicas: %d running, %d starting or stopping, %d waiting for a node or an environment", running, changing, unplaced)
	return strings.TrimSuffix(counts+"; "+fleet.LastLine(app.Message), "; ")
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
	switch status {
	case v.record.Status:
	case fleet.ServiceHealthy:
		v.note(fleet.EventServiceHealthy, "its replicas take requests")
	case fleet.ServiceUnhealthy:
		v.note(fleet.EventServiceUnhealthy, message)
	default:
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
