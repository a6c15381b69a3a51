// Package store holds the documents through which Terraform, the autoscaler and the nodes communicate.
package store

import (
	"context"
	"errors"
)

// Version identifies the content of an object, for conditional writes.
type Version string

const (
	// Absent is the version of an object that does not exist.
	Absent Version = ""
	// Overwrite is the condition that accepts any version.
	Overwrite Version = "*"
)

var (
	// ErrNotFound means that the store was read successfully and does not have the object.
	ErrNotFound = errors.New("not found")
	// ErrDenied means that this identity may not use the object. A bucket also returns it for a missing object if the identity may not list.
	ErrDenied = errors.New("access denied")
	// ErrUnwritable means that the store is full or read-only. Reads still work, and deletes may.
	ErrUnwritable = errors.New("the store cannot be written")
	// ErrConflict means that the object is not at the expected version.
	ErrConflict = errors.New("changed by someone else")
	// ErrNoStore means that the directory or bucket is missing. Callers must not treat that as an empty store.
	ErrNoStore = errors.New("the store does not exist")
)

// Entry is one object in a listing.
type Entry struct {
	Key     string
	Version Version
}

// WriteChecker is a Store that can tell, without writing, why a write would fail for every writer. A bucket cannot.
type WriteChecker interface {
	// CheckWrites returns nil if it finds no such cause.
	CheckWrites() error
}

// Store is a strongly consistent object store. Keys are paths separated by slashes.
type Store interface {
	// Location is what users pass to --store.
	Location() string
	// Create makes the store if it is missing and can be made. A missing bucket is ErrNoStore.
	Create(ctx context.Context) error
	// Get fails with ErrNotFound if there is no such object.
	Get(ctx context.Context, key string) ([]byte, Version, error)
	// Put writes the whole object or nothing. It fails with ErrConflict unless the object is at the expected version.
	// A call that was retried does not report its own success as a conflict.
	Put(ctx context.Context, key string, data []byte, expected Version) (Version, error)
	// Delete succeeds if the object is already gone.
	Delete(ctx context.Context, key string) error
	// List returns every object under a prefix that ends in a slash, sorted by key, or fails. It is never partial.
	List(ctx context.Context, prefix string) ([]Entry, error)
}
