package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// Terraform applies resources in parallel. An operation that another one may unblock is retried for retryTimeout.
const (
	retryTimeout  = 5 * time.Second
	retryInterval = 250 * time.Millisecond
)

// resourceName identifies a resource in the store. Its path is CLUSTER or CLUSTER/NAME.
type resourceName struct{ noun, path string }

// nameLocks orders the creates and deletes of one run. When a block is renamed, or two resources swap names,
// Terraform starts the delete of the old object and the create of the new one together, in either order.
type nameLocks struct {
	mutex sync.Mutex
	locks map[resourceName]chan struct{}
	// deletes counts the running deletes, and lastDelete is when the latest one ended.
	deletes    int
	lastDelete time.Time
}

// withLock calls use while no other create or delete of this run has the name.
func (n *nameLocks) withLock(ctx context.Context, name resourceName, use func() error) error {
	n.mutex.Lock()
	if n.locks[name] == nil {
		n.locks[name] = make(chan struct{}, 1)
	}
	lock := n.locks[name]
	n.mutex.Unlock()

	select {
	case lock <- struct{}{}:
		defer func() { <-lock }()
		return use()
	case <-ctx.Done():
		return fmt.Errorf("stopped waiting for the old %s %s to be deleted (%w); apply again", name.noun, name.path, ctx.Err())
	}
}

// delete calls remove. A create of the name waits until remove has returned.
func (n *nameLocks) delete(ctx context.Context, name resourceName, remove func() error) error {
	n.mutex.Lock()
	n.deletes++
	n.mutex.Unlock()
	defer func() {
		n.mutex.Lock()
		defer n.mutex.Unlock()
		n.deletes, n.lastDelete = n.deletes-1, time.Now()
	}()
	return n.withLock(ctx, name, remove)
}

// create calls write, and fails with ErrNameTaken if the name is in use. It retries while this run may still delete the resource that has the name.
// Any running delete counts, because Terraform deletes a cluster or a node type only after the groups that use it.
func (n *nameLocks) create(ctx context.Context, name resourceName, write func() error) error {
	for started := time.Now(); ; {
		err := n.withLock(ctx, name, write)
		if errors.Is(err, store.ErrConflict) {
			err = ErrNameTaken
		}
		n.mutex.Lock()
		mayBeFreed := n.deletes > 0 || min(time.Since(started), time.Since(n.lastDelete)) < retryTimeout
		n.mutex.Unlock()
		if !errors.Is(err, ErrNameTaken) || !mayBeFreed {
			return err
		}
		if err := sleep(ctx, retryInterval); err != nil {
			return fmt.Errorf("stopped waiting for the name %s to be free (%w); apply again", name.path, err)
		}
	}
}
