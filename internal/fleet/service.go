package fleet

import (
	"cmp"
	"encoding/json"
	"errors"
	"net"
	"strconv"
	"time"
)

const (
	// DefaultServePort is Serve's own default.
	DefaultServePort = 8000
	// MaxPort is the highest TCP port.
	MaxPort = 65535
	// ServePatchPrefix starts the submission ID of each job that patches Serve's controller.
	ServePatchPrefix = "rayfleet_serve_patch-"
)

// ServeOptions are the cluster's serve attribute. Serve has one set of HTTP options for all of its applications.
type ServeOptions struct {
	Port          *int  `json:"port,omitzero"`
	OpenToNetwork *bool `json:"open_to_network,omitzero"`
	// Either kind of group opens the port.
	TargetGroups          []BackendGroup `json:"target_groups,omitzero"`
	NetworkEndpointGroups []BackendGroup `json:"network_endpoint_groups,omitzero"`
}

// ListenAddress returns the HOST:PORT on which Serve's proxies should listen. The options may be nil.
func (o *ServeOptions) ListenAddress(headIP string) string {
	options, host := orZero(o), "127.0.0.1"
	switch {
	case net.ParseIP(headIP).IsLoopback():
		// The nodes share one machine, where each has a loopback address of its own.
		host = headIP
	case orZero(options.OpenToNetwork) || len(o.BackendGroups()) > 0:
		host = "0.0.0.0"
	}
	return net.JoinHostPort(host, strconv.Itoa(o.ListenPort()))
}

// ListenPort returns the port of Serve's proxies. The options may be nil.
func (o *ServeOptions) ListenPort() int { return cmp.Or(orZero(orZero(o).Port), DefaultServePort) }

func (o *ServeOptions) check() error {
	if o == nil || o.Port == nil {
		return nil
	}
	return checkRange("serve.port", *o.Port, 1, MaxPort)
}

// ServiceSpec is a rayfleet_service.
type ServiceSpec struct {
	Identity
	Revision ServiceRevision `json:"revision"`
	// Fallback is the last revision that was healthy before this one, if any was. It is deployed again if this one fails.
	Fallback *ServiceRevision `json:"fallback,omitzero"`
	// WorkingDir, Excludes and UseGitignore made the revision's package, and WorkingDirDigest covers what is in it.
	WorkingDir       string    `json:"working_dir,omitzero"`
	Excludes         []string  `json:"excludes,omitzero"`
	UseGitignore     *bool     `json:"use_gitignore,omitzero"`
	WorkingDirDigest string    `json:"working_dir_digest,omitzero"`
	Timeouts         *Timeouts `json:"timeouts,omitzero"`
}

// ServiceRevision is one configuration of a service's Serve application.
type ServiceRevision struct {
	// ID is new with each edit, even one that returns to an earlier configuration.
	ID          string `json:"id"`
	ImportPath  string `json:"import_path"`
	RoutePrefix string `json:"route_prefix"`
	// Package is the digest of the zipped working directory.
	Package Digest `json:"package,omitzero"`
	// RuntimeEnv, Args and Deployments are as the user wrote them.
	RuntimeEnv  string `json:"runtime_env,omitzero"`
	Args        string `json:"args,omitzero"`
	Deployments string `json:"deployments,omitzero"`
}

// Check refuses a document that Terraform cannot have written.
func (s ServiceSpec) Check() error {
	if s.Revision.ID == "" || s.Revision.ImportPath == "" {
		return errors.New("it has no revision or no import path")
	}
	if env := s.Revision.RuntimeEnv; env != "" && !json.Valid([]byte(env)) {
		return errors.New("its runtime_env is not JSON")
	}
	return CheckName(s.Name)
}

// RevisionByID returns the spec's own revision, unless the ID is that of its fallback.
func (s ServiceSpec) RevisionByID(id string) ServiceRevision {
	if s.Fallback != nil && s.Fallback.ID == id {
		return *s.Fallback
	}
	return s.Revision
}

// HasServices reports whether any service is declared. A service keeps its cluster awake.
func (s Specs) HasServices() bool {
	for _, spec := range s.Services {
		if !spec.Deleting {
			return true
		}
	}
	return false
}

// ServiceStatus is the state of a service.
type ServiceStatus string

// The statuses of a service.
const (
	// ServiceDeploying lasts until a new revision, or the application in a new Ray session, is healthy.
	ServiceDeploying ServiceStatus = "deploying"
	ServiceHealthy   ServiceStatus = "healthy"
	// ServiceUnhealthy is for a revision that has been healthy, and is not now.
	ServiceUnhealthy ServiceStatus = "unhealthy"
	// ServiceFailed is for a revision that has never been healthy. The fallback may be running in its place.
	ServiceFailed    ServiceStatus = "failed"
	ServiceSuspended ServiceStatus = "suspended"
	ServiceDeleting  ServiceStatus = "deleting"
)

// ServiceStatuses are those of a service that has not been deleted.
var ServiceStatuses = []ServiceStatus{ServiceDeploying, ServiceHealthy, ServiceUnhealthy, ServiceFailed, ServiceSuspended}

// ServiceRecord is the autoscaler's record of one service.
type ServiceRecord struct {
	CreationID string `json:"creation_id"`
	// Revision is the one that Serve should run, in Session. It is empty while the application should be absent.
	Revision string `json:"revision,omitzero"`
	Session  string `json:"session,omitzero"`
	// Status and Message describe that revision, and have held since Since. The status is never ServiceFailed: see Failure.
	Status  ServiceStatus `json:"status"`
	Message string        `json:"message,omitzero"`
	Since   time.Time     `json:"since"`
	// Sent says that Serve has accepted the revision, or the removal. ConfigDigest is how Serve then described the application.
	Sent         bool   `json:"sent,omitzero"`
	ConfigDigest string `json:"config_digest,omitzero"`
	// Address is the ListenAddress that the cluster had then.
	Address string `json:"address,omitzero"`
	// RetryAt is when a revision that was once healthy, and that Serve has given up on, is deployed again.
	RetryAt time.Time `json:"retry_at,omitzero"`
	// StopsFirst says that old replicas stop before their replacements start, because the limits have no room for one more.
	StopsFirst bool `json:"stops_first,omitzero"`
	// LastHealthy is the last revision that was healthy.
	LastHealthy string `json:"last_healthy,omitzero"`
	// Failure is set if the spec's revision has failed without ever being healthy.
	Failure *ServiceFailure `json:"failure,omitzero"`
}

// ServiceFailure is why a revision could not be deployed.
type ServiceFailure struct {
	Revision string `json:"revision"`
	// Message has the traceback, if there is one.
	Message string `json:"message"`
}

// StatusOf returns the status of a spec's revision, which the record may not have reached yet.
func (r ServiceRecord) StatusOf(spec ServiceSpec) (status ServiceStatus, message string) {
	switch {
	case spec.Deleting:
		return ServiceDeleting, ""
	case r.CreationID != spec.CreationID:
		return ServiceDeploying, ""
	case r.Status == ServiceSuspended:
		return ServiceSuspended, ""
	case r.Failure != nil && r.Failure.Revision == spec.Revision.ID:
		return ServiceFailed, r.Failure.Message
	case r.Revision != spec.Revision.ID:
		return ServiceDeploying, ""
	default:
		return r.Status, r.Message
	}
}

// ServeReport is what the autoscaler reports of Serve, if the cluster has services.
type ServeReport struct {
	// URL is that of the head's proxy, without a path. It is empty until Serve runs.
	URL      string          `json:"url,omitzero"`
	Services []ServiceReport `json:"services,omitempty"`
	// Unreachable says that Serve has not answered lately.
	Unreachable bool `json:"unreachable,omitzero"`
	// Withdrawn are the creation IDs of the deleted services whose applications are gone.
	Withdrawn []string `json:"withdrawn,omitempty"`
}

// ServiceReport is the part of a service's state that the metrics show.
type ServiceReport struct {
	Name   string        `json:"name"`
	Status ServiceStatus `json:"status"`
	// Replicas counts those that take requests, in all deployments, and TargetReplicas those that Serve wants.
	Replicas       int `json:"replicas"`
	TargetReplicas int `json:"target_replicas"`
}
