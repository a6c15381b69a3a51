package fleet

import "time"

// RayState is Ray's view of its nodes and of the work that waits for them.
type RayState struct {
	Nodes   []RayNode
	Demands []Demand
	Gangs   []Gang
	// Floors are the calls of request_resources() that stand.
	Floors [][]Demand
	// DataNodes are the workers that Ray Data asks for, each by its CPUs, GPUs and memory. They are not among the Floors.
	// A busy dataset asks for every running worker, one more of each shape, and a CPU, which stands for a first worker.
	DataNodes []Demand
	// DataIsActive says that Ray Data has made a request in the last few minutes.
	DataIsActive bool
}

// RayCapacity is the most that the cluster can grow to. Ray Data and Ray Train read it before they ask for anything.
type RayCapacity struct {
	// Memory is in bytes.
	CPUs, Memory float64
	// OtherResources are the sorted names of all other resources that a node has or could have.
	OtherResources []string
}

// RayStatus is what Ray says of a node.
type RayStatus int

// A node's statuses.
const (
	RayBusy RayStatus = iota
	RayIdle
	RayDraining
	RayDead
)

// RayNode is a node that has joined Ray, now or in the past.
type RayNode struct {
	// ID is Ray's own, in hexadecimal.
	ID string
	// VM is empty for a node that Rayfleet did not launch.
	VM      string
	Status  RayStatus
	IdleFor time.Duration
	// DrainDeadline is the one that Ray was last given for a draining node. Zero is never.
	DrainDeadline time.Time
	// Total and Available list the implicit resources that are in use on the node, or that pending demand asks for.
	Total, Available Resources
	Labels           Labels
	// Gangs are the IDs of the placement groups that have a bundle here.
	Gangs []string
	// Actors is filled in only while Ray Data is active, and it asks for GPU nodes or some demand is pending.
	Actors NodeActors
}

// NodeActors describes the live actors of one node.
type NodeActors struct {
	// Resources is the sum of what they hold.
	Resources Resources
	// NonDataGPU says that one of them holds a GPU and is not Ray Data's.
	NonDataGPU bool
}

// Drain asks Ray to send no more work to a node, and to stop it when its work has ended.
type Drain struct {
	VM, RayNode string
	Reason      string
	// IfIdle lets Ray refuse if the node has work.
	IfIdle   bool
	Deadline time.Time
}

// RayProgress is what `ray status` shows of nodes that have not joined.
type RayProgress struct {
	Launching []RayLaunch
	Booting   []NodeReport
	Failed    []RayFailure
}

// RayLaunch is a number of VMs that the cloud does not list yet.
type RayLaunch struct {
	Group string
	Count int
}

// RayFailure is a group's last failed launch.
type RayFailure struct {
	Group string
	Cause string
	At    time.Time
}
