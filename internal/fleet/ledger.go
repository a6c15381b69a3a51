package fleet

import (
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

// Ledger is the autoscaler's stored state, and its lease. Every launch, drain and termination is in it before it happens.
type Ledger struct {
	ClusterID string `json:"cluster_id"`
	// Revision rises with each write, so that no two writes have the same bytes.
	Revision int64 `json:"revision"`
	Lease    Lease `json:"lease"`
	// Session is the Ray session that the autoscaler last saw. Rejoining are the sorted workers that have not joined it since Ray restarted.
	Session   string   `json:"session,omitzero"`
	Rejoining []string `json:"rejoining,omitempty"`
	// Launches count as capacity until the cloud lists their VMs.
	Launches []Launch `json:"launches,omitempty"`
	// Removals are keyed by VM.
	Removals map[string]Removal     `json:"removals,omitempty"`
	Groups   map[string]GroupRecord `json:"groups,omitempty"`
	// Disruptions are the removals that wait for a replacement or keep one, oldest first.
	Disruptions []Disruption `json:"disruptions,omitempty"`
	// LastConsolidation is set until a consolidation has saved what it was meant to.
	LastConsolidation *ConsolidationAttempt `json:"last_consolidation,omitzero"`
	// Rebalanced are the running VMs whose rebalance recommendation has had its replacement.
	Rebalanced []string `json:"rebalanced,omitempty"`
	// UnavailableOfferings delays launches that the cloud has refused for capacity or quota. Its keys name an instance type, a market and perhaps a zone.
	// It also holds the instance types that have failed in a group that has several.
	UnavailableOfferings map[string]Backoff `json:"sold_out,omitempty"`
	// Reclaimed is when a spot VM was last lost, by instance type and zone. Launches avoid those for a while.
	Reclaimed map[string]time.Time `json:"reclaimed,omitempty"`
	// Measured is the least memory that joined nodes have had since MeasuredAt, by launch hash.
	Measured   map[string]scheduling.Resources `json:"measured,omitempty"`
	MeasuredAt map[string]time.Time            `json:"measured_at,omitempty"`
	// Sizes, by launch hash, and Prices, by launch hash, market and a spot VM's zone, keep an edited node type from changing what its earlier VMs count for.
	Sizes  map[string]scheduling.Resources `json:"sizes,omitempty"`
	Prices map[string]float64              `json:"prices,omitempty"`
	// Quotes are the prices that the autoscaler last looked up for the instance types in use, by PriceQuery.Key.
	Quotes map[string]Quote `json:"quotes,omitempty"`
	// PriceRises, keyed like Prices, are the parts of the cloud's prices that appeared while VMs ran. No VM is drained because of them.
	PriceRises map[string]float64 `json:"price_rises,omitempty"`
	// MaxHourlyCost is the limit that was last seen. A lower one clears PriceRises.
	MaxHourlyCost *float64 `json:"max_hourly_cost,omitzero"`
	// SuspendedSince is when the cluster's suspension began.
	SuspendedSince time.Time            `json:"suspended_since,omitzero"`
	Jobs           map[string]JobRecord `json:"jobs,omitempty"`
	CleanUp        *CleanUp             `json:"hold,omitzero"`
	Stopping       *Stopping            `json:"stopping,omitzero"`
	OtherHeads     OtherHeads           `json:"other_heads,omitzero"`
	// RunSeries has the jobs that have run, and those that were deleted lately.
	RunSeries map[string]RunSeries `json:"run_series,omitempty"`
	// Services are keyed by name.
	Services map[string]ServiceRecord `json:"services,omitempty"`
	// Balancing is zero without a load balancer.
	Balancing Balancing `json:"balancing,omitzero"`
	// Recovery is zero without high availability.
	Recovery Recovery `json:"recovery,omitzero"`
	// KeptLogs are the latest VMs that failed, oldest first. Any other VM's log is deleted once the VM is terminated.
	KeptLogs []string `json:"kept_logs,omitempty"`
}

// Lease names the one autoscaler process that may act.
type Lease struct {
	// Epoch and then Term order the heads. No autoscaler takes the lease from one of a later head.
	Epoch  int    `json:"epoch"`
	Term   int    `json:"term,omitzero"`
	Holder string `json:"holder"`
	// HeadAddress is what the holder's launches join.
	HeadAddress string `json:"head_address"`
	// HighAvailability tells the holder's launches that another head may take over.
	HighAvailability bool `json:"high_availability,omitzero"`
}

// Launch is the intent to launch VMs. With the lease it is the whole request.
type Launch struct {
	Token string `json:"token"`
	Group string `json:"group"`
	Count int    `json:"count"`
	Order
	At time.Time `json:"at"`
	// AnsweredAt is zero until the cloud has said which VMs it made.
	AnsweredAt time.Time `json:"answered_at,omitzero"`
	// Unlisted are the VMs of the answer that no listing has shown yet.
	Unlisted []string `json:"unlisted,omitempty"`
	// InFlightUntil is how long an earlier autoscaler may still make the launch, whatever this one is told.
	InFlightUntil time.Time `json:"doubt_until,omitzero"`
	// An Abandoned launch is not repeated, and counts against the limits but not as capacity.
	Abandoned bool `json:"abandoned,omitzero"`
	// Lease is set, and stands in for the ledger's, if the launch was recorded under an earlier head.
	Lease *Lease `json:"lease,omitzero"`
}

// RemovalKind is why a VM is removed. Packages disrupt and standby declare the values.
type RemovalKind string

// Removal is the intent to drain and terminate a VM.
type Removal struct {
	// Kind is empty in a removal that version 0.1.0 recorded. Reason says the same in words, with the details.
	Kind   RemovalKind `json:"kind,omitzero"`
	Reason string      `json:"reason"`
	At     time.Time   `json:"at"`
	// IfIdle lets Ray refuse, which keeps the node.
	IfIdle bool `json:"if_idle,omitzero"`
	// RestartsActors says that the node's actors are restarted elsewhere, as soon as it holds nothing but actors that may restart.
	RestartsActors bool `json:"restarts_actors,omitzero"`
	// Suspended says that Deadline follows the options of a suspension.
	Suspended bool `json:"suspended,omitzero"`
	// Deadline is when the VM is terminated even if it still has work. Zero is never.
	Deadline time.Time `json:"deadline,omitzero"`
	// Overdue says that an event has named the work that the deadline ends.
	Overdue bool `json:"overdue,omitzero"`
	// Deadlines are all that Ray may have been sent for this removal. Any other that Ray shows is someone else's.
	Deadlines []time.Time `json:"deadlines,omitempty"`
}

// GroupRecord is what the ledger stores about a group.
type GroupRecord struct {
	UID string `json:"uid"`
	// InitialSizeUsed says that replicas has been used as the initial size.
	InitialSizeUsed bool `json:"seeded,omitzero"`
	// Target is a size to reach once, by TargetUntil: the initial size, or the size before a node was removed for replacement.
	Target      int        `json:"target,omitzero"`
	TargetUntil time.Time  `json:"target_until,omitzero"`
	TargetKind  TargetKind `json:"target_kind,omitzero"`
	// AutoscalingSince restarts the idle clock, so that switching autoscaling on removes no node.
	AutoscalingSince time.Time `json:"autoscaling_since,omitzero"`
	SuspendedSince   time.Time `json:"suspended_since,omitzero"`
	// Configuration identifies the specs that have applied since ConfiguredAt. An edit of them clears Backoff.
	ConfiguredAt  time.Time `json:"configured_at,omitzero"`
	Configuration string    `json:"configuration"`
	Backoff       *Backoff  `json:"backoff,omitzero"`
}

// TargetKind is why a group has a target. It is empty for a target that version 0.1.0 recorded.
type TargetKind string

// The kinds of target.
const (
	TargetInitialSize TargetKind = "initial_size"
	TargetReplacement TargetKind = "replacement"
)

// Backoff delays launches after failures.
type Backoff struct {
	// Rounds counts failed attempts in a row. VMs that fail together are one round.
	Rounds   int       `json:"rounds"`
	FailedAt time.Time `json:"failed_at"`
	RetryAt  time.Time `json:"retry_at"`
	Cause    string    `json:"cause"`
	// VM is the one whose log tells more, if any was made.
	VM string `json:"vm,omitzero"`
	// Permanent says that trying again will not help until the user acts.
	Permanent bool `json:"permanent,omitzero"`
	// AfterLaunch says that the cloud accepted the launch and then stopped the VM, so another accepted launch proves nothing.
	AfterLaunch bool `json:"after_launch,omitzero"`
}
