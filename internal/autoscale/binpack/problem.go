package binpack

import "github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"

// Problem is a cluster and the demand on it.
type Problem struct {
	Groups          []Group
	Nodes           []Node
	Demands         []scheduling.Demand
	PlacementGroups []scheduling.PlacementGroup
	// CapacityConstraints must each fit, on its own, in the cluster's total capacity, whatever runs there.
	CapacityConstraints []CapacityConstraint
	Limits              Limits
	// InUse is what existing workers count against Limits, including booting and departing workers.
	InUse Usage
}

// Group is a kind of node that can be launched.
type Group struct {
	Name      string
	Resources scheduling.Resources
	// Labels are those known before launch. A new node also has a value of its own for each machine label.
	Labels scheduling.Labels
	// HourlyPrice is nil when unknown.
	HourlyPrice *float64
	// Priority puts higher groups first, whatever the price.
	Priority int
	// Min is launched even without demand, as far as the limits allow. Max bounds Staying, Departing and launches together.
	Min, Max int
	// Fixed says that autoscaling is off and Min equals Max. It only changes the reason given for unmet demand.
	Fixed bool
	// Staying counts the group's running and booting VMs, Departing those that drain or terminate.
	Staying, Departing int
	// Blocked, if set, is why the group launches nothing now: ReasonSuspended or ReasonBackedOff.
	Blocked scheduling.Reason
}

// Node is Count identical machines that can take work, running or booting.
type Node struct {
	// ID breaks ties between nodes that are otherwise equal. It may be empty.
	ID string
	// Group is empty for the head and for nodes that Rayfleet did not launch.
	Group            string
	Count            int
	Total, Available scheduling.Resources
	// Labels may lack the machine labels, as on a booting node: it then has values of its own, like a new node.
	Labels scheduling.Labels
	// PlacementGroups are the IDs of the placement groups that have a bundle here.
	PlacementGroups []string
	// Spare nodes are removed unless the plan needs them, so they are used last.
	Spare bool
}

// CapacityConstraint is one request for capacity: request_resources(), or a rayfleet_capacity_request.
type CapacityConstraint struct {
	Name    string
	Demands []scheduling.Demand
}

// Limits bound all workers together. Nil, or a missing resource, is no limit.
type Limits struct {
	MaxWorkers    *int
	MaxResources  scheduling.Resources
	MaxHourlyCost *float64
}

// Usage is a sum over workers. Its resources are floats because the memory of all workers overflows a Quantity.
type Usage struct {
	Workers    int
	Resources  map[string]float64
	HourlyCost float64
}

// Add counts n more workers of one shape.
func (u *Usage) Add(n int, resources scheduling.Resources, hourlyPrice *float64) {
	u.Workers += n
	if u.Resources == nil {
		u.Resources = map[string]float64{}
	}
	for name, amount := range resources {
		u.Resources[name] += float64(n) * amount.Float()
	}
	if hourlyPrice != nil {
		u.HourlyCost += float64(n) * *hourlyPrice
	}
}
