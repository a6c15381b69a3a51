package dir

import (
	"fmt"
	"os"
	"syscall"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const (
	// minFreeBytes is about the size of the largest documents. A write needs room for a second copy.
	minFreeBytes = 1 << 20
	// readOnlyFlag is ST_RDONLY.
	readOnlyFlag = 1
)

// checkDisk fails if the file system is read-only, full or nearly full. One that gives no figures passes.
func checkDisk(root string) error {
	var disk syscall.Statfs_t
	known := syscall.Statfs(root, &disk) == nil
	free := disk.Bavail
	if os.Geteuid() == 0 {
		free = disk.Bfree
	}
	switch free *= uint64(disk.Bsize); {
	case known && disk.Flags&readOnlyFlag != 0:
		return fmt.Errorf("%w: the disk of %s is read-only; mount it for writing", store.ErrUnwritable, root)
	case known && disk.Blocks > 0 && free < minFreeBytes:
		return fmt.Errorf("%w: the disk of %s is full (%d KB are left); free some space on it", store.ErrUnwritable, root, free>>10)
	case known && disk.Files > 0 && disk.Ffree == 0:
		return fmt.Errorf("%w: the disk of %s is full (no inode is left); delete some files on it", store.ErrUnwritable, root)
	default:
		return nil
	}
}
