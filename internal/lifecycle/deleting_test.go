package lifecycle

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// refusingStore refuses every write. Like a full disk it still deletes, unless the refusal is a bucket's.
type refusingStore struct {
	store.Store
	refusal error
}

func (s refusingStore) Put(context.Context, string, []byte, store.Version) (store.Version, error) {
	return store.Absent, s.refusal
}

func (s refusingStore) Delete(ctx context.Context, key string) error {
	if errors.Is(s.refusal, store.ErrDenied) {
		return s.refusal
	}
	return s.Store.Delete(ctx, key)
}

func (s refusingStore) CheckWrites() error { return s.refusal }

func (f *fixture) refusing(refusal error) Cluster {
	return Backend{Store: refusingStore{f.Docs.Store, refusal}, Cloud: f.fake}.Cluster(f.Owner)
}

// keepReporting plays a live autoscaler until the returned function is called.
func (f *fixture) keepReporting(report fleet.Report) (stop func()) {
	var stopped atomic.Bool
	ended := make(chan struct{})
	f.report(report)
	go func() {
		defer close(ended)
		for ; !stopped.Load(); time.Sleep(fleet.ReportInterval) {
			f.report(report)
		}
	}()
	return func() {
		stopped.Store(true)
		<-ended
	}
}

func (f *fixture) requireError(err error, parts ...string) {
	f.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			f.Fatalf("got %v, want an error with %q", err, part)
		}
	}
}

func (f *fixture) addJob(record fleet.JobRecord) fleet.JobSpec {
	job := fleet.JobSpec{Identity: fleet.Identity{ClusterID: f.Owner.Cluster.ID, Name: "j"}, RunID: "run", Run: fleet.JobRun{Entrypoint: "true"}}
	write(f, f.Docs.Job("j"), job)
	write(f, f.Docs.Ledger(), fleet.Ledger{Jobs: map[string]fleet.JobRecord{"j": record}})
	return job
}

func TestStatusNamesAFullStoreBeforeTheReportIsStale(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.report(fleet.Report{})
		status, err := f.refusing(store.ErrUnwritable).Status(f.Context())
		if status.Phase != Degraded || !strings.Contains(status.Detail, store.ErrUnwritable.Error()) {
			f.Fatalf("the status is %+v (%v)", status, err)
		}
	})
}

func TestDestroyWithAFullStoreLeavesNothing(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.launchWorker()
		job, full := f.addJob(fleet.JobRecord{RunID: "run", Attempt: &fleet.JobAttempt{}}), f.refusing(store.ErrUnwritable)
		if err := full.DeleteJob(f.Context(), job); !errors.Is(err, ErrJobNotStopped) {
			f.Fatalf("deleting a running job gave %v", err)
		}
		f.must(full.DeleteGroup(f.Context(), f.group))
		f.requireVMs(1)
		f.must(full.Destroy(f.Context()))
		f.requireVMs(0)
		if names, err := store.ClusterNames(f.Context(), f.Docs.Store); len(names) > 0 || err != nil {
			f.Fatalf("the store has %v (%v)", names, err)
		}
	})
}

func TestDestroyWithARefusingBucketTerminatesEveryVM(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.launchWorker()
		write(f, f.Docs.Ledger(), fleet.Ledger{Lease: fleet.Lease{Epoch: 1}, Launches: []fleet.Launch{{Token: "unanswered", Group: "a", Count: 1}}})
		// The autoscaler launches a worker whenever it can, which is for as long as its head runs.
		f.fake.Inject(cloudtest.Faults{BeforeList: func(context.Context) error {
			if vms, _ := f.fake.VMs(); len(vms) > 0 && cloud.VM.IsHead(vms[0]) {
				f.launchWorker()
			}
			return nil
		}})
		f.requireError(f.refusing(store.ErrDenied).Destroy(f.Context()), "every VM of the cluster was terminated", "access denied")
		f.requireVMs(0)
		f.must(f.Destroy(f.Context()))
	})
}

func TestARefusedDeletionKeepsTheVMsOfALiveAutoscalerAndNamesThem(t *testing.T) {
	withFixture(t, func(f *fixture) {
		worker, denied := f.launchWorker(), f.refusing(store.ErrDenied)
		defer f.keepReporting(fleet.Report{})()
		err := denied.Deleting(f.Context(), func() error { return denied.DeleteGroup(f.Context(), f.group) })
		f.requireError(err, "access denied", "still run: vm-001 (head), "+worker+" (a)", "terraform state rm")
		f.requireVMs(2)
	})
}

func TestADeletionWithNothingToStopDoesNotWaitForRay(t *testing.T) {
	for name, report := range map[string]fleet.Report{"stalled": {Stalled: "reading Ray's state: timeout"}, "about to stall": {}} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, func(f *fixture) {
				defer f.keepReporting(report)()
				ctx, cancel := context.WithTimeout(f.Context(), 3*confirmationTimeout)
				defer cancel()
				f.must(f.DeleteJob(ctx, f.addJob(fleet.JobRecord{RunID: "run", Status: fleet.JobSucceeded})))
				f.must(f.DeleteGroup(ctx, f.group))
				// The tombstones undo whatever the autoscaler still starts, and status does not show them.
				specs, err := f.Specs(ctx)
				f.must(err)
				status, err := f.Status(ctx)
				if !specs.Groups["a"].Deleting || !specs.Jobs["j"].Deleting || len(status.Groups)+len(status.Jobs) > 0 || err != nil {
					f.Fatalf("the specs are %+v, and the status is %+v (%v)", specs, status, err)
				}
			})
		})
	}
}

func TestADeletionWaitsForAStalledAutoscalerWhileThereMayBeAVM(t *testing.T) {
	for name, arrange := range map[string]func(*fixture){
		"a listed VM": func(f *fixture) { f.launchWorker() },
		"a launch in flight": func(f *fixture) {
			write(f, f.Docs.Ledger(), fleet.Ledger{Launches: []fleet.Launch{{Token: "unanswered", Group: "a", Count: 1}}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, func(f *fixture) {
				arrange(f)
				defer f.keepReporting(fleet.Report{Stalled: "reading Ray's state: timeout"})()
				ctx, cancel := context.WithTimeout(f.Context(), time.Minute)
				defer cancel()
				f.requireError(f.DeleteGroup(ctx, f.group), "stopped waiting for group a to drain")
			})
		})
	}
}
