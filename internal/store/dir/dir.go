// Package dir is a store in a directory of this machine, private to its user.
package dir

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/dirlock"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// scratchName is the file that a write fills before renaming it. The lock lets all writes share it.
const scratchName = ".writing"

// Store keeps each object in a file. A version is the hash of the content.
type Store struct {
	root string

	listingsMu sync.Mutex
	// listings are by prefix.
	listings map[string]listing
}

// New returns the store at an absolute path, which need not exist yet.
func New(root string) *Store { return &Store{root: root, listings: map[string]listing{}} }

// Location implements store.Store.
func (s *Store) Location() string { return s.root }

// Create implements store.Store.
func (s *Store) Create(context.Context) error { return os.MkdirAll(s.root, 0o700) }

// Get implements store.Store.
func (s *Store) Get(_ context.Context, key string) ([]byte, store.Version, error) {
	path, err := s.path(key)
	if err != nil {
		return nil, store.Absent, err
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = s.checkRoot(); err == nil {
			err = store.ErrNotFound
		}
	}
	if err != nil {
		return nil, store.Absent, err
	}
	return data, versionOf(data), nil
}

// Put implements store.Store.
func (s *Store) Put(ctx context.Context, key string, data []byte, expected store.Version) (store.Version, error) {
	err := s.change(ctx, key, func(path string) error {
		if expected != store.Overwrite {
			_, current, err := s.Get(ctx, key)
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
			if current != expected {
				return store.ErrConflict
			}
		}
		return s.replace(path, data)
	})
	if err != nil {
		return store.Absent, err
	}
	return versionOf(data), nil
}

// Delete implements store.Store.
func (s *Store) Delete(ctx context.Context, key string) error {
	return s.change(ctx, key, func(path string) error {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		// Removing a directory fails unless it is empty, which ends the climb.
		for parent := filepath.Dir(path); parent != s.root && os.Remove(parent) == nil; {
			parent = filepath.Dir(parent)
		}
		// A writer that was killed may have left a copy of this very object.
		return os.RemoveAll(filepath.Join(s.root, scratchName))
	})
}

// change runs edit on the file of a key while no other process changes the store.
func (s *Store) change(ctx context.Context, key string, edit func(path string) error) error {
	path, err := s.path(key)
	if err != nil {
		return err
	}
	if err := s.checkRoot(); err != nil {
		return err
	}
	return s.classify(dirlock.Do(ctx, s.root, func() error { return edit(path) }))
}

func (s *Store) replace(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	scratch, err := os.OpenFile(filepath.Join(s.root, scratchName), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = scratch.Write(data)
	if err := errors.Join(err, scratch.Sync(), scratch.Close()); err != nil {
		return errors.Join(err, os.Remove(scratch.Name()))
	}
	return os.Rename(scratch.Name(), path)
}

func (s *Store) path(key string) (string, error) {
	local, err := filepath.Localize(key)
	if err != nil {
		return "", fmt.Errorf("%q is not a key: %w", key, err)
	}
	return filepath.Join(s.root, local), nil
}

func (s *Store) checkRoot() error {
	_, err := os.Stat(s.root)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %s", store.ErrNoStore, s.root)
	}
	return err
}

func versionOf(data []byte) store.Version {
	sum := sha256.Sum256(data)
	return store.Version(hex.EncodeToString(sum[:16]))
}
