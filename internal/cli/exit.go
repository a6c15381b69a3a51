package cli

import "errors"

// The exit codes. They skip 2, which Go uses for a panic.
const (
	exitFailed    = 1
	exitUnhealthy = 3
	exitWaiting   = 4
	exitJobFailed = 5
)

// codedError makes the program exit with a code other than exitFailed.
type codedError struct {
	error
	code int
}

// ExitCode returns the program's exit code for the result of a command.
func ExitCode(err error) int {
	if coded, ok := errors.AsType[codedError](err); ok {
		return coded.code
	}
	if err != nil {
		return exitFailed
	}
	return 0
}
