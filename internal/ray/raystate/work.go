package raystate

import (
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// Work is what runs on the nodes. It is slow to read, so it is older than the Cluster.
type Work struct {
	// Nodes are keyed by VM, and leave out idle nodes that own no actor.
	Nodes map[string]NodeWork
	// Drivers are the sorted Ray nodes on which a driver runs.
	Drivers []string
	// ReadAt is when the older of the two reads began. It is zero if one of them is missing.
	ReadAt time.Time
	// Reservations are keyed by VM. They are read apart from the rest, and only the estimate of costs depends on them.
	Reservations map[string][]Reservation
}

// NodeWork is what runs on one node.
type NodeWork struct {
	Holders fleet.Holders
	// Actors are sorted by ID.
	Actors []Actor
	// Available and Draining are the node's at the time of the read.
	Available scheduling.Resources
	Draining  bool
	// OwnsActors says that a process on the node has created an actor that is not detached. Ray ends such an actor for good when its owner ends.
	OwnsActors bool
	// Incomplete says that Ray had more actors than were read.
	Incomplete bool
}

// Actor is a live actor.
type Actor struct {
	// ID is in hexadecimal, and stays the same when the actor restarts.
	ID   string
	Move ActorMove
	// Needs has a count of one. Actors of one shape share its maps.
	Needs scheduling.Demand
}

// ActorMove is how an actor can be moved to another node.
type ActorMove int

// The ways to move an actor.
const (
	// NoMove is for an actor that Ray would not restart, or whose needs cannot be read.
	NoMove ActorMove = iota
	MoveByRestart
	// MoveByServe is for Serve's replicas. Serve's controller replaces them, and Ray does not restart them.
	MoveByServe
	// EndsWithReplicas is for Serve's proxy on a worker, which Serve stops once the node has no replica.
	EndsWithReplicas
	// MoveForbidden is for an actor whose label selector names scheduling.LabelDoNotDisturb.
	MoveForbidden
)

// Restart asks Ray to end an actor's process on a draining node, and to start the actor again elsewhere.
type Restart struct{ Actor, RayNode string }
