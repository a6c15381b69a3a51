package autoscale

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/balancers"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/decide"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	// registrationTimeout is how long a load balancer gets to list a target that it has accepted.
	registrationTimeout = 20 * time.Second
	busyHealthInterval  = 3 * time.Second
	idleHealthInterval  = 30 * time.Second
)

// targetKey is the same for registering and deregistering, so that one cannot overtake the other.
func targetKey(target fleet.Target) actionKey { return actionKey{"change target", fmt.Sprint(target)} }

func (e *executor) startTargets(due decide.Actions, decidedAt time.Time) {
	for _, target := range due.Register {
		e.attempt(decidedAt, []actionKey{targetKey(target)}, func(ctx context.Context) error {
			api, err := cloud.LoadBalancersOf(e.Cloud)
			if err != nil {
				return err
			}
			return api.Register(ctx, target.Group, target.Proxy)
		})
	}
	proxies := fleet.ProxiesByGroup(due.Deregister)
	for _, group := range slices.Sorted(maps.Keys(proxies)) {
		var keys []actionKey
		leaving := slices.DeleteFunc(slices.Clone(due.Deregister), func(r fleet.Registration) bool { return r.Group != group })
		for _, r := range leaving {
			keys = append(keys, targetKey(r.Target))
		}
		e.attempt(decidedAt, keys, func(ctx context.Context) error {
			api, err := cloud.LoadBalancersOf(e.Cloud)
			if err == nil {
				err = api.Deregister(ctx, e.Head.Tags.Owner, group, proxies[group])
			}
			e.mu.Lock()
			defer e.mu.Unlock()
			if _, refused := cloud.Definite(err); refused {
				e.inbox.RefusedDeregistrations = append(e.inbox.RefusedDeregistrations, leaving...)
			} else if err == nil {
				e.inbox.Deregistered = append(e.inbox.Deregistered, leaving...)
			}
			return err
		})
	}
}

// healthReader reads what the load balancers say of the cluster's targets, in the background. It makes no call while there are none.
type healthReader struct {
	reads   *poller[healthResult]
	staying atomic.Pointer[[]fleet.Registration]
	// failure is that of the read that latest returned.
	failure error
}

// healthResult has the groups that could be read, beside the errors of the others.
type healthResult struct {
	targets map[fleet.Target]fleet.TargetHealth
	err     error
}

func newHealthReader(calls *background, c cloud.Cloud) *healthReader {
	r := &healthReader{}
	r.reads = newPoller(calls, func(ctx context.Context) (healthResult, error) { return readHealth(ctx, c, *r.staying.Load()), nil })
	return r
}

func readHealth(ctx context.Context, c cloud.Cloud, registrations []fleet.Registration) healthResult {
	api, err := cloud.LoadBalancersOf(c)
	if err != nil {
		return healthResult{err: err}
	}
	result, proxies := healthResult{targets: map[fleet.Target]fleet.TargetHealth{}}, fleet.ProxiesByGroup(registrations)
	for _, group := range slices.Sorted(maps.Keys(proxies)) {
		healths, err := api.TargetHealth(ctx, group, proxies[group])
		result.err = errors.Join(result.err, err)
		for proxy, health := range healths {
			result.targets[fleet.Target{Group: group, Proxy: proxy}] = health
		}
	}
	return result
}

// latest never waits.
func (r *healthReader) latest(balancing fleet.Balancing) balancers.HealthRead {
	staying := balancing.Staying()
	if r.failure = nil; len(staying) == 0 {
		return balancers.HealthRead{}
	}
	r.staying.Store(&staying)
	interval := idleHealthInterval
	if slices.ContainsFunc(staying, func(each fleet.Registration) bool { return !each.TakesRequests() }) {
		interval = busyHealthInterval
	}
	result, at, _ := r.reads.latest(interval)
	r.failure = result.err
	return balancers.HealthRead{At: at, Targets: result.targets}
}
