package local

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/dirlock"
)

// ResumeLockHolders continues each stopped process of the owner's VMs that holds the lock of the store or of this cloud.
// The process then finishes its one change and releases the lock. Killing it could end a VM that has work.
func (c *localCloud) ResumeLockHolders(ctx context.Context, owner cloud.Owner) error {
	for _, dir := range []string{filepath.Dir(c.root), c.root} {
		holder, _ := dirlock.HolderOf(dir)
		if !holder.Stopped {
			continue
		}
		vms, listErr := c.List(ctx, owner)
		all, err := liveProcesses()
		if err := errors.Join(listErr, err); err != nil {
			return err
		}
		if slices.ContainsFunc(processesOf(cloud.IDs(vms), all, nil), func(p process) bool { return p.PID == holder.PID }) {
			if err := syscall.Kill(holder.PID, syscall.SIGCONT); err != nil {
				return err
			}
		}
	}
	return nil
}
