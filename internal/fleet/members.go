package fleet

import (
	"errors"
	"fmt"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// defaultMaxReplicas caps a group for which the user gave no limit at all.
const defaultMaxReplicas = 10

// NodeTypeSpec is a rayfleet_node_type.
type NodeTypeSpec struct {
	Identity
	Machine          Machine          `json:"machine"`
	HourlyPrice      *float64         `json:"hourly_price,omitzero"`
	Timeouts         *Timeouts        `json:"timeouts,omitzero"`
	InstanceTypeInfo InstanceTypeInfo `json:"offer,omitzero"`
	// Agent is this program for the instance type's architecture.
	Agent Digest `json:"agent,omitzero"`

	// Matches are the instance types of a node type that allows several, and Agents has this program for each of their architectures.
	// Such a node type has no Machine.InstanceType, InstanceTypeInfo or Agent: read it through PerInstanceType.
	Matches Catalog           `json:"matches,omitempty"`
	Agents  map[string]Digest `json:"agents,omitempty"`
}

// Template returns what the node type's VMs are in a cluster.
func (t NodeTypeSpec) Template(cluster ClusterSpec) (Template, error) {
	template, err := t.Machine.Template(cluster.Settings, cluster.Ray, t.InstanceTypeInfo)
	template.Shape.Labels = Merge(template.Shape.Labels, scheduling.Labels{scheduling.LabelNodeType: t.Name})
	return template, err
}

// Price returns the hourly price on a market: the user's, or else the cloud's. It is nil if there is neither.
func (t NodeTypeSpec) Price(market Market) *float64 {
	if t.HourlyPrice != nil {
		return t.HourlyPrice
	}
	return Quote{Prices: t.InstanceTypeInfo.Prices}.Price("", market)
}

// Check refuses a document that Terraform cannot have written.
func (t NodeTypeSpec) Check() error {
	if t.InstanceTypeInfo.Defaults.Resources == nil && len(t.Matches) == 0 {
		return errors.New("it has no resources")
	}
	return errors.Join(CheckName(t.Name), checkRange("hourly_price", orZero(t.HourlyPrice), 0, scheduling.MaxAmount),
		t.Machine.check(), t.InstanceTypeInfo.check(), t.Agent.check(), t.Matches.check(),
		checkEach(t.Agents, func(_ string, agent Digest) error { return agent.check() }))
}

// GroupSpec is a rayfleet_worker_group.
type GroupSpec struct {
	Identity
	// UID tells a group from an earlier one of the same name.
	UID string `json:"uid"`
	// Generation rises with each edit, so that Terraform can tell when the autoscaler has seen it.
	Generation     int        `json:"generation"`
	NodeType       string     `json:"node_type"`
	Autoscaling    bool       `json:"autoscaling"`
	MinReplicas    int        `json:"min_replicas"`
	MaxReplicas    *int       `json:"max_replicas,omitzero"`
	Replicas       int        `json:"replicas"`
	Priority       int        `json:"priority"`
	IdleTimeout    Duration   `json:"idle_timeout"`
	DrainTimeout   Duration   `json:"drain_timeout"`
	BootTimeout    Duration   `json:"boot_timeout"`
	MaxUnavailable int        `json:"max_unavailable"`
	Suspension     Suspension `json:"suspension,omitzero"`
	Waiting        Waiting    `json:"waiting"`
	// Consolidation is nil unless the user has allowed the group's actors to be restarted to save money.
	Consolidation *Consolidation `json:"consolidation,omitzero"`
}

// Minimum is the size that the group has even when nothing runs.
func (g GroupSpec) Minimum() int {
	switch {
	case g.Deleting:
		return 0
	case g.Autoscaling:
		return g.MinReplicas
	default:
		return g.Replicas
	}
}

// ApplyWaits reports whether an apply waits for the group's minimum to join Ray.
func (g GroupSpec) ApplyWaits() bool { return g.Waiting.ForReady && g.Minimum() > 0 }

// Maximum is the most VMs that the group may have.
func (g GroupSpec) Maximum(cluster ClusterSpec) int {
	switch {
	case g.Deleting || !g.Autoscaling:
		return g.Minimum()
	case g.MaxReplicas != nil:
		return *g.MaxReplicas
	case cluster.MaxWorkers != nil:
		return max(*cluster.MaxWorkers, g.MinReplicas)
	default:
		return max(defaultMaxReplicas, g.MinReplicas, g.Replicas)
	}
}

// Check refuses a document that Terraform cannot have written, which might otherwise read as a size of zero.
func (g GroupSpec) Check() error {
	if g.MaxReplicas != nil && *g.MaxReplicas < g.MinReplicas {
		return errors.New("max_replicas is below min_replicas")
	}
	return errors.Join(CheckGroupName(g.Name), CheckName(g.NodeType), g.Suspension.check(), g.Consolidation.check(),
		checkCount("min_replicas", g.MinReplicas), checkCount("max_replicas", orZero(g.MaxReplicas)), checkCount("replicas", g.Replicas),
		checkCount("max_unavailable", g.MaxUnavailable), checkRange("priority", g.Priority, -MaxCount, MaxCount),
		CheckDuration(string(g.IdleTimeout)), CheckDuration(string(g.DrainTimeout)), CheckDuration(string(g.BootTimeout)))
}

// RequestSpec is a rayfleet_capacity_request.
type RequestSpec struct {
	Identity
	Resources Amounts                 `json:"resources"`
	Quantity  int                     `json:"quantity"`
	Selector  scheduling.SelectorText `json:"selector,omitzero"`
	Prefer    scheduling.SelectorText `json:"prefer,omitzero"`
	Timeouts  *Timeouts               `json:"timeouts,omitzero"`
}

// Demand returns what the request asks for.
func (r RequestSpec) Demand() (scheduling.Demand, error) {
	required, err := r.Selector.Parse()
	if err != nil {
		return scheduling.Demand{}, fmt.Errorf("selector: %w", err)
	}
	preferred, err := r.Prefer.Parse()
	if err != nil {
		return scheduling.Demand{}, fmt.Errorf("prefer: %w", err)
	}
	return scheduling.Demand{Resources: r.Resources.Resources(), Selectors: scheduling.Preferring(required, preferred), Count: r.Quantity}, nil
}

// Check refuses a document that Terraform cannot have written.
func (r RequestSpec) Check() error {
	_, err := r.Demand()
	return errors.Join(CheckName(r.Name), checkCount("quantity", r.Quantity), r.Resources.check(), err)
}
