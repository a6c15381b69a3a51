package provider

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// objectName is a resource's place in the store. Its path is the ID to import.
type objectName struct{ typeName, path string }

// nameLocks orders the creates and deletes of one run. When a block is renamed, or two resources swap names,
// Terraform starts the delete of the old object and the create of the new one together, in either order.
type nameLocks struct {
	mutex sync.Mutex
	locks map[objectName]chan struct{}
	// deletes counts those that are running, and lastDelete is when one last ended.
	deletes    int
	lastDelete time.Time
}

// holding calls use while no other create or delete of this run has the name.
func (n *nameLocks) holding(ctx context.Context, name objectName, use func() error) error {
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
		return fmt.Errorf("stopped waiting for the earlier %s to be deleted (%w); apply again", name.path, ctx.Err())
	}
}

// delete calls remove, and keeps creates of the name waiting until it has returned.
func (n *nameLocks) delete(ctx context.Context, name objectName, remove func() error) error {
	n.mutex.Lock()
	n.deletes++
	n.mutex.Unlock()
	defer func() {
		n.mutex.Lock()
		defer n.mutex.Unlock()
		n.deletes, n.lastDelete = n.deletes-1, time.Now()
	}()
	return n.holding(ctx, name, remove)
}

// create calls write, and again if it fails with errNameTaken while this run may still come to delete what has the name.
// Any running delete counts, because Terraform deletes a cluster or a node type only after the groups that use it.
func (n *nameLocks) create(ctx context.Context, name objectName, write func() error) error {
	for started := time.Now(); ; {
		err := n.holding(ctx, name, write)
		n.mutex.Lock()
		mayBeFreed := n.deletes > 0 || min(time.Since(started), time.Since(n.lastDelete)) < siblingGrace
		n.mutex.Unlock()
		if !errors.Is(err, errNameTaken) || !mayBeFreed {
			return err
		}
		if err := pause(ctx, siblingPoll); err != nil {
			return fmt.Errorf("stopped waiting for the name %s to be free (%w); apply again", name.path, err)
		}
	}
}

func nameTaken(name objectName, description string) error {
	return attributeError{"name", fmt.Errorf("%s %w in this store.\n\n"+
		"If this resource, or one that depends on it, sets create_before_destroy, remove that or change the name as well. "+
		"Two cannot have one name at once.\n\n"+
		"If you renamed its block, add a moved block. If this apply has gone on to delete it, apply again.\n\n"+
		"Otherwise choose another name, or manage it from here with:\n\n  terraform import %s.EXAMPLE %s",
		description, errNameTaken, name.typeName, name.path)}
}

// deletedMeanwhile is the error of an update whose object is gone. Stored is whatever has the name now.
func deletedMeanwhile(description string, stored fleet.Identity) error {
	if stored.ClusterID == "" || stored.Deleting {
		return fmt.Errorf("%s has been deleted since this plan was made; plan again to create it", description)
	}
	return fmt.Errorf("%s has been deleted since this plan was made, and its name now belongs to another, which is left as it is; plan again", description)
}
