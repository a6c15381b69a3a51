package store

import (
	"context"
	"errors"
)

// WithBackup is a document that could not be rebuilt if it were lost, so an earlier copy of it is stored too.
type WithBackup[T any] struct{ Main, Backup Document[T] }

func withBackupIn[T any](c Cluster, top, name string) WithBackup[T] {
	return WithBackup[T]{Main: documentIn[T](c, top, name), Backup: documentIn[T](c, top, name+"-spare")}
}

// Read returns the main document, or the backup if the main one is missing or damaged. If both are missing it returns the zero value.
// If the main document is damaged, Read returns ErrDamaged along with the backup's content.
func (w WithBackup[T]) Read(ctx context.Context) (T, error) {
	value, _, mainErr := w.Main.Read(ctx)
	if !errors.Is(mainErr, ErrDamaged) && !errors.Is(mainErr, ErrNotFound) {
		return value, mainErr
	}
	value, _, err := w.Backup.ReadOrZero(ctx)
	if err == nil && errors.Is(mainErr, ErrDamaged) {
		err = mainErr
	}
	return value, err
}
