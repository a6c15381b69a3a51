package binpack

import "github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"

// Plan is the answer to a Problem. Its indexes point into the Problem's slices.
type Plan struct {
	// Launch is the number of new nodes by group name, for minimums and for demand. It has no zeros.
	Launch map[string]int
	// Offerings has the same new nodes by offering.
	Offerings map[OfferingID]int
	// HourlyCost is the cost of the launches whose price is known.
	HourlyCost float64
	// Placements say where demands and bundles go. CapacityConstraints are not listed.
	Placements []Placement
	// Needed says, for each entry of Nodes, how many of its machines hold a placement or part of a capacity constraint.
	Needed []int
	Unmet  []Unmet
}

// NewNodes is the Node of a placement on machines that the plan launches.
const NewNodes = -1

// Placement says that each of Count machines holds the same things.
type Placement struct {
	Group string
	// Node is an index into Nodes, or NewNodes.
	Node int
	// Offering is set for new nodes.
	Offering OfferingID
	Count    int
	Demands  []DemandShare
	Bundles  []BundleShare
}

// DemandShare is Count units of one entry of Demands.
type DemandShare struct{ Demand, Count int }

// BundleShare is Count units of one bundle entry of one placement group.
type BundleShare struct{ PlacementGroup, Bundle, Count int }

// Kind says which slice of the Problem an Unmet points into.
type Kind string

// The kinds of entry that can be unmet. The values are the keys that `simulate --json` prints.
const (
	KindDemand             Kind = "demand"
	KindPlacementGroup     Kind = "gang"
	KindCapacityConstraint Kind = "floor"
	KindMinimum            Kind = "minimum" // points into Groups
)

// Unmet is an entry of the Problem that the plan does not satisfy.
type Unmet struct {
	Kind  Kind
	Index int
	// Count is the number of tasks, bundles, units of the capacity constraint, or missing nodes.
	Count  int
	Reason scheduling.Reason
	// Detail explains the reason to the user, and names the group that is the closest match.
	Detail string
	// Infeasible says that the entry can never fit. Only MarkInfeasible sets it.
	Infeasible bool
}
