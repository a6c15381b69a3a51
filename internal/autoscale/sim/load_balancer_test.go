package sim

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

const (
	balancesProxies rule = "the load balancer has the cluster's proxies, and no others"

	// targetGroup is every random cluster's. Like a group of addresses on AWS, it keeps the target of a terminated VM.
	targetGroup fleet.BackendGroup = "arn:aws:elasticloadbalancing:us-west-2:123456789012:targetgroup/serve/0f"
)

// proxies are on the head, and on each node that has a replica.
func (r *ray) proxies() (proxies []raystate.Proxy) {
	if r == nil || r.controller() == "" {
		return nil
	}
	vms := map[string]bool{r.head.ID: true}
	for _, app := range r.serve.apps {
		for _, p := range app.replicas {
			if p.on != nil && p.on[0].vm != nil && p.on[0].vm.runs() {
				vms[p.on[0].vm.ID] = true
			}
		}
	}
	for _, vm := range slices.Sorted(maps.Keys(vms)) {
		proxies = append(proxies, raystate.Proxy{VM: vm, Healthy: true})
	}
	return proxies
}

func (c cloudClient) CheckBackendGroups(context.Context, []fleet.BackendGroup, []fleet.Zone) error {
	return nil
}

func (c cloudClient) Register(ctx context.Context, _ fleet.BackendGroup, proxy fleet.Proxy) error {
	compute := &c.p.compute
	_, err := write(ctx, c.p, &compute.service, func() (bool, error) {
		if !slices.ContainsFunc(compute.vms, func(v *vm) bool { return v.ID == proxy.VM && v.runs() }) {
			return false, cloud.Refuse(cloud.BadRequest, "%s does not run", proxy.VM)
		}
		c.p.tracef("%s registers %s", c.p.name, proxy.VM)
		compute.targets = fleet.Merge(compute.targets, map[string]bool{proxy.VM: true})
		return true, nil
	})
	return err
}

func (c cloudClient) Deregister(ctx context.Context, _ cloud.Owner, _ fleet.BackendGroup, proxies []fleet.Proxy) error {
	return do(ctx, c.p, &c.p.compute.service, func() {
		for _, proxy := range proxies {
			c.p.tracef("%s deregisters %s", c.p.name, proxy.VM)
			delete(c.p.compute.targets, proxy.VM)
		}
	})
}

func (c cloudClient) TargetHealth(ctx context.Context, _ fleet.BackendGroup, proxies []fleet.Proxy) (map[fleet.Proxy]fleet.TargetHealth, error) {
	return read(ctx, c.p, &c.p.compute.service, func() (map[fleet.Proxy]fleet.TargetHealth, error) {
		healths, answering := map[fleet.Proxy]fleet.TargetHealth{}, raystate.Serve{Proxies: c.p.ray().proxies()}
		for _, proxy := range proxies {
			health := fleet.TargetHealth{State: fleet.TargetUnhealthy}
			if !c.p.compute.targets[proxy.VM] {
				health.State = fleet.TargetAbsent
			} else if answering.HasHealthyProxy(proxy.VM) {
				health.State = fleet.TargetHealthy
			}
			healths[proxy] = health
		}
		return healths, nil
	})
}

// wrongTargets says how the load balancer's targets differ from the proxies that should get requests, or is empty.
func (w *world) wrongTargets(specs fleet.Specs, r *ray) string {
	if r == nil {
		// A head that stops while the API fails leaves its targets to the next head, or to the destroy.
		return ""
	}
	var wanted []string
	if w.ledger.Balancing.Admitted && specs.HasServices() && !specs.Cluster.Suspension.On {
		for _, proxy := range r.proxies() {
			if _, departing := w.ledger.Removals[proxy.VM]; !departing {
				wanted = append(wanted, proxy.VM)
			}
		}
	}
	if targets := slices.Sorted(maps.Keys(w.compute.targets)); !slices.Equal(targets, wanted) {
		return fmt.Sprintf("the targets are %v, and should be %v", targets, wanted)
	}
	return ""
}
