package dir

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const (
	// Every write and delete changes a directory. An editor may change a file alone, which a listing then misses for at most listingLife.
	listingLife = 30 * time.Second
	// timeResolution covers the file systems whose times are coarse: two changes this close together may leave the same time.
	timeResolution = 2 * time.Second
)

// listing is the answer to a List, kept so that an autoscaler need not read every spec twice a second.
type listing struct {
	entries []store.Entry
	// changedAt is when each directory had last changed, by its path.
	changedAt map[string]time.Time
	startedAt time.Time
}

func (l listing) current() bool {
	for path, changedAt := range l.changedAt {
		info, err := os.Stat(path)
		if err != nil || !info.ModTime().Equal(changedAt) || l.startedAt.Sub(changedAt) < timeResolution {
			return false
		}
	}
	return len(l.changedAt) > 0 && time.Since(l.startedAt) < listingLife
}

// List implements store.Store.
func (s *Store) List(ctx context.Context, prefix string) ([]store.Entry, error) {
	s.listingsMu.Lock()
	defer s.listingsMu.Unlock()
	if !s.listings[prefix].current() {
		read, err := s.readListing(ctx, prefix)
		if s.listings[prefix] = read; err != nil {
			return nil, err
		}
	}
	return slices.Clone(s.listings[prefix].entries), nil
}

func (s *Store) readListing(ctx context.Context, prefix string) (listing, error) {
	read := listing{changedAt: map[string]time.Time{}, startedAt: time.Now()}
	// WalkDir visits a directory before it reads it, so a change in between shows in the directory's time.
	err := fs.WalkDir(os.DirFS(s.root), strings.TrimSuffix(prefix, "/"), func(key string, file fs.DirEntry, err error) error {
		if err == nil && file.IsDir() {
			var info fs.FileInfo
			if info, err = file.Info(); err == nil {
				read.changedAt[filepath.Join(s.root, key)] = info.ModTime()
			}
		} else if err == nil {
			var version store.Version
			if _, version, err = s.Get(ctx, key); err == nil {
				read.entries = append(read.entries, store.Entry{Key: key, Version: version})
			}
		}
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, store.ErrNotFound) {
			return s.checkRoot()
		}
		return err
	})
	if err != nil {
		return listing{}, err
	}
	slices.SortFunc(read.entries, func(a, b store.Entry) int { return strings.Compare(a.Key, b.Key) })
	return read, nil
}
