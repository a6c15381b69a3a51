package autoscale

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/decide"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/jobs"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/clock"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/dir"
)

// slowStore takes longer for a download than an action may last.
type slowStore struct{ store.Store }

func (s slowStore) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	if !(clock.System{}).Pause(ctx, 2*callTimeout) {
		return nil, store.Absent, ctx.Err()
	}
	return s.Store.Get(ctx, key)
}

type submissions struct {
	RayJobs
	workingDirs []string
}

func (s *submissions) Submit(_ context.Context, _ string, _ fleet.JobRun, workingDir []byte) error {
	s.workingDirs = append(s.workingDirs, string(workingDir))
	return nil
}

type inSession struct {
	Ray
	session string
}

func (r inSession) Session(context.Context) (string, error) { return r.session, nil }

func TestAnAttemptIsNotSubmittedToALaterSession(t *testing.T) {
	ray := &submissions{}
	e := newExecutor(&background{}, Config{Jobs: ray, Ray: inSession{session: "second"}}, &lease{}, func() {})
	if err := e.submit(t.Context(), jobs.Action{Session: "first"}, fleet.JobSpec{}); err == nil || len(ray.workingDirs) > 0 {
		t.Errorf("Ray has got %d submissions (%v)", len(ray.workingDirs), err)
	}
}

func TestSlowPackageDownloadIsReusedByTheNextSubmission(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		docs, ray := store.Cluster{Store: slowStore{dir.New(t.TempDir())}, Name: "test"}, &submissions{}
		if err := docs.PutJobPackage(t.Context(), "job", []byte("zip")); err != nil {
			t.Fatal(err)
		}
		spec := fleet.JobSpec{Identity: fleet.Identity{Name: "job"}, Run: fleet.JobRun{Package: store.DigestOf([]byte("zip"))}}
		calls := &background{Clock: clock.System{}, ctx: t.Context()}
		a := newExecutor(calls, Config{Jobs: ray, Ray: inSession{}}, &lease{docs: docs}, func() {})
		wanted := decide.Actions{Jobs: []jobs.Action{{Verb: jobs.Submit, Job: "job", SubmissionID: "job-1"}}}
		for try := range 2 {
			a.start(a.due(wanted), decide.Snapshot{Now: time.Now(), Specs: fleet.Specs{Jobs: map[string]fleet.JobSpec{"job": spec}}})
			calls.running.Wait()
			if len(ray.workingDirs) != try || try == 1 && ray.workingDirs[0] != "zip" {
				t.Fatalf("after try %d, Ray has got %q; the failures are %v", try+1, ray.workingDirs, a.failures())
			}
			time.Sleep(repeatAfter)
		}
		if a.due(decide.Actions{}); len(a.packages) > 0 {
			t.Error("the package is still held in memory")
		}
	})
}
