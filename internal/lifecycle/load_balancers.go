package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const (
	// healthCheckTimeout allows for the clouds' default health checks, and for a new grant, which Google Cloud may take seven minutes to apply.
	healthCheckTimeout = 10 * time.Minute
	// correctionTimeout gives the same apply time to correct another service that an earlier apply left failed.
	correctionTimeout = 30 * time.Second
	// deregisterTimeout keeps a load balancer's API from holding up the termination of VMs.
	deregisterTimeout = 30 * time.Second
)

// TargetStatus is a proxy in a load balancer.
type TargetStatus struct {
	fleet.Target
	State fleet.TargetState `json:"state"`
	// Detail says why a target is unhealthy, or is empty.
	Detail string `json:"detail"`
}

func (o observation) targets() []TargetStatus {
	targets := []TargetStatus{}
	for _, r := range o.balancing().Staying() {
		targets = append(targets, TargetStatus{r.Target, r.Health.State, r.Health.Detail})
	}
	return targets
}

// balancing leaves out the targets of an earlier head, which the present one has yet to deregister.
func (o observation) balancing() fleet.Balancing {
	balancing := o.ledger.Balancing
	if o.ledger.Lease.Epoch != o.record.Epoch {
		balancing.Registrations = nil
	}
	return balancing
}

// CheckBackendGroups fails unless the VMs of these zones can be registered with the groups that the options name.
func (b Backend) CheckBackendGroups(ctx context.Context, options *fleet.ServeOptions, zones []fleet.Zone) error {
	groups := options.BackendGroups()
	if len(groups) == 0 {
		return nil
	}
	if open := options.OpenToNetwork; open != nil && !*open {
		return AttributeError{"serve", errors.New("a load balancer cannot reach proxies that listen on loopback only; remove open_to_network = false, or remove the groups")}
	}
	api, err := cloud.LoadBalancersOf(b.Cloud)
	if err == nil {
		err = api.CheckBackendGroups(ctx, groups, zones)
	}
	return AtAttribute("serve", err)
}

// AwaitLoadBalancers returns once the cluster's proxies have passed the health checks of its load balancers.
// It returns at once if there should be no such proxies.
func (c Cluster) AwaitLoadBalancers(ctx context.Context) error {
	if spec, err := c.RequireSpec(ctx); err != nil || len(spec.Serve.BackendGroups()) == 0 {
		return err
	}
	var (
		obstacle   string
		admittedAt time.Time
		began      = time.Now()
		reader     = store.NewSpecReader(c.Docs.Store, c.Owner.Cluster)
	)
	progress := c.startWait(ctx, "the load balancer to send requests to the cluster")
	err := c.poll(ctx, func() (bool, error) {
		specs, err := reader.Read(ctx)
		if err != nil || specs.Cluster == nil || specs.Cluster.Suspension.On || !specs.HasServices() {
			return true, err
		}
		seen, err := c.observe(ctx)
		if err != nil {
			return false, err
		}
		if !seen.headRuns() {
			return false, errors.New(c.explainDeadHead(ctx, "the head is dead, and the next apply will repair it", seen.head))
		}
		balancing := seen.balancing()
		if obstacle = balancing.Obstacle(specs.Cluster.Serve); obstacle == "" {
			return true, nil
		}
		switch awaited, failed := awaitedService(specs, seen.ledger); {
		case balancing.Admitted:
			admittedAt = cmp.Or(admittedAt, time.Now())
		case failed && time.Since(began) > correctionTimeout:
			return false, errors.New(awaited + "; correct or remove that service, and apply again")
		default:
			obstacle = awaited
		}
		obstacle = strings.Join(append([]string{obstacle}, seen.report.Problems...), "; ")
		if progress(obstacle); !admittedAt.IsZero() && time.Since(admittedAt) > healthCheckTimeout {
			return false, context.DeadlineExceeded
		}
		return false, nil
	})
	if errors.Is(err, context.DeadlineExceeded) && obstacle != "" {
		return errors.New("the wait for the load balancer timed out: " + obstacle)
	}
	return err
}

// awaitedService says what keeps a new cluster from being registered, and whether that is a service that has failed.
func awaitedService(specs fleet.Specs, ledger fleet.Ledger) (obstacle string, failed bool) {
	const rule = "the cluster joins its load balancer once all of its services are healthy"
	obstacle = rule
	for _, name := range slices.Sorted(maps.Keys(specs.Services)) {
		switch status, _ := ledger.Services[name].StatusOf(specs.Services[name]); status {
		case fleet.ServiceFailed:
			return fmt.Sprintf("%s, and service %s has failed", rule, name), true
		case fleet.ServiceDeploying, fleet.ServiceUnhealthy:
			obstacle = fmt.Sprintf("%s, and service %s is %s", rule, name, status)
		}
	}
	return obstacle, false
}

// deregisterAll removes every target that the ledger records. It reports whether one of them may have been getting requests.
func (c Cluster) deregisterAll(ctx context.Context) (wasInUse bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, deregisterTimeout)
	defer cancel()
	err = ifReadable(ctx, c.Docs.Ledger(), func(ledger fleet.Ledger) error {
		registrations := ledger.Balancing.Registrations
		if len(registrations) == 0 || ledger.ClusterID != c.Owner.Cluster.ID {
			return nil
		}
		wasInUse = slices.ContainsFunc(registrations, func(r fleet.Registration) bool { return r.DeregisteredAt.IsZero() })
		api, err := cloud.LoadBalancersOf(c.Cloud)
		if err != nil {
			return err
		}
		for group, proxies := range fleet.ProxiesByGroup(registrations) {
			failure := api.Deregister(ctx, c.Owner, group, proxies)
			if _, refused := cloud.Definite(failure); refused && c.hasDropped(ctx, group) {
				c.startWait(ctx, "the proxies to leave "+group.Label())("skipped, because serve no longer names the group and the cloud refuses: " + failure.Error())
				continue
			}
			err = errors.Join(err, failure)
		}
		return err
	})
	return wasInUse, err
}

// hasDropped reports whether the spec is known not to name a group. The permission to change the group is often removed at the same time.
func (c Cluster) hasDropped(ctx context.Context, group fleet.BackendGroup) bool {
	spec, _, err := c.Docs.Spec().ReadOrZero(ctx)
	return err == nil && !slices.Contains(spec.Serve.BackendGroups(), group)
}

// leaveLoadBalancers lets the load balancers finish their requests before the cluster's VMs are terminated.
// A failure must not keep the VMs, so it is left for the deregistration that follows their termination to report.
func (c Cluster) leaveLoadBalancers(ctx context.Context) {
	if wasInUse, err := c.deregisterAll(ctx); !wasInUse || err != nil {
		return
	}
	if vms, _ := c.VMs(ctx); !slices.ContainsFunc(vms, func(vm cloud.VM) bool { return !vm.Stopped }) {
		return
	}
	wait := fleet.TargetDrainTime
	if deadline, limited := ctx.Deadline(); limited {
		wait = min(wait, time.Until(deadline)/2)
	}
	c.startWait(ctx, "the load balancer to finish its requests")(wait.Round(time.Second).String())
	_ = sleep(ctx, wait)
}
