package cloud

import (
	"sync"
	"time"
)

// TTLCache caches successful lookups for TTL, or forever if TTL is zero. Concurrent lookups of one key run one at a time.
type TTLCache[T any] struct {
	TTL     time.Duration
	entries sync.Map
}

type cacheEntry[T any] struct {
	sync.Mutex
	value   T
	foundAt time.Time
}

// Get returns the cached value of a key. It calls find if the value is missing or has expired.
func (c *TTLCache[T]) Get(key string, find func() (T, error)) (T, error) {
	stored, _ := c.entries.LoadOrStore(key, &cacheEntry[T]{})
	entry := stored.(*cacheEntry[T])
	entry.Lock()
	defer entry.Unlock()
	if entry.foundAt.IsZero() || c.TTL > 0 && time.Since(entry.foundAt) > c.TTL {
		value, err := find()
		if err != nil {
			return value, err
		}
		entry.value, entry.foundAt = value, time.Now()
	}
	return entry.value, nil
}
