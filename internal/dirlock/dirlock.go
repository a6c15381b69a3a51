// Package dirlock locks a directory against the other processes of this machine, and names the process that holds a lock.
package dirlock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gofrs/flock"
)

const (
	retryInterval = 5 * time.Millisecond
	// A lock is held for one write, or for the launch or termination of a local VM. A stopped holder will not release it, so it gets less time.
	stoppedTimeout = 5 * time.Second
	runningTimeout = time.Minute
)

// ErrLocked means that another process held the lock for too long.
var ErrLocked = errors.New("is locked")

// Holder is the process that holds a lock.
type Holder struct {
	PID     int
	Command string
	// Stopped says that a signal or a debugger has paused the process.
	Stopped bool
}

// Do calls change while it holds the lock. If the lock stays taken, it fails with ErrLocked and names the holder.
func Do(ctx context.Context, dir string, change func() error) (err error) {
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	if err := acquire(ctx, lock); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()
	return change()
}

func acquire(ctx context.Context, lock *flock.Flock) error {
	for waited := stoppedTimeout; ; waited += stoppedTimeout {
		round, cancel := context.WithTimeout(ctx, stoppedTimeout)
		_, err := lock.TryLockContext(round, retryInterval)
		cancel()
		if err == nil {
			return nil
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("locking %s: %w", lock.Path(), err)
		}
		holder, found := HolderOf(lock.Path())
		switch {
		case ctx.Err() != nil && !found:
			return fmt.Errorf("locking %s: %w", lock.Path(), ctx.Err())
		case ctx.Err() != nil:
			return fmt.Errorf("%w (%w)", lockedBy(lock.Path(), holder), ctx.Err())
		case holder.Stopped || waited >= runningTimeout:
			return lockedBy(lock.Path(), holder)
		}
	}
}

// Check fails with ErrLocked if a stopped process holds the lock. It neither takes the lock nor waits.
func Check(dir string) error {
	if holder, _ := HolderOf(dir); holder.Stopped {
		return lockedBy(dir, holder)
	}
	return nil
}

func lockedBy(dir string, holder Holder) error {
	switch {
	case holder.PID == 0:
		return fmt.Errorf("%s %w by another process; find it with lsof or fuser, and wait for it or kill it", dir, ErrLocked)
	case holder.Stopped:
		return fmt.Errorf("%s %w by process %d (%s), which is stopped; resume it with kill -CONT %[3]d, or kill it", dir, ErrLocked, holder.PID, holder.Command)
	default:
		return fmt.Errorf("%s %w by process %d (%s); wait for it to finish, or kill it", dir, ErrLocked, holder.PID, holder.Command)
	}
}
