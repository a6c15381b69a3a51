package dir

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/dirlock"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// CheckWrites implements store.WriteChecker.
func (s *Store) CheckWrites() error {
	if err := dirlock.Check(s.root); err != nil {
		return fmt.Errorf("the store %w", err)
	}
	return checkDisk(s.root)
}

// classify marks the failures of a write that last until the user acts.
func (s *Store) classify(err error) error {
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("%w: the disk of %s is full (%w); free some space on it", store.ErrUnwritable, s.root, err)
	case errors.Is(err, syscall.EROFS):
		return fmt.Errorf("%w: %w", store.ErrUnwritable, err)
	default:
		return err
	}
}
