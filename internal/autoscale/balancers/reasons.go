package balancers

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

// unhealthyLimit is longer than a new target takes to pass the clouds' default health checks.
const unhealthyLimit = 5 * time.Minute

// admit keeps a new cluster out of its load balancers until it can answer every route, since it may share them with the cluster that it replaces.
func (s *step) admit() {
	// A spec that cannot be read may be a service's.
	inDoubt := len(s.c.Specs.Unreadable) > 0
	switch {
	case !s.c.Specs.HasServices() && !inDoubt:
		s.closed = "the cluster has no services"
		return
	case s.c.Spec.Suspension.On:
		s.closed = "the cluster is suspended"
	}
	if len(s.groups) == 0 {
		return
	}
	var awaited []string
	for _, name := range slices.Sorted(maps.Keys(s.c.Specs.Services)) {
		if status, _ := s.Services[name].StatusOf(s.c.Specs.Services[name]); status != fleet.ServiceHealthy && status != fleet.ServiceDeleting {
			awaited = append(awaited, name)
		}
	}
	s.out.Balancing.Admitted = s.Balancing.Admitted || len(awaited) == 0 && !inDoubt
	if !s.out.Balancing.Admitted && s.closed == "" && len(awaited) > 0 {
		s.out.Warnings = append(s.out.Warnings, "the cluster joins its load balancer once all of its services are healthy, and waits for: "+strings.Join(awaited, ", "))
	}
}

// runs reports whether a VM can have a proxy that answers.
func (s *step) runs(vm string) bool {
	w := s.c.Worker(vm)
	return vm == s.c.Head.VM || w != nil && !w.Stopped && !w.Is(raystate.Dead) && w.Epoch == s.c.Epoch
}

// excludes says why a target should not be registered, or is empty.
func (s *step) excludes(target fleet.Target) string {
	removal, departing := s.Removals[target.VM]
	onWorker := func(r fleet.Registration) bool { return r.VM != s.c.Head.VM && r.TakesRequests() }
	switch {
	case !slices.Contains(s.groups, target.Group):
		return "the cluster's serve attribute no longer names that group"
	case s.closed != "":
		return s.closed
	case departing:
		return "the node is being removed: " + removal.Reason
	case !s.runs(target.VM):
		return "its VM has stopped, or is no longer part of the cluster"
	case target.Port != s.c.Spec.Serve.ListenPort():
		return "Serve's port has been changed"
	case target.VM == s.c.Head.VM && s.HandingOver && slices.ContainsFunc(s.Balancing.Registrations, onWorker):
		return "the standby head is about to take over"
	default:
		return ""
	}
}

// hasStopped says what shows that a proxy has stopped or will, or is empty.
func (s *step) hasStopped(r fleet.Registration) string {
	if s.Serve == nil {
		return ""
	}
	switch i := slices.IndexFunc(s.Serve.Proxies, func(proxy raystate.Proxy) bool { return proxy.VM == r.VM }); {
	case i >= 0 && s.Serve.Proxies[i].Draining:
		return "Serve is stopping the proxy, since the node has no replica"
	case i < 0 && r.Health.State != fleet.TargetHealthy:
		return "Serve no longer has the proxy"
	default:
		return ""
	}
}

// reportUncovered names a healthy proxy that would be registered if its zone had a group.
func (s *step) reportUncovered(proxy fleet.Proxy, zone string) {
	takes := func(group fleet.BackendGroup) bool { return group.Takes(zone) }
	if len(s.groups) > 0 && !slices.ContainsFunc(s.groups, takes) && s.excludes(fleet.Target{Group: s.groups[0], Proxy: proxy}) == "" {
		s.out.Problems = append(s.out.Problems, fmt.Sprintf("the proxy on %s gets no requests, because its zone, %s, has no network endpoint group; "+
			"add one for that zone to network_endpoint_groups, or replace the VM", proxy.VM, zone))
	}
}

// reportUnhealthy names one target of each group, since the cause is usually the same for all.
func (s *step) reportUnhealthy() {
	late := slices.DeleteFunc(s.out.Balancing.Staying(), func(r fleet.Registration) bool { return r.TakesRequests() || s.since(r.Since) < unhealthyLimit })
	proxies := fleet.ProxiesByGroup(late)
	for _, r := range late {
		if inGroup := proxies[r.Group]; inGroup[0] == r.Proxy {
			problem := r.Trouble()
			if len(inGroup) > 1 {
				problem += fmt.Sprintf("; in all, %d of its proxies get no requests", len(inGroup))
			}
			s.out.Problems = append(s.out.Problems, problem)
		}
	}
}
