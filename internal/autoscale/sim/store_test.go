package sim

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

type object struct {
	data    []byte
	version store.Version
	// lease is that of the autoscaler which wrote it.
	lease int
	// intact is what a damaged object last held.
	intact []byte
}

// bucket is the store's content. Used as a Store itself, it has no faults and shows damaged objects as they were.
type bucket struct {
	service
	// unreadable, if set, ends the keys that no process can read.
	unreadable string
	objects    map[string]*object
	writes     int
}

func (b *bucket) Location() string { return "sim://store" }

func (b *bucket) Create(context.Context) error { return nil }

func (b *bucket) Get(_ context.Context, key string) ([]byte, store.Version, error) {
	found := b.objects[key]
	if found == nil {
		return nil, store.Absent, store.ErrNotFound
	}
	return found.intact, found.version, nil
}

func (b *bucket) Put(_ context.Context, key string, data []byte, expected store.Version) (store.Version, error) {
	current := store.Absent
	if found := b.objects[key]; found != nil {
		current = found.version
	}
	if expected != store.Overwrite && expected != current {
		return store.Absent, store.ErrConflict
	}
	b.objects[key] = &object{data: data, intact: data, version: b.nextVersion()}
	return b.objects[key].version, nil
}

func (b *bucket) nextVersion() store.Version {
	b.writes++
	return store.Version(strconv.Itoa(b.writes))
}

func (b *bucket) Delete(_ context.Context, key string) error {
	delete(b.objects, key)
	return nil
}

func (b *bucket) List(_ context.Context, prefix string) ([]store.Entry, error) {
	var entries []store.Entry
	for key, found := range b.objects {
		if strings.HasPrefix(key, prefix) {
			entries = append(entries, store.Entry{Key: key, Version: found.version})
		}
	}
	slices.SortFunc(entries, func(a, b store.Entry) int { return strings.Compare(a.Key, b.Key) })
	return entries, nil
}

// damage cuts an object short, and returns the function that restores it unless its owner has written it again.
func (b *bucket) damage(key string) (restore func()) {
	damaged := b.objects[key]
	damaged.data, damaged.version = damaged.intact[:len(damaged.intact)/2], b.nextVersion()
	return func() { damaged.data, damaged.version = damaged.intact, b.nextVersion() }
}

// storeClient is the store as one process reaches it.
type storeClient struct {
	*bucket
	p *process
}

func (c storeClient) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	if c.unreadable != "" && strings.HasSuffix(key, c.unreadable) {
		return nil, store.Absent, errOutage
	}
	found, err := read(ctx, c.p, &c.service, func() (object, error) {
		if found := c.objects[key]; found != nil {
			return *found, nil
		}
		return object{}, store.ErrNotFound
	})
	return found.data, found.version, err
}

func (c storeClient) Put(ctx context.Context, key string, data []byte, expected store.Version) (store.Version, error) {
	return write(ctx, c.p, &c.service, func() (store.Version, error) {
		replaced := c.objects[key]
		version, err := c.bucket.Put(ctx, key, data, expected)
		if err == nil {
			c.p.written(c.p, key, replaced)
		}
		return version, err
	})
}

func (c storeClient) Delete(ctx context.Context, key string) error {
	return do(ctx, c.p, &c.service, func() {
		delete(c.objects, key)
		c.p.deleted(c.p, key)
	})
}

func (c storeClient) List(ctx context.Context, prefix string) ([]store.Entry, error) {
	return read(ctx, c.p, &c.service, func() ([]store.Entry, error) {
		if strings.HasPrefix(prefix, "spec/") {
			c.p.specsReadAt = [2]time.Time{c.p.specsReadAt[1], time.Now()}
		}
		return c.bucket.List(ctx, prefix)
	})
}
