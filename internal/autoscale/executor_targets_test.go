package autoscale

import (
	"context"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/cloudtest"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func TestOnlyARefusalEndsTheDeregistrationFromADroppedGroup(t *testing.T) {
	for failure, left := range map[error]int{cloud.Refuse(cloud.Forbidden, "AccessDenied"): 0, errOutage: 1} {
		withRig(t, func(r *rig) {
			target := fleet.Target{Group: cloudtest.TargetGroup, Proxy: fleet.Proxy{VM: "head", IP: "10.0.0.1", Port: fleet.DefaultServePort}}
			write(r, r.docs.Ledger(), fleet.Ledger{
				ClusterID: r.head.Tags.Cluster.ID, Lease: fleet.Lease{Epoch: 1}, Balancing: fleet.Balancing{Registrations: []fleet.Registration{{Target: target}}},
			})
			r.cloud.Inject(cloudtest.Faults{BeforeLoadBalancer: func(context.Context) error { return failure }})
			r.start()
			if r.after(time.Minute, 0, 0); len(r.report().Problems) != 1 {
				r.Fatalf("at first the problems are %q", r.report().Problems)
			}
			r.after(4*time.Minute, 0, 0)
			ledger, _, err := r.docs.Ledger().ReadOrZero(r.Context())
			if problems := r.report().Problems; err != nil || len(ledger.Balancing.Registrations) != left || len(problems) != left {
				r.Errorf("after %v the ledger has %+v (%v), and the problems are %q", failure, ledger.Balancing, err, problems)
			}
		})
	}
}
