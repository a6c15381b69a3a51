package cloud

import "context"

// LockResumer is a Cloud whose VMs share locks with the user's machine, so that one stopped process on a VM can block every writer.
type LockResumer interface {
	// ResumeLockHolders continues the stopped processes of the owner's VMs that hold such a lock, and no others.
	ResumeLockHolders(ctx context.Context, owner Owner) error
}
