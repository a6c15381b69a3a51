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

func (r *rig) refusing(refusal error) Cluster {
	return Backend{Store: refusingStore{r.Docs.Store, refusal}, Cloud: r.fake}.Cluster(r.Owner)
}

// keepReporting plays a live autoscaler until the returned function is called.
func (r *rig) keepReporting(report fleet.Report) (stop func()) {
	var stopped atomic.Bool
	ended := make(chan struct{})
	r.report(report)
	go func() {
		defer close(ended)
		for ; !stopped.Load(); time.Sleep(fleet.ReportInterval) {
			r.report(report)
		}
	}()
	return func() {
		stopped.Store(true)
		<-ended
	}
}

func (r *rig) requireError(err error, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			r.Fatalf("got %v, want an error with %q", err, part)
		}
	}
}

func (r *rig) addJob(record fleet.JobRecord) fleet.JobSpec {
	job := fleet.JobSpec{Identity: fleet.Identity{ClusterID: r.Owner.Cluster.ID, Name: "j"}, RunID: "run", Run: fleet.JobRun{Entrypoint: "true"}}
	write(r, r.Docs.Job("j"), job)
	write(r, r.Docs.Ledger(), fleet.Ledger{Jobs: map[string]fleet.JobRecord{"j": record}})
	return job
}

func TestStatusNamesAFullStoreBeforeTheReportIsStale(t *testing.T) {
	withRig(t, func(r *rig) {
		r.report(fleet.Report{})
		status, err := r.refusing(store.ErrUnwritable).Status(r.Context())
		if status.Phase != Degraded || !strings.Contains(status.Detail, store.ErrUnwritable.Error()) {
			r.Fatalf("the status is %+v (%v)", status, err)
		}
	})
}

func TestDestroyWithAFullStoreLeavesNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.launchWorker()
		job, full := r.addJob(fleet.JobRecord{RunID: "run", Attempt: &fleet.JobAttempt{}}), r.refusing(store.ErrUnwritable)
		if err := full.DeleteJob(r.Context(), job); !errors.Is(err, ErrJobNotStopped) {
			r.Fatalf("deleting a running job gave %v", err)
		}
		r.must(full.DeleteGroup(r.Context(), r.group))
		r.requireVMs(1)
		r.must(full.Destroy(r.Context()))
		r.requireVMs(0)
		if names, err := store.ClusterNames(r.Context(), r.Docs.Store); len(names) > 0 || err != nil {
			r.Fatalf("the store has %v (%v)", names, err)
		}
	})
}

func TestDestroyWithARefusingBucketTerminatesEveryVM(t *testing.T) {
	withRig(t, func(r *rig) {
		r.launchWorker()
		write(r, r.Docs.Ledger(), fleet.Ledger{Lease: fleet.Lease{Epoch: 1}, Launches: []fleet.Launch{{Token: "unanswered", Group: "a", Count: 1}}})
		// The autoscaler launches a worker whenever it can, which is for as long as its head runs.
		r.fake.Inject(cloudtest.Faults{BeforeList: func(context.Context) error {
			if vms, _ := r.fake.VMs(); len(vms) > 0 && cloud.VM.IsHead(vms[0]) {
				r.launchWorker()
			}
			return nil
		}})
		r.requireError(r.refusing(store.ErrDenied).Destroy(r.Context()), "every VM of the cluster was terminated", "access denied")
		r.requireVMs(0)
		r.must(r.Destroy(r.Context()))
	})
}

func TestARefusedDeletionKeepsTheVMsOfALiveAutoscalerAndNamesThem(t *testing.T) {
	withRig(t, func(r *rig) {
		worker, denied := r.launchWorker(), r.refusing(store.ErrDenied)
		defer r.keepReporting(fleet.Report{})()
		err := denied.Deleting(r.Context(), func() error { return denied.DeleteGroup(r.Context(), r.group) })
		r.requireError(err, "access denied", "still run: vm-001 (head), "+worker+" (a)", "terraform state rm")
		r.requireVMs(2)
	})
}

func TestADeletionWithNothingToStopDoesNotWaitForRay(t *testing.T) {
	for name, report := range map[string]fleet.Report{"stalled": {Stalled: "reading Ray's state: timeout"}, "about to stall": {}} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				defer r.keepReporting(report)()
				ctx, cancel := context.WithTimeout(r.Context(), 3*confirmationTimeout)
				defer cancel()
				r.must(r.DeleteJob(ctx, r.addJob(fleet.JobRecord{RunID: "run", Status: fleet.JobSucceeded})))
				r.must(r.DeleteGroup(ctx, r.group))
				// The tombstones undo whatever the autoscaler still starts, and status does not show them.
				specs, err := r.Specs(ctx)
				r.must(err)
				status, err := r.Status(ctx)
				if !specs.Groups["a"].Deleting || !specs.Jobs["j"].Deleting || len(status.Groups)+len(status.Jobs) > 0 || err != nil {
					r.Fatalf("the specs are %+v, and the status is %+v (%v)", specs, status, err)
				}
			})
		})
	}
}

func TestADeletionWaitsForAStalledAutoscalerWhileThereMayBeAVM(t *testing.T) {
	for name, arrange := range map[string]func(*rig){
		"a listed VM": func(r *rig) { r.launchWorker() },
		"a launch in flight": func(r *rig) {
			write(r, r.Docs.Ledger(), fleet.Ledger{Launches: []fleet.Launch{{Token: "unanswered", Group: "a", Count: 1}}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				arrange(r)
				defer r.keepReporting(fleet.Report{Stalled: "reading Ray's state: timeout"})()
				ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
				defer cancel()
				r.requireError(r.DeleteGroup(ctx, r.group), "stopped waiting for group a to drain")
			})
		})
	}
}
