package fleet

// StayReason is why consolidation does not remove a node. Its values are in JSON.
type StayReason string

// The reasons that lie in a node's work.
const (
	StaysForTasks          StayReason = "tasks"
	StaysForActor          StayReason = "actor_cannot_restart"
	StaysForOwner          StayReason = "owns_actors"
	StaysForPlacementGroup StayReason = "placement_group"
	StaysForDriver         StayReason = "driver"
	StaysForObjects        StayReason = "objects"
	StaysForServe          StayReason = "serve"
	StaysForServeChange    StayReason = "serve_changing"
	StaysUndisturbed       StayReason = "do_not_disturb"
	StaysForUnknownWork    StayReason = "work_unknown"
)

// The other reasons.
const (
	StaysUnpriced      StayReason = "no_price"
	StaysUntilTimeout  StayReason = "idle_timeout"
	StaysForMinimum    StayReason = "minimum"
	StaysForNoSaving   StayReason = "no_saving"
	StaysAsReplacement StayReason = "replacement"
	StaysUntilReplaced StayReason = "awaiting_replacement"
	// With the remaining reasons, removing the node would save money.
	StaysNotEnabled  StayReason = "consolidation_off"
	StaysUntilStable StayReason = "not_stable_yet"
	StaysForBudget   StayReason = "budget"
	StaysForRetry    StayReason = "backed_off"
	StaysForIdleNode StayReason = "idle_node_first"
	StaysForRisk     StayReason = "placement_uncertain"
)

var stayExplanations = map[StayReason]string{
	StaysForTasks:          "it runs tasks",
	StaysForActor:          "it has an actor that may not restart",
	StaysForOwner:          "a process on it owns actors, which would end with it",
	StaysForPlacementGroup: "it holds part of a placement group",
	StaysForDriver:         "a driver runs on it",
	StaysForObjects:        "it holds objects that would be lost",
	StaysForServe:          "it has a replica or a proxy of Ray Serve, which are moved only in a cluster with a rayfleet_service",
	StaysForServeChange:    "it has a replica of Ray Serve, and other replicas are waiting, starting or stopping",
	StaysUndisturbed:       "it has an actor that is marked do-not-disturb",
	StaysForUnknownWork:    "its work has not been read in full since it last changed",
	StaysUnpriced:          "its price is unknown",
	StaysUntilTimeout:      "it is idle, and idle_timeout applies",
	StaysForMinimum:        "its group is at its minimum",
	StaysForNoSaving:       "no cheaper place for its work was found within the limits",
	StaysAsReplacement:     "it replaces a node that is being removed",
	StaysUntilReplaced:     "it is about to be drained",
	StaysNotEnabled:        "removing it would save money, but its group has no consolidation",
	StaysUntilStable:       "removing it would save money, but its work changed within consolidation.after",
	StaysForBudget:         "removing it would save money, but other nodes are being removed, or the saving needs more nodes than may be removed now",
	StaysForRetry:          "removing it would save money, but the last consolidation of this work failed, so the next one waits",
	StaysForIdleNode:       "removing it would save money, but its actors could restart on an idle node that is about to be removed",
	StaysForRisk:           "removing it would save money, but Ray could place its actors so that one does not fit",
}

// Explain returns the reason in words. A reason that a later release has added is returned as it is.
func (r StayReason) Explain() string {
	if text, known := stayExplanations[r]; known {
		return text
	}
	return string(r)
}
