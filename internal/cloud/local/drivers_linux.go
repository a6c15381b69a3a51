package local

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/renameio/v2"
)

const addressPoll = 50 * time.Millisecond

// keepDriversOnHead keeps the head's address in a file that all local nodes share. A starting worker of Ray 2.52 writes its own
// address there, and each later driver would attach to that worker and die with it. Ray 2.54 has no such file.
func keepDriversOnHead(scratch, headIP string) (stop func()) {
	file := filepath.Join(scratch, "ray", "session_latest", "node_ip_address.json")
	want := fmt.Sprintf(`{"node_ip_address": %q}`, headIP)
	restore := func() {
		// Drivers may be reading it, so it is replaced whole. What fails is tried again at the next poll.
		if found, err := os.ReadFile(file); err == nil && string(found) != want {
			_ = renameio.WriteFile(file, []byte(want), 0o600, renameio.WithTempDir(filepath.Dir(file)))
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var polling sync.WaitGroup
	polling.Go(func() {
		for ctx.Err() == nil {
			time.Sleep(addressPoll)
			restore()
		}
	})
	return func() {
		cancel()
		polling.Wait()
		restore()
	}
}
