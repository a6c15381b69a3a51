// Package scenario reads and writes the input of the simulate command: a cluster and its demand, as JSON.
// In that JSON, placement groups are under the key "gangs", and capacity constraints under "floors".
package scenario

import (
	"encoding/json"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// Scenario is the content of a file. It marshals with encoding/json to what Parse reads.
type Scenario struct {
	Groups              []Group              `json:"groups"`
	Nodes               []Node               `json:"nodes,omitempty"`
	Demands             []Demand             `json:"demands,omitempty"`
	PlacementGroups     []PlacementGroup     `json:"gangs,omitempty"`
	CapacityConstraints []CapacityConstraint `json:"floors,omitempty"`
	MaxWorkers          *Count               `json:"max_workers,omitempty"`
	MaxResources        scheduling.Resources `json:"max_resources,omitempty"`
	MaxHourlyCost       *float64             `json:"max_hourly_cost,omitempty"`
	// InUse replaces the sum over the groups' staying and departing machines.
	InUse *Usage `json:"in_use,omitempty"`
}

// Group is a set of nodes under one minimum and maximum. Its Resources and HourlyPrice are the defaults of any InstanceTypes.
type Group struct {
	Name          string               `json:"name"`
	Resources     scheduling.Resources `json:"resources,omitempty"`
	Labels        scheduling.Labels    `json:"labels,omitempty"`
	MinReplicas   Count                `json:"min_replicas,omitempty"`
	MaxReplicas   *Count               `json:"max_replicas,omitempty"`
	HourlyPrice   *float64             `json:"hourly_price,omitempty"`
	Priority      int                  `json:"priority,omitempty"`
	Suspended     bool                 `json:"suspended,omitempty"`
	BackedOff     bool                 `json:"backed_off,omitempty"`
	FixedSize     bool                 `json:"fixed_size,omitempty"`
	InstanceTypes []InstanceType       `json:"instance_types,omitempty"`
	Spread        bool                 `json:"spread,omitempty"`
	// Staying replaces the number of the group's machines in Nodes.
	Staying   *Count `json:"staying,omitempty"`
	Departing Count  `json:"departing,omitempty"`
}

// InstanceType is one size of node that a group can launch.
type InstanceType struct {
	Name      string               `json:"name"`
	Resources scheduling.Resources `json:"resources,omitzero"`
	Labels    scheduling.Labels    `json:"labels,omitempty"`
	Offerings []Offering           `json:"offerings"`
}

// Offering is an instance type in a zone on a market.
type Offering struct {
	Zone        string   `json:"zone,omitempty"`
	Market      string   `json:"market,omitempty"`
	HourlyPrice *float64 `json:"hourly_price,omitempty"`
	Unavailable bool     `json:"unavailable,omitempty"`
	Fallback    bool     `json:"fallback,omitempty"`
	Reclaimed   bool     `json:"reclaimed,omitempty"`
	Nodes       Count    `json:"nodes,omitempty"`
}

// Node is a number of identical machines, one unless Count is given.
type Node struct {
	ID        string               `json:"id,omitempty"`
	Group     string               `json:"group,omitempty"`
	Count     *Count               `json:"count,omitempty"`
	Available scheduling.Resources `json:"available,omitempty"`
	// InstanceType, Zone and Market name one of the group's offerings.
	InstanceType string `json:"instance_type,omitempty"`
	Zone         string `json:"zone,omitempty"`
	Market       string `json:"market,omitempty"`
	// HourlyPrice, Total and Labels replace those of the group or the offering.
	HourlyPrice     *float64             `json:"hourly_price,omitempty"`
	Total           scheduling.Resources `json:"total,omitzero"`
	Labels          scheduling.Labels    `json:"labels,omitzero"`
	PlacementGroups []string             `json:"gangs,omitempty"`
	Spare           bool                 `json:"spare,omitempty"`
}

// Demand is a number of identical tasks or bundles, one unless Count is given.
type Demand struct {
	Resources scheduling.Resources `json:"resources,omitempty"`
	Count     *Count               `json:"count,omitempty"`
	Selector  Selector             `json:"selector,omitempty"`
	Prefer    Selector             `json:"prefer,omitempty"`
	// Fallbacks are tried in order on what Selector cannot place.
	Fallbacks []Selector `json:"fallbacks,omitempty"`
}

// PlacementGroup is a placement group. Its strategy is PACK unless given.
type PlacementGroup struct {
	ID       string              `json:"id,omitempty"`
	Strategy scheduling.Strategy `json:"strategy,omitempty"`
	Bundles  []Demand            `json:"bundles"`
}

// CapacityConstraint is a request for total capacity.
type CapacityConstraint struct {
	Name    string   `json:"name,omitempty"`
	Demands []Demand `json:"demands"`
}

// Usage is what existing workers count against the cluster's limits.
type Usage struct {
	Workers    Count              `json:"workers"`
	Resources  map[string]float64 `json:"resources,omitempty"`
	HourlyCost float64            `json:"hourly_cost"`
}

// Count is a whole number that is not negative.
type Count int

// Selector holds the conditions on each label key.
type Selector map[string]Expressions

// Expressions must all hold for one key. A single one is written as a string, not as a list.
type Expressions []string

// MarshalJSON writes a string or a list of strings.
func (e Expressions) MarshalJSON() ([]byte, error) {
	if len(e) == 1 {
		return json.Marshal(e[0])
	}
	return json.Marshal([]string(e))
}

func (c *Count) or(otherwise int) int {
	if c == nil {
		return otherwise
	}
	return int(*c)
}
