// Package failovertest models Valkey's asynchronous replication, for the tests of the takeover protocol and for the autoscaler's simulation.
package failovertest

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Writes are the times at which Ray has written since its session began.
type Writes []time.Time

// Valkey is the one on a head VM. Its offset in the stream is the number of its writes.
type Valkey struct {
	// Stream is the replication ID, and Primary the address of the head that it follows, if any.
	Stream, Primary string
	Writes          Writes
}

// Write adds a write of Ray's, and returns all so far.
func (v *Valkey) Write() Writes {
	v.Writes = append(v.Writes, time.Now())
	return v.Writes
}

// CopyFrom catches up with a primary. It discards whatever the primary lacks, as a full synchronisation does.
func (v *Valkey) CopyFrom(primary Valkey) {
	v.Stream, v.Writes = primary.Stream, slices.Clip(primary.Writes)
}

// Detach ends the replication and keeps the data, as a promotion or a restart does.
func (v *Valkey) Detach(stream string) { v.Stream, v.Primary = stream, "" }

// CheckPromotion fails unless the data is that of the session, and lacks at most the writes of maxLag. With a maxLag of zero it may lack none.
func (v *Valkey) CheckPromotion(session Writes, maxLag time.Duration) error {
	if len(v.Writes) > len(session) || !slices.Equal(v.Writes, session[:len(v.Writes)]) {
		return errors.New("the replica has the data of another session")
	}
	lost := session[len(v.Writes):]
	if len(lost) == 0 {
		return nil
	}
	if lag := lost[len(lost)-1].Sub(lost[0]); lag >= maxLag {
		return fmt.Errorf("the replica lacks %d writes, made over %s", len(lost), lag)
	}
	return nil
}
