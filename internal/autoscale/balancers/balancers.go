// Package balancers decides which of Serve's proxies the cluster's load balancers should send requests to. It is pure.
//
// A proxy is registered once Serve calls it healthy. It is deregistered only when something shows that it will stop or has stopped,
// because Serve knows of no proxies for a while after a failover, when the workers' proxies are all that still answers.
// Whatever would stop a proxy is held back until the load balancer has finished its requests, but for no longer than HoldLimit.
package balancers

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/autoscale/view"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray/raystate"
)

const (
	// HoldLimit is the longest that anything waits for a load balancer, whose API may be failing.
	HoldLimit = 90 * time.Second
	// repeatDelay is how long a registration can still reach the cloud after the autoscaler that made it was frozen or replaced.
	// A target is deregistered a second time after that, and only then forgotten.
	repeatDelay = 3 * time.Minute
	// deletionDelay lets Terraform mark all of a replaced cluster's services as deleted before the first one stops answering.
	deletionDelay = 15 * time.Second
)

// HealthRead is what the load balancers said of the cluster's targets, in a read that began at At. It lacks a group that could not be read.
type HealthRead struct {
	At      time.Time
	Targets map[fleet.Target]fleet.TargetHealth
}

// Input is what a step depends on, beside the cluster.
type Input struct {
	// Balancing is the last tick's, and Services are the records of the services.
	Balancing fleet.Balancing
	Services  map[string]fleet.ServiceRecord
	VMs       []cloud.VM
	Removals  view.Removals
	// Serve is nil unless it was read lately. Address is where it should listen.
	Serve   *raystate.Serve
	Address string
	Health  HealthRead
	// Deregistered are the deregistrations that have succeeded since the last tick, and Refused those that the cloud has refused.
	Deregistered, Refused []fleet.Registration
	// HandingOver says that the standby is about to take over from the head.
	HandingOver bool
}

// Output is the outcome of a step.
type Output struct {
	Balancing  fleet.Balancing
	Register   []fleet.Target
	Deregister []fleet.Registration
	// Held has the VMs whose proxies may still get requests, and so must keep running.
	Held map[string]bool
	// HoldsApplications says that no application may be removed yet, and that Serve may not be shut down.
	HoldsApplications bool

	Events             []fleet.Event
	Problems, Warnings []string
}

type step struct {
	Input
	c      *view.Cluster
	groups []fleet.BackendGroup
	// closed says why no proxy at all should be registered, or is empty.
	closed string
	out    Output
}

// Step brings the ledger's registrations up to date, and returns the calls that they still need.
func Step(c *view.Cluster, in Input) Output {
	s := &step{Input: in, c: c, groups: c.Spec.Serve.BackendGroups()}
	if len(s.groups)+len(in.Balancing.Registrations) == 0 {
		return Output{}
	}
	s.admit()
	for _, r := range in.Balancing.Registrations {
		s.follow(r)
	}
	s.addHealthyProxies()
	s.listCalls()
	s.hold()
	s.reportUnhealthy()
	return s.out
}

// follow takes in the answers about a registration, and decides whether it stays.
func (s *step) follow(r fleet.Registration) {
	if health, read := s.Health.Targets[r.Target]; read && !r.Leaving() && s.Health.At.After(r.Since) {
		if health.State != r.Health.State {
			r.Since = s.Health.At
		}
		r.Health = health
	}
	isSame := func(asked fleet.Registration) bool {
		return asked.Target == r.Target && asked.LeftAt.Equal(r.LeftAt) && asked.DeregisteredAt.Equal(r.DeregisteredAt)
	}
	answered := slices.ContainsFunc(s.Deregistered, isSame)
	switch {
	case !r.Leaving():
		if reason := cmp.Or(s.excludes(r.Target), s.hasStopped(r)); reason != "" {
			r.LeftAt = s.c.Now
			s.note(fleet.EventDeregistering, r.Target, "its proxy leaves "+r.Group.Label()+", because "+reason)
		}
	case answered && r.DeregisteredAt.IsZero():
		r.DeregisteredAt = s.c.Now
	case answered:
		return
	// The permission is often removed together with the group. The delay allows for a refusal that passes, such as one of expired credentials.
	case slices.ContainsFunc(s.Refused, isSame) && !slices.Contains(s.groups, r.Group) && s.since(r.LeftAt) >= repeatDelay:
		s.note(fleet.EventDeregistering, r.Target, fmt.Sprintf("the autoscaler stops trying, because the cloud refuses and serve no longer names %s; "+
			"if that group still lists %s:%d, remove the target yourself", r.Group.Label(), r.IP, r.Port))
		return
	}
	s.out.Balancing.Registrations = append(s.out.Balancing.Registrations, r)
}

func (s *step) addHealthyProxies() {
	if !s.out.Balancing.Admitted || s.Serve == nil || s.Serve.ListenAddress != s.Address {
		return
	}
	for _, proxy := range s.Serve.Proxies {
		vm := s.vm(proxy.VM)
		if !proxy.Healthy || vm.IP == "" {
			continue
		}
		address := fleet.Proxy{VM: vm.ID, IP: vm.IP, Port: s.c.Spec.Serve.ListenPort()}
		s.reportUncovered(address, vm.Zone)
		for _, group := range s.groups {
			target := fleet.Target{Group: group, Proxy: address}
			stays := func(r fleet.Registration) bool { return r.Target == target && !r.Leaving() }
			if !slices.ContainsFunc(s.out.Balancing.Registrations, stays) && group.Takes(vm.Zone) && s.excludes(target) == "" {
				s.add(target)
			}
		}
	}
}

func (s *step) add(target fleet.Target) {
	// The cloud may have given the address of a lost VM to this one. In a group of addresses, the two are the same target.
	s.out.Balancing.Registrations = slices.DeleteFunc(s.out.Balancing.Registrations, func(r fleet.Registration) bool {
		return r.Leaving() && r.Group == target.Group && r.IP == target.IP && r.Port == target.Port
	})
	s.out.Balancing.Registrations = append(s.out.Balancing.Registrations, fleet.Registration{
		Target: target, Health: fleet.TargetHealth{State: fleet.TargetAbsent}, Since: s.c.Now,
	})
	s.note(fleet.EventRegistering, target, "its proxy is healthy, and joins "+target.Group.Label())
}

func (s *step) listCalls() {
	for _, r := range s.out.Balancing.Registrations {
		switch {
		case !r.Leaving() && r.Health.State == fleet.TargetAbsent:
			s.out.Register = append(s.out.Register, r.Target)
		case r.Leaving() && (r.DeregisteredAt.IsZero() || s.since(r.LeftAt) >= repeatDelay):
			s.out.Deregister = append(s.out.Deregister, r)
		}
	}
}

func (s *step) hold() {
	s.out.Held = map[string]bool{}
	for _, r := range s.out.Balancing.Registrations {
		drained := !r.DeregisteredAt.IsZero() && s.since(r.DeregisteredAt) >= fleet.TargetDrainTime
		if r.Leaving() && !drained && s.since(r.LeftAt) < HoldLimit && s.runs(r.VM) {
			s.out.Held[r.VM] = true
		}
	}
	if len(s.out.Balancing.Staying()) == 0 {
		s.out.HoldsApplications = len(s.out.Held) > 0
		return
	}
	for name, spec := range s.c.Specs.Services {
		if spec.Deleting && (s.Services[name].Revision != "" || !s.Services[name].Sent) {
			s.out.Balancing.DeletingSince = cmp.Or(s.Balancing.DeletingSince, s.c.Now)
			s.out.HoldsApplications = s.since(s.out.Balancing.DeletingSince) < deletionDelay
		}
	}
}

// since allows for a time that an earlier head recorded, whose clock may have been ahead.
func (s *step) since(then time.Time) time.Duration { return s.c.Now.Sub(then).Abs() }

// vm returns the zero value for a VM that is not listed.
func (s *step) vm(id string) cloud.VM {
	if w := s.c.Worker(id); w != nil {
		return w.VM
	}
	if i := slices.IndexFunc(s.VMs, func(vm cloud.VM) bool { return vm.ID == id }); i >= 0 {
		return s.VMs[i]
	}
	return cloud.VM{}
}

func (s *step) note(kind fleet.EventKind, target fleet.Target, reason string) {
	s.out.Events = append(s.out.Events, fleet.Event{Kind: kind, Group: s.vm(target.VM).Group, Node: target.VM, Reason: reason})
}
