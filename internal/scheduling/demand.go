package scheduling

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Demand is a number of identical tasks, actors or bundles that wait for room.
type Demand struct {
	Resources Resources `json:"resources"`
	// Selectors are tried in order: a later one applies only to what the
	// earlier ones cannot place. With none, any node matches.
	Selectors []Selector `json:"selectors,omitempty"`
	Count     int        `json:"count"`
}

// Shape describes one unit of the demand. Equal shapes give equal text.
func (d Demand) Shape() string {
	resources, options := splitImplicit(d.Resources)
	shape := cmp.Or(resources.String(), "no resources") + options
	if len(d.Selectors) == 0 {
		return shape
	}
	choices := make([]string, len(d.Selectors))
	for i, selector := range d.Selectors {
		choices[i] = cmp.Or(selector.String(), "any node")
	}
	return shape + " on " + strings.Join(choices, ", else ")
}

// MergeDemands adds up the counts of equal shapes, and sorts the result by shape.
func MergeDemands(demands []Demand) (merged []Demand) {
	byShape := map[string]Demand{}
	for _, demand := range demands {
		shape := demand.Shape()
		demand.Count += byShape[shape].Count
		byShape[shape] = demand
	}
	for _, shape := range slices.Sorted(maps.Keys(byShape)) {
		merged = append(merged, byShape[shape])
	}
	return merged
}

// Strategy says how a placement group's bundles may share nodes.
type Strategy string

// Ray's placement strategies. Pack and Spread are preferences, so no node is launched just to satisfy them.
const (
	Pack         Strategy = "PACK"
	Spread       Strategy = "SPREAD"
	StrictPack   Strategy = "STRICT_PACK"
	StrictSpread Strategy = "STRICT_SPREAD"
)

// PlacementGroup is the unplaced part of a placement group. Ray places all of its bundles or none.
type PlacementGroup struct {
	// ID finds the nodes that already hold bundles of the group. It may be empty.
	ID       string
	Strategy Strategy
	Bundles  []Demand
}

// Reason is a stable code for why demand waits or a group is below its size.
type Reason string

// The reasons that status and simulate print.
const (
	// ReasonNoMatchingLabels means that no group has the labels that the selector asks for.
	ReasonNoMatchingLabels Reason = "no_matching_labels"
	// ReasonInsufficientResources means that no group with the right labels has large enough nodes.
	ReasonInsufficientResources Reason = "insufficient_resources"
	// ReasonPinned means that the demand can run only on one node, which is full or has left the cluster.
	ReasonPinned Reason = "pinned"
	// ReasonMaxReplicas means that the groups that could run the demand are at their own limit.
	ReasonMaxReplicas Reason = "max_replicas"
	// ReasonFixedSize means that the groups that could run the demand have autoscaling off.
	ReasonFixedSize Reason = "fixed_size"
	// ReasonMaxWorkers means that the cluster is at max_workers.
	ReasonMaxWorkers Reason = "max_workers"
	// ReasonMaxResources means that another node would exceed max_resources.
	ReasonMaxResources Reason = "max_resources"
	// ReasonMaxHourlyCost means that another node would exceed max_hourly_cost.
	ReasonMaxHourlyCost Reason = "max_hourly_cost"
	// ReasonSuspended means that the groups that could run the demand are suspended.
	ReasonSuspended Reason = "suspended"
	// ReasonBackedOff means that the groups that could run the demand are backing off after a failure.
	ReasonBackedOff Reason = "backed_off"
	// ReasonStuck means that the demand fits on the running nodes, but Ray does not place it.
	ReasonStuck Reason = "stuck"
)

// IsLimit reports whether the reason is a limit that the user has set.
func (r Reason) IsLimit() bool {
	return r == ReasonMaxReplicas || r == ReasonFixedSize || r == ReasonMaxWorkers || r == ReasonMaxResources || r == ReasonMaxHourlyCost
}
