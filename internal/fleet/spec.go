package fleet

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// CostTolerance keeps rounding in a sum of prices from reading as an overrun.
const CostTolerance = 1e-6

// Identity is what every spec has. Specs are written by Terraform alone.
type Identity struct {
	// ClusterID keeps a spec that outlived its cluster out of the next one of that name.
	ClusterID string `json:"cluster_id"`
	Name      string `json:"name"`
	// CreationID tells a resource from an earlier or a later one of the same name. Version 0.1.0 wrote none.
	CreationID string `json:"creation_id,omitzero"`
	// Creating is a heartbeat that counts up while a create waits. If it stops, the create was killed and may be adopted.
	Creating int `json:"creating,omitzero"`
	// Deleting is the tombstone: it asks for removal, where a missing spec asks for nothing.
	Deleting bool `json:"deleting,omitzero"`
}

// Identify gives generic code the Identity that a spec embeds.
func (i *Identity) Identify() *Identity { return i }

// SameCreation reports whether two specs with one name are the same resource, and not an earlier and a later one.
func (i Identity) SameCreation(other Identity) bool {
	return i.ClusterID == other.ClusterID && i.CreationID == other.CreationID
}

// Waiting says how Terraform waits for a resource. It is stored so that an import plans empty.
type Waiting struct {
	ForReady bool      `json:"for_ready"`
	Timeouts *Timeouts `json:"timeouts,omitzero"`
}

// Timeouts bound Terraform's operations. An empty one has its default.
type Timeouts struct {
	Create Duration `json:"create,omitzero"`
	Update Duration `json:"update,omitzero"`
	Delete Duration `json:"delete,omitzero"`
}

// ClusterSpec is a rayfleet_cluster.
type ClusterSpec struct {
	Identity
	// NamePrefix is set if the user gave it in place of a name.
	NamePrefix string `json:"name_prefix,omitzero"`
	// Generation rises with each edit, any of which may fix failing launches.
	Generation    int               `json:"generation"`
	Labels        scheduling.Labels `json:"labels,omitzero"`
	MaxWorkers    *int              `json:"max_workers,omitzero"`
	MaxResources  Amounts           `json:"max_resources,omitzero"`
	MaxHourlyCost *float64          `json:"max_hourly_cost,omitzero"`
	Head          *Machine          `json:"head,omitzero"`
	Waiting       Waiting           `json:"waiting"`
	Suspension    Suspension        `json:"suspension,omitzero"`
	// HighAvailability is nil unless the cluster should have a standby head.
	HighAvailability *HighAvailability `json:"high_availability,omitzero"`
	// MetricsAddress is the HOST:PORT of the autoscaler's metrics and health check. Empty is loopback.
	MetricsAddress string `json:"metrics_address,omitzero"`
	// Serve is nil unless the user has set it.
	Serve *ServeOptions `json:"serve,omitzero"`
	// Settings are inherited by the head and the node types.
	Settings Settings   `json:"settings,omitzero"`
	Network  Network    `json:"network,omitzero"`
	Ray      RayVersion `json:"ray,omitzero"`

	// The rest comes from the provider and the cloud, not from the resource.
	Location             Location          `json:"location"`
	DefaultTags          map[string]string `json:"default_tags,omitempty"`
	Zones                []Zone            `json:"zones"`
	HeadInstanceTypeInfo InstanceTypeInfo  `json:"head_offer,omitzero"`
	// AgentVersion is the release that the autoscaler and new VMs run. An upgrade writes it last, so one that was cut short is planned again.
	AgentVersion string `json:"agent_version,omitzero"`
	// HeadAgent is the program for the head's architecture, with high availability. A standby boots it if the active head has another architecture.
	HeadAgent Digest `json:"head_agent,omitzero"`
	// Upgrade is the latest that a running head was asked for.
	Upgrade *Upgrade `json:"upgrade,omitzero"`
}

// Order returns what to ask the cloud for to get a template's VMs in one placement.
func (c ClusterSpec) Order(template Template, placement Placement, agent Digest) Order {
	network := c.Network
	network.Tags = mergeOrNil(c.DefaultTags, network.Tags)
	return Order{Template: template, Placement: placement, Network: network, Agent: agent}
}

// HeadMachine returns what is declared of the head, which may be nothing.
func (c ClusterSpec) HeadMachine() Machine {
	if c.Head == nil {
		return Machine{}
	}
	return *c.Head
}

// HeadInherits returns the cluster's settings without its market, so that the head is never a spot VM by inheritance.
func (c ClusterSpec) HeadInherits() Settings {
	c.Settings.Market = ""
	return c.Settings
}

// HeadSettings returns the head's own settings over those that it inherits.
func (c ClusterSpec) HeadSettings() Settings { return c.HeadMachine().Over(c.HeadInherits()) }

// HeadTemplate returns the head's template. A head has no CPUs or GPUs unless it declares them or runs tasks.
func (c ClusterSpec) HeadTemplate() (Template, error) {
	info := c.HeadInstanceTypeInfo
	if !c.HeadMachine().RunsTasks() {
		info.Defaults.Resources = Merge(info.Defaults.Resources, scheduling.Resources{scheduling.CPU: 0, scheduling.GPU: 0})
	}
	template, err := c.HeadMachine().Template(c.HeadInherits(), c.Ray, info)
	if c.HighAvailability != nil {
		template.HighAvailability, template.Declaration = true, c.HeadMachine().declaration()
	}
	return template.InGroup(HeadGroup), err
}

// HasLabels reports whether the cluster has all of the labels.
func (c ClusterSpec) HasLabels(wanted scheduling.Labels) bool {
	for key, value := range wanted {
		if has, found := c.Labels[key]; !found || has != value {
			return false
		}
	}
	return true
}

// Ref names the cluster.
func (c ClusterSpec) Ref() ClusterRef { return ClusterRef{Name: c.Name, ID: c.ClusterID} }

// Check refuses a document that Terraform cannot have written.
func (c ClusterSpec) Check() error {
	if orZero(c.MaxHourlyCost) < 0 {
		return errors.New("max_hourly_cost is negative")
	}
	problems := []error{
		CheckName(c.Name), checkCount("max_workers", orZero(c.MaxWorkers)), c.MaxResources.check(),
		c.Suspension.check(), c.Settings.check(), c.HeadMachine().check(), c.Serve.check(),
	}
	for _, zone := range c.Zones {
		problems = append(problems, scheduling.CheckLabelValue(zone.Name))
	}
	return errors.Join(problems...)
}

// Specs is all that Terraform has declared for one cluster.
type Specs struct {
	// Cluster is nil when its document is missing or unreadable.
	Cluster   *ClusterSpec
	NodeTypes map[string]NodeTypeSpec
	Groups    map[string]GroupSpec
	Requests  map[string]RequestSpec
	Jobs      map[string]JobSpec
	Services  map[string]ServiceSpec
	// Drains are keyed by VM. The drain command writes them, not Terraform.
	Drains map[string]DrainRequest
	// Unreadable says which documents were left out, and why.
	Unreadable []string
	// LacksRequests says that a capacity request is among them.
	LacksRequests bool
}

// CheckMinimums fails if the groups' minimums, all together, do not fit within the cluster's limits.
func (s Specs) CheckMinimums() error {
	if s.Cluster == nil {
		return nil
	}
	workers, cost, resources := 0, 0.0, Amounts{}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(s.Groups)) {
		count, nodeType := s.Groups[name].Minimum(), s.NodeTypes[s.Groups[name].NodeType]
		if count == 0 {
			continue
		}
		workers += count
		parts = append(parts, fmt.Sprintf("%s: %d", name, count))
		price, least := nodeType.leastPerNode(*s.Cluster)
		cost += float64(count) * price
		for resource, amount := range least {
			resources[resource] += float64(count) * amount.Float()
		}
	}
	minimums := "the groups' minimums (" + strings.Join(parts, ", ") + ")"
	if most := s.Cluster.MaxWorkers; most != nil && workers > *most {
		return fmt.Errorf("%s add up to %d workers, and the cluster's max_workers is %d", minimums, workers, *most)
	}
	if most := s.Cluster.MaxHourlyCost; most != nil && cost > *most+CostTolerance {
		return fmt.Errorf("%s cost %.2f an hour, and the cluster's max_hourly_cost is %g", minimums, cost, *most)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Cluster.MaxResources)) {
		if most := s.Cluster.MaxResources[name]; resources[name] > most {
			return fmt.Errorf("%s add up to %.0f %s, and the cluster's max_resources allows %s", minimums, resources[name], name, scheduling.QuantityOf(most))
		}
	}
	return nil
}
