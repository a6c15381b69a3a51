package fleet

import (
	"fmt"
	"slices"
	"time"
)

// TargetDrainTime is how long a proxy keeps running after it has been deregistered, so that the load balancer can finish its requests.
const TargetDrainTime = 30 * time.Second

// Target is a proxy in one backend group.
type Target struct {
	Group BackendGroup `json:"group"`
	Proxy
}

// Registration is the ledger's record of a target. It is written before the target is registered, and dropped after it is deregistered.
type Registration struct {
	Target
	// Health is what the load balancer last said. Its state has held since Since.
	Health TargetHealth `json:"health"`
	Since  time.Time    `json:"since"`
	// LeftAt is when the autoscaler decided to deregister the target, and DeregisteredAt when the cloud had done so.
	LeftAt         time.Time `json:"left_at,omitzero"`
	DeregisteredAt time.Time `json:"deregistered_at,omitzero"`
}

// Leaving reports whether the target is being deregistered, or has been.
func (r Registration) Leaving() bool { return !r.LeftAt.IsZero() }

// TakesRequests reports whether the target stays, and has passed the load balancer's health check.
func (r Registration) TakesRequests() bool { return !r.Leaving() && r.Health.State == TargetHealthy }

// Balancing is what the ledger stores about the cluster's load balancers.
type Balancing struct {
	// Admitted says that all of the cluster's services have been healthy at once, so its proxies may be registered.
	Admitted bool `json:"admitted,omitzero"`
	// DeletingSince is when the autoscaler first saw one of the services that are being deleted.
	DeletingSince time.Time `json:"deleting_since,omitzero"`
	// Registrations are the only targets that the cluster ever deregisters, because another cluster may share a group.
	Registrations []Registration `json:"registrations,omitempty"`
}

// IsSettled reports whether nothing waits for the load balancer or for a timer.
func (b Balancing) IsSettled() bool {
	return b.DeletingSince.IsZero() && !slices.ContainsFunc(b.Registrations, func(r Registration) bool { return !r.TakesRequests() })
}

// Staying returns the registrations that are not leaving.
func (b Balancing) Staying() []Registration {
	return slices.DeleteFunc(slices.Clone(b.Registrations), Registration.Leaving)
}

// ProxiesByGroup sorts registrations into their groups.
func ProxiesByGroup(registrations []Registration) map[BackendGroup][]Proxy {
	proxies := map[BackendGroup][]Proxy{}
	for _, r := range registrations {
		proxies[r.Group] = append(proxies[r.Group], r.Proxy)
	}
	return proxies
}

// BackendGroups returns the groups that Serve's proxies should be registered with. The options may be nil.
// A network endpoint group is given by its path, so that its ID and its URL compare as equal.
func (o *ServeOptions) BackendGroups() []BackendGroup {
	options := orZero(o)
	groups := slices.Concat(options.TargetGroups, options.NetworkEndpointGroups)
	for i, group := range groups {
		if parts := group.Parts(); parts.Zone != "" {
			groups[i] = BackendGroup(fmt.Sprintf("projects/%s/zones/%s/networkEndpointGroups/%s", parts.Project, parts.Zone, parts.Name))
		}
	}
	return groups
}

// Takes reports whether a VM in the zone can be a target of the group.
func (g BackendGroup) Takes(zone string) bool {
	own := g.Parts().Zone
	return own == "" || own == zone
}

// Obstacle says why the load balancers send no requests to the cluster yet. It is empty once each group has a healthy proxy on Serve's port.
// It passes over the group of a zone that has no proxy.
func (b Balancing) Obstacle(options *ServeOptions) string {
	const unregistered = "no proxy has been registered with "
	groups, covered := options.BackendGroups(), false
	for _, group := range groups {
		own := slices.DeleteFunc(b.Staying(), func(r Registration) bool { return r.Group != group || r.Port != options.ListenPort() })
		switch {
		case slices.ContainsFunc(own, Registration.TakesRequests):
			covered = true
		case len(own) > 0:
			return own[0].Trouble()
		case group.Parts().Zone == "":
			return unregistered + group.Label()
		}
	}
	if !covered && len(groups) > 0 {
		return unregistered + "a network endpoint group"
	}
	return ""
}

// Trouble says why a target that stays takes no requests.
func (r Registration) Trouble() string {
	if r.Health.State == TargetAbsent {
		return fmt.Sprintf("%s does not list the proxy on %s", r.Group.Label(), r.VM)
	}
	return fmt.Sprintf("the proxy on %s has not passed the health check of %s: %s", r.VM, r.Group.Label(), r.Health.Detail)
}
