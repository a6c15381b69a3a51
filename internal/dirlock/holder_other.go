//go:build !linux

package dirlock

// HolderOf finds nothing, because only Linux lists its locks.
func HolderOf(string) (Holder, bool) { return Holder{}, false }
