package lifecycle

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// balance gives the cluster a healthy service and a registered worker, and returns the ledger that says so.
func (f *fixture) balance() fleet.Ledger {
	const group = cloudtest.TargetGroup
	f.fake.AddBackendGroup(group)
	f.must(f.EditSpec(f.Context(), func(spec *fleet.ClusterSpec) {
		spec.Serve = &fleet.ServeOptions{TargetGroups: []fleet.BackendGroup{group}}
	}))
	write(f, f.Docs.Service("api"), fleet.ServiceSpec{
		Identity: fleet.Identity{ClusterID: f.Owner.Cluster.ID, Name: "api"}, Revision: fleet.ServiceRevision{ID: "1", ImportPath: "app:model"},
	})
	proxy := fleet.Proxy{VM: f.launchWorker(), Port: fleet.DefaultServePort}
	f.must(f.fake.Register(f.Context(), group, proxy))
	ledger := fleet.Ledger{
		ClusterID: f.Owner.Cluster.ID, Lease: fleet.Lease{Epoch: 1},
		Services: map[string]fleet.ServiceRecord{"api": {Revision: "1", Status: fleet.ServiceHealthy}},
		Balancing: fleet.Balancing{Admitted: true, Registrations: []fleet.Registration{
			{Target: fleet.Target{Group: group, Proxy: proxy}, Health: fleet.TargetHealth{State: fleet.TargetHealthy}},
		}},
	}
	write(f, f.Docs.Ledger(), ledger)
	return ledger
}

func TestAWaitForTheLoadBalancerSaysWhatIsMissing(t *testing.T) {
	for want, edit := range map[string]func(*fleet.Ledger){
		"": func(*fleet.Ledger) {},
		"has not passed the health check of target group serve: open the port": func(ledger *fleet.Ledger) {
			ledger.Balancing.Registrations[0].Health = fleet.TargetHealth{State: fleet.TargetUnhealthy, Detail: "open the port"}
		},
		"no proxy has been registered with target group serve": func(ledger *fleet.Ledger) { ledger.Lease.Epoch = 0 },
		"service api has failed; correct or remove": func(ledger *fleet.Ledger) {
			ledger.Balancing, ledger.Services["api"] = fleet.Balancing{}, fleet.ServiceRecord{Failure: &fleet.ServiceFailure{Revision: "1"}}
		},
	} {
		withFixture(t, func(f *fixture) {
			ledger := f.balance()
			edit(&ledger)
			write(f, f.Docs.Ledger(), ledger)
			if err := f.AwaitLoadBalancers(f.Context()); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
				f.Errorf("the wait gave %v, want %q", err, want)
			}
		})
	}
}

func TestDestroyDrainsJustItsOwnTargetsFirst(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.balance()
		ids, err := f.fake.Launch(f.Context(), cloud.RequestFor(cloudtest.NewOwner(), fleet.Lease{}, fleet.Launch{Token: "other", Count: 1}))
		f.must(errors.Join(err, f.fake.Register(f.Context(), cloudtest.TargetGroup, fleet.Proxy{VM: ids[0]})))
		destroyed := make(chan error)
		go func() { destroyed <- f.Destroy(f.Context()) }()
		time.Sleep(fleet.TargetDrainTime - time.Second)
		f.requireVMs(3)
		targets := f.fake.Targets(cloudtest.TargetGroup)
		f.must(<-destroyed)
		f.requireVMs(1)
		if _, kept := targets[fleet.Proxy{VM: ids[0]}]; !kept || len(targets) != 1 {
			f.Errorf("the targets were %v", targets)
		}
	})
}

func TestALoadBalancerThatHangsKeepsNoVM(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.balance()
		f.fake.Inject(cloudtest.Faults{BeforeLoadBalancer: func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		}})
		if err := f.Destroy(f.Context()); err == nil || !strings.Contains(err.Error(), "destroy again") {
			f.Fatalf("the destroy gave %v", err)
		}
		f.requireVMs(0)
		f.fake.Inject(cloudtest.Faults{})
		f.must(f.Destroy(f.Context()))
		if targets := f.fake.Targets(cloudtest.TargetGroup); len(targets) > 0 {
			f.Errorf("the targets %v are left", targets)
		}
	})
}

func TestARefusalBlocksADestroyOnlyWhileTheSpecNamesTheGroup(t *testing.T) {
	denied := cloud.Refuse(cloud.Forbidden, "AccessDenied")
	for name, c := range map[string]struct {
		failure          error
		dropped, blocked bool
	}{
		"a refusal for a dropped group": {denied, true, false},
		"a refusal for a named group":   {denied, false, true},
		"an outage for a dropped group": {errors.New("outage"), true, true},
	} {
		withFixture(t, func(f *fixture) {
			f.balance()
			if c.dropped {
				f.must(f.EditSpec(f.Context(), func(spec *fleet.ClusterSpec) { spec.Serve = nil }))
			}
			f.fake.Inject(cloudtest.Faults{BeforeLoadBalancer: func(context.Context) error { return c.failure }})
			if err := f.Destroy(f.Context()); (err != nil) != c.blocked {
				f.Errorf("after %s the destroy gave %v", name, err)
			}
			f.requireVMs(0)
		})
	}
}
