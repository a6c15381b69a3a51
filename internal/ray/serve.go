package ray

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/wire"
)

const (
	servePath = "/api/serve/applications/"
	// Ray deletes a package that no actor uses ten minutes after it was last asked for. A service without replicas still needs its own.
	keepPackagesEvery = time.Minute
	// A request can fail if the proxy closes an idle connection before a load balancer does. Google Cloud's keep theirs for 600 seconds.
	keepAliveSeconds = 620
	// stopsFirstNamespace is where the patched controller reads whether a service lacks room for one more replica.
	stopsFirstNamespace = "rayfleet_stops_first"
)

// Serve talks to Ray Serve's API.
type Serve struct {
	dashboard *Jobs
	// writing keeps two changes from undoing each other, because each sends the whole configuration.
	writing sync.Mutex

	// Only Read uses these.
	patch          patchState
	packagesKeptAt time.Time
}

// NewServe returns a client that shares the connections of the Jobs API's.
func NewServe(dashboard *Jobs) *Serve { return &Serve{dashboard: dashboard} }

func (s *Serve) details(ctx context.Context) (details serveDetails, err error) {
	answer, err := s.dashboard.call(ctx, http.MethodGet, servePath, nil)
	if err == nil {
		err = json.Unmarshal(answer, &details)
	}
	if err != nil {
		return details, fmt.Errorf("reading Serve's state: %w", err)
	}
	return details, nil
}

// Read returns Serve's state without its At. It is not safe for concurrent use.
func (s *Serve) Read(ctx context.Context) (raystate.Serve, error) {
	session, err := s.dashboard.control.Session(ctx)
	if err != nil {
		return raystate.Serve{}, err
	}
	details, err := s.details(ctx)
	if hasStatus(err, http.StatusNotImplemented) {
		return raystate.Serve{Session: session, Missing: `the head's Ray lacks Serve's packages; add "serve" to the cluster's ray_extras, ` +
			`or install ray[serve] in its image, and then launch a new head by applying with suspend = true and again without it`}, nil
	}
	state := details.state()
	if state.Session = session; err != nil || state.Controller == "" {
		return state, err
	}
	if s.patch.controller != state.Controller || s.patch.state == raystate.PatchAbsent || s.patch.state == raystate.PatchRunning {
		patch, err := s.readPatch(ctx, state.Controller)
		if err != nil {
			return state, err
		}
		s.patch = patch
	}
	state.Patch, state.PatchFailure = s.patch.state, s.patch.failure
	return state, s.keepPackages(ctx, details, state.Applications)
}

// keepPackages clears the ConfigDigest of an application whose package is gone, so that it is deployed again.
func (s *Serve) keepPackages(ctx context.Context, details serveDetails, apps map[string]raystate.Application) error {
	if time.Since(s.packagesKeptAt) < keepPackagesEvery {
		return nil
	}
	keptAt := time.Now()
	for name, app := range apps {
		uploaded, isUploaded := strings.CutPrefix(details.Applications[name].fields().RuntimeEnv.WorkingDir, packageScheme)
		if !app.OfService || !isUploaded {
			continue
		}
		if _, err := s.dashboard.call(ctx, http.MethodGet, packagesPath+uploaded, nil); hasStatus(err, http.StatusNotFound) {
			app.ConfigDigest, keptAt = "", time.Time{}
			apps[name] = app
		} else if err != nil {
			return fmt.Errorf("keeping the working_dir of service %s in Ray: %w", name, err)
		}
	}
	s.packagesKeptAt = keptAt
	return nil
}

// serveConfig replaces all that Serve has from earlier configurations. Serve reads the HTTP options only when it starts.
type serveConfig struct {
	ProxyLocation  string            `json:"proxy_location"`
	HTTPOptions    httpOptions       `json:"http_options"`
	TargetCapacity *float64          `json:"target_capacity,omitempty"`
	Applications   []json.RawMessage `json:"applications"`
}

func (s *Serve) put(ctx context.Context, config serveConfig) error {
	body, err := json.Marshal(config)
	if err == nil {
		_, err = s.dashboard.call(ctx, http.MethodPut, servePath, body)
	}
	if answer, ok := errors.AsType[*statusError](err); ok && answer.status == http.StatusBadRequest {
		return fmt.Errorf("%w: %s", raystate.ErrServeRejected, answer.text)
	}
	return err
}

// Start starts Serve with proxies on a HOST:PORT, unless it runs already.
func (s *Serve) Start(ctx context.Context, address string) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	details, err := s.details(ctx)
	if err != nil || details.Controller.WorkerID != "" {
		return err
	}
	host, portText, err := net.SplitHostPort(address)
	port, portErr := strconv.Atoi(portText)
	if err = errors.Join(err, portErr); err != nil {
		return err
	}
	options := httpOptions{Host: host, Port: port, KeepAliveSeconds: keepAliveSeconds}
	return s.put(ctx, serveConfig{ProxyLocation: "EveryNode", HTTPOptions: options, Applications: []json.RawMessage{}})
}

// Shutdown stops Serve, unless it has an application that Rayfleet has not deployed.
func (s *Serve) Shutdown(ctx context.Context) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	details, err := s.details(ctx)
	if err != nil {
		return err
	}
	for name, app := range details.state().Applications {
		if app.IsDeployedByHand() {
			return fmt.Errorf("it runs the application %s, which was deployed by hand", name)
		}
	}
	_, err = s.dashboard.call(ctx, http.MethodDelete, servePath, nil)
	return err
}

// Deploy sets a service's application, and leaves the others as they are. It returns the ConfigDigest that Read will give.
// It fails with raystate.ErrServeRejected if a retry cannot help.
func (s *Serve) Deploy(ctx context.Context, name string, revision fleet.ServiceRevision, workingDir []byte, stopsFirst bool) (digest string, err error) {
	var uri string
	if revision.Package != "" {
		if uri, err = s.dashboard.upload(ctx, revision.Package, workingDir); err != nil {
			return "", err
		}
	}
	config, err := applicationOf(name, revision, uri)
	if err != nil {
		return "", fmt.Errorf("%w: %w", raystate.ErrServeRejected, err)
	}
	encoded, err := json.Marshal(config)
	if err != nil {
		return "", err
	}
	request := &wire.PutValueRequest{Namespace: []byte(stopsFirstNamespace), Key: []byte(name), Value: strconv.AppendBool(nil, stopsFirst), Overwrite: true}
	if _, err := wire.NewInternalKVGcsServiceClient(s.dashboard.control.conn).InternalKVPut(ctx, request); err != nil {
		return "", fmt.Errorf("telling Serve how to replace replicas: %w", err)
	}
	if err := s.replace(ctx, name, encoded); err != nil {
		return "", err
	}
	details, err := s.details(ctx)
	return details.Applications[name].configDigest(), err
}

// Remove deletes a service's application, and leaves the others as they are. It succeeds if there is none.
func (s *Serve) Remove(ctx context.Context, name string) error { return s.replace(ctx, name) }

// replace sends Serve's present configuration, with the named application's replaced by those given.
func (s *Serve) replace(ctx context.Context, name string, with ...json.RawMessage) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	details, err := s.details(ctx)
	switch {
	case err != nil:
		return err
	case len(with) == 0 && !details.Applications[name].state(name).OfService:
		return nil
	case details.Controller.WorkerID == "":
		return errors.New("something has shut Serve down")
	}
	config := serveConfig{
		ProxyLocation: details.ProxyLocation, HTTPOptions: details.HTTPOptions, TargetCapacity: details.TargetCapacity,
		Applications: append([]json.RawMessage{}, with...),
	}
	for _, other := range slices.Sorted(maps.Keys(details.Applications)) {
		if app := details.Applications[other]; other != name && app.isConfigured() {
			config.Applications = append(config.Applications, app.Config)
		}
	}
	return s.put(ctx, config)
}
