package failover

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/clock"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const (
	// tick is how often the standby probes, and how often the active head checks its lease.
	tick = 500 * time.Millisecond
	// takeoverAfter is the length of the lease.
	takeoverAfter = 10 * time.Second
	// serveFor is shorter, which leaves time to stop Ray and allows for clocks that run at different rates.
	serveFor = 8 * time.Second
	// renewAfter is the age at which the lease is renewed in the store, because no probe has renewed it.
	renewAfter = 3 * time.Second
	// MaxLag is the most that a replica which is recorded as in sync can lack: the writes of this length of time.
	MaxLag = 3 * time.Second
	// writeGap keeps to Google Cloud Storage's limit of one write a second to an object.
	writeGap = time.Second
	// dropAfter is how long a silent standby stays in the record.
	dropAfter = 15 * time.Second
	// noHeadTimeout is how long a standby that cannot take over waits for a head.
	noHeadTimeout = 10 * time.Minute

	// shortTimeout is for calls on which the lease depends, so that there is time for another try.
	shortTimeout = 2 * time.Second
	callTimeout  = 15 * time.Second
	// retryDelay separates repeated calls to the cloud.
	retryDelay = 5 * time.Second
)

// Config is what one head's agent depends on.
type Config struct {
	Self cloud.Self
	// Template is the one that this VM booted with.
	Template fleet.Template
	// Listener is where Ray listens if this is the first head of its epoch.
	Listener fleet.Listener
	// RecordPoll is how often a head reads the head record while nothing is wrong.
	RecordPoll time.Duration

	Store  store.Store
	Cloud  Cloud
	Valkey Valkey
	Ray    Ray
	Peer   Peer
	Clock  clock.Clock
	Log    hclog.Logger
}

// Cloud is the part of cloud.Cloud that a head uses.
type Cloud interface {
	Traits() cloud.Traits
	List(ctx context.Context, owner cloud.Owner) ([]cloud.VM, error)
	Terminate(ctx context.Context, ids []string) error
}

// Ray is the head's Ray and its autoscaler. Calls alternate, starting with Start.
type Ray interface {
	// Start returns at once. Ray then runs, and is restarted if it fails, until Stop.
	Start(record fleet.HeadRecord)
	// Stop returns when the GCS and the autoscaler have ended.
	Stop()
}

// Valkey is the one on this VM.
type Valkey interface {
	// Position fails while Valkey is down or loading its data.
	Position(ctx context.Context) (Position, error)
	// Follow makes it a replica of the head with this address. It does nothing if it already is one.
	Follow(ctx context.Context, ip string) error
	// Promote ends the replication, and raises Ray's job counter above any value that a lost write may have given it.
	Promote(ctx context.Context) error
	// Reset ends the replication, and deletes all data.
	Reset(ctx context.Context) error
}

// Position is a point in the stream of a primary's writes.
type Position struct {
	// Stream is Valkey's replication ID. It changes when the primary restarts.
	Stream string `json:"stream"`
	Offset int64  `json:"offset"`
}

// Includes reports whether a Valkey at this position has every write up to the other. The zero position is unknown, so nothing includes it.
func (p Position) Includes(other Position) bool {
	return other.Stream != "" && p.Stream == other.Stream && p.Offset >= other.Offset
}

// Peer carries a probe to the Answer method of the head with an address.
type Peer interface {
	Probe(ctx context.Context, ip string, probe Probe) (Answer, error)
}

// Probe is what a standby sends to the active head.
type Probe struct {
	Cluster fleet.ClusterRef `json:"cluster"`
	Epoch   int              `json:"epoch"`
	From    fleet.Standby    `json:"from"`
	// Received is the stamp of the last answer. With it the standby promises not to take over for takeoverAfter from then.
	Received Stamp `json:"received"`
	// Replicated is the stamp of the last answer whose position the replica has reached.
	Replicated Stamp `json:"replicated"`
}

// Answer is what the active head replies to a probe.
type Answer struct {
	Stamp Stamp `json:"stamp"`
	// Position was read after the stamp was taken. It is zero if Valkey did not answer.
	Position Position `json:"position"`
}

// Stamp is a moment on the active head's clock. Only the process that made it can interpret it.
type Stamp struct {
	// Run identifies that process: it is the value of Renewals that the process first wrote.
	Run     int64         `json:"run"`
	Elapsed time.Duration `json:"elapsed"`
}
