package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
)

var (
	// ErrDamaged means that an object cannot be decoded as the kind of document that belongs at its key.
	ErrDamaged = errors.New("is damaged")
	// ErrNewerFormat means that a later release wrote the document.
	ErrNewerFormat = errors.New("was written by a newer Rayfleet")
)

// validator is a document that can validate its content.
type validator interface{ Check() error }

// Document reads and writes the JSON document at one key of a store.
type Document[T any] struct {
	cluster Cluster
	key     string
	// kind is empty if the document stays in format 1.
	kind kind
}

func (d Document[T]) ofKind(k kind) Document[T] {
	d.kind = k
	return d
}

// Read fails with ErrNotFound, ErrDamaged or ErrNewerFormat. With the last two it still returns the version.
func (d Document[T]) Read(ctx context.Context) (T, Version, error) {
	var value T
	data, version, err := d.cluster.Store.Get(ctx, d.key)
	if err != nil {
		return value, Absent, fmt.Errorf("reading %s: %w", d.key, err)
	}
	if err := decode(d.kind, data, &value); err != nil {
		if !errors.Is(err, ErrNewerFormat) {
			err = fmt.Errorf("%w (%w); restore it or delete it", ErrDamaged, err)
		}
		var none T
		return none, version, fmt.Errorf("%s in %s %w", d.key, d.cluster.Store.Location(), err)
	}
	return value, version, nil
}

// ReadOrZero is Read, but a missing document is the zero value at version Absent.
func (d Document[T]) ReadOrZero(ctx context.Context) (T, Version, error) {
	value, version, err := d.Read(ctx)
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return value, version, err
}

func decode[T any](k kind, data []byte, value *T) error {
	var stored envelope
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	data, err := stored.unwrap(k)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, value); err != nil {
		return err
	}
	return check(value)
}

func encode[T any](k kind, value T, oldest, newest int) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	stored, err := wrap(k, data, oldest, newest)
	if err != nil {
		return nil, err
	}
	return json.Marshal(stored)
}

func check(value any) error {
	if document, ok := value.(validator); ok {
		return document.Check()
	}
	return nil
}

// Write fails with ErrConflict unless the document is at the expected version. It refuses a value that would read as damaged.
func (d Document[T]) Write(ctx context.Context, value T, expected Version) (Version, error) {
	oldest, newest, err := d.formatsToWrite(ctx)
	if err != nil {
		return Absent, fmt.Errorf("writing %s: %w", d.key, err)
	}
	return d.writeFormats(ctx, value, expected, oldest, newest)
}

func (d Document[T]) writeFormats(ctx context.Context, value T, expected Version, oldest, newest int) (Version, error) {
	if err := check(&value); err != nil {
		return Absent, fmt.Errorf("refusing to write %s: %w", d.key, err)
	}
	data, err := encode(d.kind, value, oldest, newest)
	if err != nil {
		return Absent, fmt.Errorf("encoding %s: %w", d.key, err)
	}
	version, err := d.cluster.Store.Put(ctx, d.key, append(data, '\n'), expected)
	if err != nil {
		return Absent, fmt.Errorf("writing %s: %w", d.key, err)
	}
	return version, nil
}

// Update reads, edits and writes the document, and starts over if someone else wrote it in between.
// A missing document is edited from its zero value. If edit fails, nothing is written.
func (d Document[T]) Update(ctx context.Context, edit func(*T) error) (T, error) {
	for {
		value, version, err := d.ReadOrZero(ctx)
		if err == nil {
			err = edit(&value)
		}
		if err != nil {
			return value, err
		}
		if _, err = d.Write(ctx, value, version); !errors.Is(err, ErrConflict) {
			return value, err
		}
	}
}

// Delete succeeds if the document is already gone.
func (d Document[T]) Delete(ctx context.Context) error {
	if err := d.cluster.Store.Delete(ctx, d.key); err != nil {
		return fmt.Errorf("deleting %s: %w", d.key, err)
	}
	return nil
}
