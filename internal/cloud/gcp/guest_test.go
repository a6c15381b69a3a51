package gcp_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/gcp"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/gcp/gcptest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// enter opens the project as its first VM does.
func (p project) enter(t *testing.T, metadataURL string) (project, cloud.Host) {
	t.Helper()
	t.Setenv("RAYFLEET_ROOT", t.TempDir())
	t.Setenv("RAYFLEET_METADATA", metadataURL)
	documents, vms, host, err := gcp.OnVM(t.Context(), seedOf(t, p.Instances()[0].UserData))
	if err != nil {
		t.Fatal(err)
	}
	p.store, p.vms = documents, vms
	return p, host
}

func TestHeadReadsItsIdentityAndUsesItsServiceAccount(t *testing.T) {
	p := newProject(t)
	head, worker := p.request(t, small, 1), p.request(t, small, 1)
	head.Tags.Group = fleet.HeadGroup
	id := p.launch(t, head)[0]
	before := p.Calls()
	inside, host := p.enter(t, p.MetadataURL(id))

	vms, err := inside.vms.List(t.Context(), p.owner)
	if self := host.Self(); err != nil || self.ID != id || self.IP != vms[0].IP || self.Tags != head.Tags || self.Hostname+"."+vms[0].Zone != id {
		t.Fatalf("the VM is %+v to itself, and listed as %+v: %v", self, vms, err)
	}
	if err := errors.Join(inside.store.Create(t.Context()), inside.vms.Terminate(t.Context(), inside.launch(t, worker))); err != nil {
		t.Error(err)
	}
	for _, request := range p.Requests()[before:] {
		if request.Token != gcptest.TokenOf(gcptest.HeadAccount) {
			t.Errorf("the head made the call %+v", request)
		}
	}
}

// errorOf keeps the error of a document's Read or ReadOrZero.
func errorOf[T any](_ T, _ store.Version, err error) error { return err }

func TestExampleRolesMatchNodesCalls(t *testing.T) {
	p := newProject(t)
	request := p.request(t, small, 1)
	asWorker, _ := p.enter(t, p.MetadataURL(p.launch(t, request)[0]))
	request = p.request(t, small, 1)
	request.Tags.Group = fleet.HeadGroup
	headID := p.launch(t, request)[0]
	asHead, _ := p.enter(t, p.MetadataURL(headID))
	ctx, head, worker := t.Context(), store.Cluster{Store: asHead.store, Name: "test"}, store.Cluster{Store: asWorker.store, Name: "test"}

	if err := errorOf(worker.Python().Read(ctx)); !errors.Is(err, store.ErrDenied) {
		t.Errorf("to a worker, a missing document is %v", err)
	}
	if err := errorOf(head.Python().Read(ctx)); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("to the head, a missing document is %v", err)
	}
	_, pythonErr := head.Python().Write(ctx, fleet.Python{Version: "3.12"}, store.Absent)
	_, logErr := worker.Log("vm").Write(ctx, fleet.NodeLog{}, store.Overwrite)
	logged, listErr := head.LoggedVMs(ctx)
	if err := errors.Join(pythonErr, logErr, listErr, errorOf(worker.Python().Read(ctx)), errorOf(head.Log("vm").Read(ctx))); err != nil || len(logged) != 1 {
		t.Errorf("the head lists the logs %v: %v", logged, err)
	}

	_, pythonErr = worker.Python().Write(ctx, fleet.Python{}, store.Overwrite)
	if _, listErr = worker.LoggedVMs(ctx); !errors.Is(pythonErr, store.ErrDenied) || !errors.Is(listErr, store.ErrDenied) {
		t.Errorf("a worker's write gave %v, and its listing %v", pythonErr, listErr)
	}
	wantRefusal(t, asWorker.vms.Terminate(ctx, []string{headID}), cloud.Forbidden, "compute.instances.delete")
}

func TestSecretsAndRegistries(t *testing.T) {
	p := newProject(t)
	_, host := p.enter(t, p.MetadataURL(p.launch(t, p.request(t, small, 1))[0]))
	p.Fail("secretmanager.projects.secrets.versions.access", gcptest.Fault{Status: http.StatusServiceUnavailable})
	for _, reference := range []string{p.PutSecret("hf", "a\nvalue"), "projects/test-project/secrets/hf", "projects/test-project/secrets/hf/versions/1"} {
		if value, err := host.Secret(t.Context(), reference); err != nil || value != "a\nvalue" {
			t.Errorf("%s is %q: %v", reference, value, err)
		}
	}
	_, err := host.Secret(t.Context(), "missing")
	wantRefusal(t, err, cloud.BadRequest, "secrets/missing/versions/latest")
	if _, err := host.Secret(t.Context(), "pasted secret!"); err == nil || strings.Contains(err.Error(), "pasted") {
		t.Errorf("a value in place of a reference gave %v", err)
	}

	ours := cloud.Login{User: "oauth2accesstoken", Password: gcptest.TokenOf(gcptest.WorkerAccount)}
	for registry, want := range map[string]bool{
		gcptest.Registry: true, "eu.gcr.io": true, "docker.io": false, "notgcr.io": false, "us-docker.pkg.dev.example.com": false,
	} {
		if login, err := host.RegistryLogin(t.Context(), registry); err != nil || (login != nil) != want || want && *login != ours {
			t.Errorf("%s gave %v: %v", registry, login, err)
		}
	}
}

func TestAwaitNoticeRetriesAfterFailure(t *testing.T) {
	p := newProject(t)
	id := p.launch(t, p.request(t, small, 1))[0]
	target, err := url.Parse(p.MetadataURL(id))
	if err != nil {
		t.Fatal(err)
	}
	var asked atomic.Int32
	flaky := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/preempted") && asked.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		if r.FormValue("wait_for_change") == "true" {
			p.GiveNotice(id)
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	defer flaky.Close()
	_, host := p.enter(t, flaky.URL)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := host.AwaitNotice(cancelled); !errors.Is(err, context.Canceled) {
		t.Errorf("a wait that was cancelled gave %v", err)
	}
	start := time.Now()
	if at, err := host.AwaitNotice(t.Context()); err != nil || at.Before(start.Add(2*time.Minute)) || asked.Load() != 3 {
		t.Errorf("after %d requests the VM ends at %v: %v", asked.Load(), at, err)
	}
}
