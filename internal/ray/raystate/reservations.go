package raystate

import "github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"

// Reservations say whose work is on each node.
type Reservations struct {
	// Nodes are keyed by VM, and each node's are sorted by consumer.
	Nodes map[string][]Reservation
	// Listed counts the nodes and actors that were read. Scanned counts the drivers and tasks, ended ones too, that Ray went through to answer.
	Listed, Scanned int
}

// Reservation is all of one consumer's work on one node.
type Reservation struct {
	// Consumer is a service, a submission, a driver, or unattributed. Ray knows an attempt of a rayfleet_job only as a submission.
	Consumer fleet.Consumer
	// Fraction is the largest part that the work holds of any of the node's resources. It is zero for actors that hold nothing.
	Fraction float64
}
