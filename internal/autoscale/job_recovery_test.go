package autoscale

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/clock"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// recoveringJobs is the Jobs API of a new head.
type recoveringJobs struct {
	RayJobs
	down      error
	submitted []string
}

func (r *recoveringJobs) List(context.Context) ([]fleet.RayJob, error) {
	return []fleet.RayJob{
		{Status: fleet.JobRunning}, {SubmissionID: "done", Status: fleet.JobSucceeded},
		{SubmissionID: "by-hand", Status: fleet.JobRunning}, {SubmissionID: "other", Status: fleet.JobPending},
	}, r.down
}

func (r *recoveringJobs) Submit(_ context.Context, id string, _ fleet.JobRun, _ []byte) error {
	r.submitted = append(r.submitted, id)
	return nil
}

func TestRaysJobManagerIsStartedOnceAfterEachRecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ray := &recoveringJobs{}
		jobs := newJobRecovery(&background{Clock: clock.System{}, ctx: t.Context()}, ray)
		followUntilSettled := func(recovery fleet.Recovery, want ...string) (err error) {
			t.Helper()
			for range 100 {
				err = jobs.follow(recovery, time.Now())
				time.Sleep(time.Second)
				synctest.Wait()
			}
			if !slices.Equal(ray.submitted, want) {
				t.Fatalf("submitted %q, want %q", ray.submitted, want)
			}
			return err
		}
		if err := errors.Join(followUntilSettled(fleet.Recovery{}), followUntilSettled(fleet.Recovery{At: time.Now()}, "by-hand")); err != nil {
			t.Fatal(err)
		}
		second := fleet.Recovery{At: time.Now()}
		ray.down = errors.New("no agent")
		if err := followUntilSettled(second, "by-hand"); !errors.Is(err, ray.down) {
			t.Fatalf("the problem is %v", err)
		}
		ray.down = nil
		if err := followUntilSettled(second, "by-hand", "by-hand"); err != nil {
			t.Fatal(err)
		}
	})
}
