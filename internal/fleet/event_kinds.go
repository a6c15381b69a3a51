package fleet

// EventKind is what happened. Its values are released: they are in JSON, and are the labels of rayfleet_events_total.
type EventKind string

// The events of scaling.
const (
	EventLaunching     EventKind = "launching"
	EventLaunchRefused EventKind = "launch refused"
	EventLaunchFailed  EventKind = "launch failed"
	EventJoined        EventKind = "joined"
	EventDraining      EventKind = "draining"
	// EventReplacing means that a worker will be drained once its replacement has joined Ray.
	EventReplacing EventKind = "replacing"
	// EventConsolidating means that a worker will be drained if its work still fits elsewhere once any replacement has joined Ray.
	EventConsolidating EventKind = "consolidating"
	// EventKeeping means that a worker stays after all: Ray refused to drain it, or its disruption was cancelled.
	EventKeeping     EventKind = "keeping"
	EventTerminating EventKind = "terminating"
	EventTerminated  EventKind = "terminated"
	// EventLost means that a worker is gone although the autoscaler did not remove it.
	EventLost EventKind = "lost"
	// EventWorkKilled means that a VM is terminated at a deadline, while work or objects are still on it.
	EventWorkKilled EventKind = "work killed"
	// EventStopping means that the head is terminating itself.
	EventStopping EventKind = "stopping"
	// EventStandbyInSync means that a new standby head could take over without losing work.
	EventStandbyInSync EventKind = "standby in sync"
	// EventHandingOver means that the standby is asked to become the active head, after an edit of the head.
	EventHandingOver EventKind = "handing over"
	// EventInfeasible means that some demand can never fit.
	EventInfeasible EventKind = "infeasible demand"
)

// The events of the autoscaler itself.
const (
	EventAutoscalerStarted EventKind = "autoscaler started"
	// EventStalled means that the autoscaler has stopped deciding, until an EventScalingAgain.
	EventStalled      EventKind = "not scaling"
	EventScalingAgain EventKind = "scaling again"
	EventActionFailed EventKind = "will try again"
	EventReportFailed EventKind = "report failed"
)

// The events of a change of the active head. They reach the autoscaler in the head record.
const (
	EventTookOver   EventKind = "head took over"
	EventHandedOver EventKind = "head handed over"
)

// The events of jobs.
const (
	EventJobSubmitting    EventKind = "submitting"
	EventJobRetrying      EventKind = "retrying"
	EventJobSucceeded     EventKind = "job succeeded"
	EventJobFailed        EventKind = "job failed"
	EventJobLogIncomplete EventKind = "log may be incomplete"
	EventCleanUpStarted   EventKind = "cleaning up"
	EventCleanUpEnded     EventKind = "lifting the clean-up"
	// A schedule's due time starts a run, or is skipped because an earlier run has not finished, or is missed because it is too late.
	EventRunDue     EventKind = "run due"
	EventRunSkipped EventKind = "run skipped"
	EventRunMissed  EventKind = "run missed"
)

// The events of services.
const (
	EventServiceDeploying EventKind = "deploying"
	EventServiceHealthy   EventKind = "service healthy"
	EventServiceUnhealthy EventKind = "service unhealthy"
	EventServiceFailed    EventKind = "service failed"
	EventServiceRemoving  EventKind = "removing service"
)

// The events of a node's proxy in a load balancer.
const (
	EventRegistering   EventKind = "registering"
	EventDeregistering EventKind = "deregistering"
)

// The events that a node's agent records in its NodeLog.
const (
	EventBooted         EventKind = "booted"
	EventBootFailed     EventKind = "boot failed"
	EventStartFailed    EventKind = "ray start failed"
	EventProcessDied    EventKind = "process died"
	EventNodeDied       EventKind = "node died"
	EventHeadDied       EventKind = "head died"
	EventFilesUpdated   EventKind = "files updated"
	EventFilesFailed    EventKind = "file update failed"
	EventPackagesDiffer EventKind = "packages differ"
	// EventRayRestarting means that the head's Ray has died or frozen, and that the head will start it again. EventRayRestarted follows once Ray runs.
	EventRayRestarting EventKind = "ray restarting"
	EventRayRestarted  EventKind = "ray restarted"
	// EventSetUpFailed means that a command failed when a head repeated its set-up after a reboot.
	EventSetUpFailed EventKind = "set-up failed"
	// EventRejoining means that a worker restarts its Ray, because the head has done so.
	EventRejoining EventKind = "rejoining"
	// EventRebalance means that the cloud is likely to reclaim a spot VM soon. The autoscaler launches a replacement.
	EventRebalance EventKind = "rebalance recommended"
)

var nodeEvents = []EventKind{
	EventBooted, EventBootFailed, EventStartFailed, EventProcessDied, EventNodeDied, EventHeadDied, EventFilesUpdated, EventFilesFailed, EventPackagesDiffer,
	EventRebalance, EventRayRestarting, EventRayRestarted, EventRejoining, EventSetUpFailed,
}

var failureEvents = []EventKind{
	EventLaunchRefused, EventLaunchFailed, EventLost, EventWorkKilled, EventInfeasible, EventStalled, EventActionFailed, EventReportFailed,
	EventJobFailed, EventBootFailed, EventStartFailed, EventProcessDied, EventNodeDied, EventHeadDied, EventFilesFailed, EventRayRestarting,
	EventTookOver, EventSetUpFailed, EventServiceUnhealthy, EventServiceFailed, EventRunMissed,
}
