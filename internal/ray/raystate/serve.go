package raystate

import (
	"errors"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// ErrServeRejected means that Serve will not accept a request, however often it is repeated.
var ErrServeRejected = errors.New("refused by Serve")

// Serve is the state of Ray Serve.
type Serve struct {
	// At is when the read began, and Session is Ray's.
	At      time.Time
	Session string
	// Missing is why the head cannot run Serve, if it cannot.
	Missing string
	// Controller identifies the process of Serve's controller. It is empty until Serve has been started.
	Controller string
	// ListenAddress is the HOST:PORT of the proxies. It is empty if Serve was started without them.
	ListenAddress string
	// Patch is the state of Rayfleet's changes to that controller, and PatchFailure the error of a PatchFailed.
	Patch        PatchState
	PatchFailure string
	// Applications are keyed by name.
	Applications map[string]Application
	// Proxies are sorted by VM.
	Proxies []Proxy
}

// PatchState is how far the patch of Serve's controller has come. A patched controller starts a new replica before it stops
// an outdated one, or one on a draining node.
type PatchState int

// The states of the patch.
const (
	PatchAbsent PatchState = iota
	PatchRunning
	PatchApplied
	PatchFailed
)

// ApplicationStatus has Serve's own values.
type ApplicationStatus string

// The statuses that the autoscaler tells apart. With any other, Serve is deploying the application.
const (
	ApplicationRunning   ApplicationStatus = "RUNNING"
	ApplicationUnhealthy ApplicationStatus = "UNHEALTHY"
	ApplicationFailed    ApplicationStatus = "DEPLOY_FAILED"
	ApplicationDeleting  ApplicationStatus = "DELETING"
)

// Application is a Serve application of any origin.
type Application struct {
	Status ApplicationStatus
	// Message includes those of its deployments that are not healthy.
	Message     string
	RoutePrefix string
	// OfService says that Rayfleet has deployed it.
	OfService bool
	// ConfigDigest changes with its configuration. It is empty if Ray has lost the application's working directory.
	ConfigDigest string
	// Deployments are sorted by name. Serve lists none while it imports the application, or after that has failed, although old replicas may run.
	Deployments []Deployment
}

// IsDeployedByHand reports whether someone other than Rayfleet has deployed the application. One that Serve is deleting does not count.
func (a Application) IsDeployedByHand() bool {
	return !a.OfService && a.Status != ApplicationDeleting
}

// Deployment counts the replicas of one part of an application.
type Deployment struct {
	Name string
	// Needs are the resources of one replica.
	Needs scheduling.Resources
	// Running replicas take requests. Unplaced ones wait for a node or for their runtime environment, and Changing ones are starting or stopping on one.
	Target, Running, Unplaced, Changing int
	// ScalingUp says that Serve has raised the target. FailsToStart says that no replica of the present version has started, after several tries.
	ScalingUp, FailsToStart bool
}

// Replicas returns how many replicas take requests, and how many Serve wants.
func (a Application) Replicas() (running, target int) {
	for _, d := range a.Deployments {
		running, target = running+d.Running, target+d.Target
	}
	return running, target
}

// Proxy is Serve's HTTP server on one node. Serve runs one on the head, and one on each node that has a replica.
type Proxy struct {
	VM string
	// Healthy is false while the proxy starts or drains, too. Serve drains the proxy of a worker that has no replica, and then stops it.
	Healthy, Draining bool
}

// HasDeployment reports whether something holds for a deployment of any application.
func (s Serve) HasDeployment(holds func(Deployment) bool) bool {
	for _, app := range s.Applications {
		if slices.ContainsFunc(app.Deployments, holds) {
			return true
		}
	}
	return false
}

// HasHealthyProxy reports whether a VM answers requests.
func (s Serve) HasHealthyProxy(vm string) bool {
	return slices.ContainsFunc(s.Proxies, func(proxy Proxy) bool { return proxy.VM == vm && proxy.Healthy })
}
