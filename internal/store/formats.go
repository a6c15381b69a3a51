package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
)

// This file lets a later release change how documents are stored while older programs still run.
// testdata/format1/README.md has the rules for adding a format.

// kind names the documents whose format may change. Every other document has no kind, and stays in format 1.
type kind string

const (
	clusterSpecKind kind = "cluster spec"
	nodeTypeKind    kind = "node type"
	groupKind       kind = "worker group"
	requestKind     kind = "capacity request"
	jobKind         kind = "job"
	headKind        kind = "head record"
	ledgerKind      kind = "ledger"
)

// conversion translates between the JSON of a document's Go type and the JSON that one format stores.
type conversion struct {
	toStored, fromStored func(json.RawMessage) (json.RawMessage, error)
}

// format holds a conversion for each kind of document that it does not store exactly as its Go type encodes.
type format map[kind]conversion

// formats are those that this release reads and writes, starting with format 1.
var formats = []format{{}}

func newestFormat() int { return len(formats) }

// formatted is a document's data in one format.
type formatted struct {
	Format int             `json:"format"`
	Data   json.RawMessage `json:"data"`
}

// envelope is what the store holds. A release that does not know the outer format refuses the document.
type envelope struct {
	formatted
	// Newer holds the same data in later formats, in ascending order.
	// An older release ignores these copies when it reads, and drops them when it writes, so they are never stale.
	Newer []formatted `json:"newer,omitempty"`
}

// wrap converts the JSON of a Go type to each format from oldest to newest.
func wrap(k kind, data json.RawMessage, oldest, newest int) (envelope, error) {
	var copies []formatted
	for number := oldest; number <= newest; number++ {
		stored := formatted{Format: number, Data: data}
		if convert, ok := formats[number-1][k]; ok {
			var err error
			if stored.Data, err = convert.toStored(data); err != nil {
				return envelope{}, fmt.Errorf("converting it to format %d: %w", number, err)
			}
		}
		copies = append(copies, stored)
	}
	return envelope{formatted: copies[0], Newer: copies[1:]}, nil
}

// unwrap returns the JSON of the Go type, from the newest copy that this release can read.
func (e envelope) unwrap(k kind) (json.RawMessage, error) {
	if err := e.checkFormat(); err != nil {
		return nil, err
	}
	chosen := e.formatted
	for _, newer := range e.Newer {
		if newer.Format > chosen.Format && newer.Format <= newestFormat() {
			chosen = newer
		}
	}
	// Null would read as the zero value: a ledger with no launches, or an empty token.
	if len(chosen.Data) == 0 || string(chosen.Data) == "null" {
		return nil, errors.New("it has no data")
	}
	if convert, ok := formats[chosen.Format-1][k]; ok {
		return convert.fromStored(chosen.Data)
	}
	return chosen.Data, nil
}

func (e envelope) checkFormat() error {
	switch {
	case e.Format > newestFormat():
		return fmt.Errorf("%w: its format is %d, and this release reads up to %d; upgrade the provider and the rayfleet command",
			ErrNewerFormat, e.Format, newestFormat())
	case e.Format < 1:
		return errors.New("it has no format version")
	}
	return nil
}

// formatsToWrite returns the range of formats that the document must hold for all of its readers.
func (d Document[T]) formatsToWrite(ctx context.Context) (oldest, newest int, err error) {
	switch {
	case d.kind == "" || newestFormat() == 1:
		return 1, 1, nil
	case d.kind == clusterSpecKind:
		// The node agent of a running head is never upgraded, and reads upgrade requests from the cluster's spec.
		return 1, newestFormat(), nil
	default:
		oldest, err = d.cluster.oldestFormat(ctx)
		return oldest, newestFormat(), err
	}
}

// oldestFormat returns the oldest format that an autoscaler of the cluster may need, which is the outer format of the head record.
// Without a usable record it returns 1, which every release reads.
func (c Cluster) oldestFormat(ctx context.Context) (int, error) {
	key := c.Head().key
	data, _, err := c.Store.Get(ctx, key)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return 0, fmt.Errorf("reading %s: %w", key, err)
	}
	var head envelope
	if usable := json.Unmarshal(data, &head) == nil && head.Format >= 1; !usable {
		return 1, nil
	}
	if err := head.checkFormat(); err != nil {
		return 0, fmt.Errorf("%s %w", key, err)
	}
	return head.Format, nil
}

// RaiseFormat stops the writing of older formats. From then on older releases refuse the head record, and with it the cluster.
// The caller must know that the head of this epoch will never start an older autoscaler.
// RaiseFormat does nothing if another head has been launched since, or is being launched.
func (c Cluster) RaiseFormat(ctx context.Context, epoch int) error {
	if newestFormat() == 1 {
		return nil
	}
	record, version, err := c.Head().ReadOrZero(ctx)
	if launching := record.Launch.Token != "" && record.VM() == ""; err != nil || record.Epoch != epoch || launching {
		return err
	}
	if _, err := c.Head().writeFormats(ctx, record, version, newestFormat(), newestFormat()); !errors.Is(err, ErrConflict) {
		return err
	}
	return nil
}
