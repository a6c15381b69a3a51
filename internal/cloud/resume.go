package cloud

import "context"

// LockResumer is a Cloud whose VMs share locks with the user's machine, so that one stopped process on a VM can block every writer.
type LockResumer interface {
	// ResumeLockHolders sends SIGCONT to each stopped process that runs on one of the owner's VMs and holds such a lock.
	ResumeLockHolders(ctx context.Context, owner Owner) error
}
