package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"
)

const (
	probeInterval = 2 * time.Second
	// A refused connection means that the head is up but Ray has stopped, and Ray never restarts by itself.
	maxRefusedProbes = 5
	// Other failures may come from the network or a busy head, so the limit is longer than Ray's own timeout of one minute.
	maxFailedProbes = 90
)

// watchHead returns once Ray's control service is gone. Ray's own processes can take minutes to notice, or never exit.
func watchHead(ctx context.Context, address string) error {
	dialer := net.Dialer{Timeout: probeInterval}
	return watch(ctx, func() error {
		conn, err := dialer.DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// watch counts probes rather than time, so that a suspended machine does not find the deadline passed when it resumes.
func watch(ctx context.Context, probe func() error) error {
	for failures, refusals := 0, 0; ; {
		if err := probe(); err == nil {
			failures, refusals = 0, 0
		} else {
			if failures++; errors.Is(err, syscall.ECONNREFUSED) {
				refusals++
			}
			if refusals >= maxRefusedProbes || failures >= maxFailedProbes {
				return fmt.Errorf("the head's Ray is gone: %w", err)
			}
		}
		if err := pause(ctx, probeInterval); err != nil {
			return err
		}
	}
}
