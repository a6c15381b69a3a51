//go:build !linux

package dir

// checkDisk has nothing to report, because the local cloud runs only on Linux.
func checkDisk(string) error { return nil }
