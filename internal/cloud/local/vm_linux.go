package local

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	vmsFolder    = "vms"
	recordFormat = 1
)

// record is a VM's tags and user data. A VM exists exactly while its record does.
type record struct {
	Format     int        `json:"format"`
	Boot       cloud.Boot `json:"boot"`
	RayPath    string     `json:"ray_path"`
	LaunchedAt time.Time  `json:"launched_at"`

	InstanceType string `json:"instance_type,omitzero"`
}

// vmDir is the directory of one VM.
type vmDir string

// StoreOf returns the store that a VM's directory lies in.
func StoreOf(dir string) string { return filepath.Dir(filepath.Dir(dir)) }

func (d vmDir) id() string              { return filepath.Base(string(d)) }
func (d vmDir) file(name string) string { return filepath.Join(string(d), name) }
func (d vmDir) recordFile() string      { return d.file("vm.json") }
func (d vmDir) lockFile() string        { return d.file("lock") }

// ip gives each VM a loopback address of its own, because Ray tells nodes apart by address.
func (d vmDir) ip() string {
	sum := sha256.Sum256([]byte(d.id()))
	return fmt.Sprintf("127.%d.%d.%d", 1+sum[0]%254, sum[1], 2+sum[2]%253)
}

func (d vmDir) read() (record, error) {
	var found record
	data, err := os.ReadFile(d.recordFile())
	if err != nil {
		return found, err
	}
	if err := json.Unmarshal(data, &found); err != nil {
		return found, fmt.Errorf("%s is damaged (%w); end that VM's processes and delete its directory", d.recordFile(), err)
	}
	if found.Format > recordFormat {
		return found, fmt.Errorf("%s was written by a newer Rayfleet; upgrade the provider", d.recordFile())
	}
	return found, nil
}

// running reports whether the VM's node process is alive. That process holds the lock from its start, and the kernel releases
// the lock when it exits for any reason. So neither a reboot nor a reused pid can make a VM seem alive.
func (d vmDir) running() (bool, error) {
	lock := flock.New(d.lockFile(), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return !free, errors.Join(err, lock.Unlock())
}

// scratchDir holds Ray's logs and sockets for a whole cluster.
// It is not in the store or under TMPDIR because a socket's path must be short.
func scratchDir(owner cloud.Owner) string {
	return "/tmp/rayfleet-" + fleet.DeriveID(owner.StoreID, owner.Cluster.ID)[:10]
}
