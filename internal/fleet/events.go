package fleet

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// MaxEvents is how many of a cluster's latest events are kept.
	MaxEvents = 2000
	// MaxNodeEvents is how many of its latest events a VM keeps in its log.
	MaxNodeEvents = 20
	// maxReasonBytes limits the size of the log, because a cloud's or a job's message can be long.
	maxReasonBytes = 600
)

// Event is something that the autoscaler decided or saw fail, or that happened on a node.
type Event struct {
	// Number counts the cluster's events from 1, so a gap shows what is no longer kept.
	Number int64
	At     time.Time
	Kind   EventKind
	// Count is the number of VMs in an EventLaunching.
	Count int
	// Group, Node, Job and Service name what the event is about.
	Group, Node, Job, Service string
	// Reason is a sentence for the user. No code may depend on its words.
	Reason string
	// Removal is set in the events that start and end the removal of a worker.
	Removal RemovalKind
}

// What returns the event's title, such as "draining" or "launching 3".
func (e Event) What() string {
	if e.Count > 0 {
		return string(e.Kind) + " " + strconv.Itoa(e.Count)
	}
	return string(e.Kind)
}

// storedEvent is an Event in JSON. The released format has the kind and the count in one string.
type storedEvent struct {
	Number  int64       `json:"number"`
	At      time.Time   `json:"at"`
	What    string      `json:"what"`
	Group   string      `json:"group,omitzero"`
	Node    string      `json:"node,omitzero"`
	Job     string      `json:"job,omitzero"`
	Service string      `json:"service,omitzero"`
	Reason  string      `json:"reason"`
	Removal RemovalKind `json:"removal,omitzero"`
}

// MarshalJSON writes the released format.
func (e Event) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedEvent{Number: e.Number, At: e.At, What: e.What(), Group: e.Group, Node: e.Node, Job: e.Job, Service: e.Service, Reason: e.Reason, Removal: e.Removal})
}

// UnmarshalJSON reads the released format. It keeps a kind that this version does not know.
func (e *Event) UnmarshalJSON(data []byte) error {
	var s storedEvent
	if err := json.Unmarshal(data, &s); err != nil {
		return err
	}
	*e = Event{Number: s.Number, At: s.At, Kind: EventKind(s.What), Group: s.Group, Node: s.Node, Job: s.Job, Service: s.Service, Reason: s.Reason, Removal: s.Removal}
	if digits, isLaunch := strings.CutPrefix(s.What, string(EventLaunching)+" "); isLaunch {
		if count, err := strconv.Atoi(digits); err == nil && count > 0 {
			e.Kind, e.Count = EventLaunching, count
		}
	}
	return nil
}

// Subject says which group, node, job or service the event is about.
func (e Event) Subject() string {
	if e.Job != "" {
		return "job " + e.Job
	}
	if e.Service != "" {
		return "service " + e.Service
	}
	return strings.TrimSpace(e.Group + " " + e.Node)
}

// Failed reports whether the event is something that went wrong.
func (e Event) Failed() bool { return slices.Contains(failureEvents, e.Kind) }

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
	event.Reason = abridge(event.Reason)
	l.Events = append(l.Events[max(len(l.Events)+1-MaxEvents, 0):], event)
}

func abridge(reason string) string {
	if len(reason) <= maxReasonBytes {
		return reason
	}
	return strings.ToValidUTF8(reason[:maxReasonBytes], "") + "…"
}

// Lacks reports whether a node's event is still to be added. One that is older than all of a full log was added and dropped.
func (l *EventLog) Lacks(event Event) bool {
	if len(l.Events) == MaxEvents && event.At.Before(l.Events[0].At) {
		return false
	}
	return !slices.ContainsFunc(l.Events, func(kept Event) bool {
		return kept.At.Equal(event.At) && kept.Node == event.Node && kept.Kind == event.Kind
	})
}
