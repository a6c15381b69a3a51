package fleet

import (
	"slices"
	"strings"
	"time"
)

const (
	// MaxEvents is how many of a cluster's latest events are kept.
	MaxEvents = 2000
	// MaxNodeEvents is how many of its latest events a VM keeps in its log.
	MaxNodeEvents = 20
	// EventStalled is the What of the event with which the autoscaler stops deciding.
	EventStalled = "not scaling"
	// EventWorkKilled is the What of the event with which a VM is terminated at a deadline, while work or objects are still on it.
	EventWorkKilled = "work killed"
	// EventInfeasible is the What of the event with which demand appears that can never fit.
	EventInfeasible = "infeasible demand"
	// maxReasonBytes keeps a cloud's or a job's long message from swelling the log.
	maxReasonBytes = 600
)

// The What of the events that a node's agent records in its NodeLog.
const (
	EventBooted         = "booted"
	EventBootFailed     = "boot failed"
	EventStartFailed    = "ray start failed"
	EventProcessDied    = "process died"
	EventNodeDied       = "node died"
	EventHeadDied       = "head died"
	EventFilesUpdated   = "files updated"
	EventFilesFailed    = "file update failed"
	EventPackagesDiffer = "packages differ"
)

var nodeEvents = []string{
	EventBooted, EventBootFailed, EventStartFailed, EventProcessDied, EventNodeDied, EventHeadDied, EventFilesUpdated, EventFilesFailed, EventPackagesDiffer,
}

// Event is something that the autoscaler decided or saw fail, or that happened on a node.
type Event struct {
	// Number counts the cluster's events from 1, so a gap shows what is no longer kept.
	Number int64     `json:"number"`
	At     time.Time `json:"at"`
	What   string    `json:"what"`
	Group  string    `json:"group,omitzero"`
	Node   string    `json:"node,omitzero"`
	Job    string    `json:"job,omitzero"`
	Reason string    `json:"reason"`
}

// Subject says which group, node or job the event is about.
func (e Event) Subject() string {
	if e.Job != "" {
		return "job " + e.Job
	}
	return strings.TrimSpace(e.Group + " " + e.Node)
}

// Failed reports whether the event is something that went wrong.
func (e Event) Failed() bool {
	return strings.HasSuffix(e.What, "failed") || strings.HasSuffix(e.What, "died") ||
		slices.Contains([]string{"launch refused", "lost", "will try again", EventInfeasible, EventStalled, EventWorkKilled}, e.What)
}

// EventLog is a cluster's latest events, oldest first.
type EventLog struct {
	ClusterID string  `json:"cluster_id"`
	Events    []Event `json:"events"`
}

// Add numbers an event and appends it, and drops the oldest if the log is full.
func (l *EventLog) Add(event Event) {
	if event.Number = 1; len(l.Events) > 0 {
		event.Number = l.Events[len(l.Events)-1].Number + 1
	}
	if len(event.Reason) > maxReasonBytes {
		event.Reason = strings.ToValidUTF8(event.Reason[:maxReasonBytes], "") + "…"
	}
	l.Events = append(l.Events[max(len(l.Events)+1-MaxEvents, 0):], event)
}

// Lacks reports whether a node's event is still to be added. One that is older than all of a full log was added and dropped.
func (l *EventLog) Lacks(event Event) bool {
	if len(l.Events) == MaxEvents && event.At.Before(l.Events[0].At) {
		return false
	}
	return !slices.ContainsFunc(l.Events, func(kept Event) bool {
		return kept.At.Equal(event.At) && kept.Node == event.Node && kept.What == event.What
	})
}
