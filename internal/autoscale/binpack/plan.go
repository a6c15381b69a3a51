package binpack

import "github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"

// Plan is the answer to a Problem. Its indexes point into the Problem's slices.
type Plan struct {
	// Launch is the number of new nodes by group name, for minimums and for demand. It has no zeros.
	Launch map[string]int
	// HourlyCost is that of the launches whose price is known.
	HourlyCost float64
	// Placements say where demands and bundles go. CapacityConstraints are not listed.
	Placements []Placement
	// Needed says, for each entry of Nodes, how many of its machines hold a placement or part of a floor.
	Needed []int
	Unmet  []Unmet
}

// NewNodes is the Node of a placement on machines that the plan launches.
const NewNodes = -1

// Placement says that each of Count machines holds the same things.
type Placement struct {
	Group string
	// Node is an index into Nodes, or NewNodes.
	Node    int
	Count   int
	Demands []DemandShare
	Bundles []BundleShare
}

// DemandShare is Count units of one entry of Demands.
type DemandShare struct{ Demand, Count int }

// BundleShare is Count units of one bundle entry of one gang.
type BundleShare struct{ PlacementGroup, Bundle, Count int }

// Kind says which slice of the Problem an Unmet points into.
type Kind string

// What can be left unmet.
const (
	KindDemand             Kind = "demand"
	KindPlacementGroup     Kind = "gang"
	KindCapacityConstraint Kind = "floor"
	KindMinimum            Kind = "minimum" // points into Groups
)

// Unmet is something asked for that the plan does not serve.
type Unmet struct {
	Kind  Kind
	Index int
	// Count is of tasks, bundles, units of the floor, or missing nodes.
	Count  int
	Reason scheduling.Reason
	// Detail is a sentence that names the nearest group and what it lacks.
	Detail string
	// Infeasible says that waiting cannot help. Only MarkInfeasible sets it.
	Infeasible bool
}
