package local

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	programName = "terraform-provider-rayfleet"
	// lockDescriptor is where the node process finds its lock: the first after standard error.
	lockDescriptor = 3
)

// notInherited are prefixes of the variables that belong to Terraform, to another VM or to another Ray.
var notInherited = []string{
	"TF_", "PLUGIN_", "RAYFLEET_", "RAY_ADDRESS=", "RAY_API_SERVER_ADDRESS=", "RAY_AUTH_", "RAY_OVERRIDE_", "RAY_NODE_",
}

func (c *localCloud) Launch(ctx context.Context, request cloud.LaunchRequest) ([]string, error) {
	// With activate the node finds its own Ray, but a head still passes this one on to workers that have no activate.
	rayPath, err := c.findRay()
	if err != nil && request.Template.Activate == "" {
		return nil, err
	}
	var ids []string
	for i := range request.Count {
		dir := c.vm("vm-" + fleet.DeriveID(request.Tags.LaunchToken, strconv.Itoa(i))[:12])
		err := c.withLock(ctx, func() error {
			if _, err := os.Stat(dir.recordFile()); err == nil {
				return nil
			}
			description := record{Format: recordFormat, Boot: request.Boot(), RayPath: rayPath, LaunchedAt: time.Now(), InstanceType: request.Template.InstanceType}
			if err := start(dir, description); err != nil {
				return cloud.Refuse(cloud.NoCapacity, "starting a local VM: %w", errors.Join(err, os.RemoveAll(string(dir))))
			}
			return nil
		})
		if err != nil {
			return ids, err
		}
		ids = append(ids, dir.id())
	}
	return ids, nil
}

func (c *localCloud) findRay() (string, error) {
	path, err := exec.LookPath(cmp.Or(c.rayPath, "ray"))
	if err != nil {
		return "", cloud.Refuse(cloud.BadRequest, "Ray is not installed, or not where Rayfleet looks (%w). "+
			`Install it with pip install "ray[default]", then put ray on PATH, set local.ray_path in the provider block, or set activate`, err)
	}
	return filepath.Abs(path)
}

func start(dir vmDir, description record) error {
	if err := os.MkdirAll(dir.file("work"), 0o700); err != nil {
		return err
	}
	lock, err := os.OpenFile(dir.lockFile(), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	// Closing, unlike unlocking, leaves the lock with the child.
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	data, err := json.MarshalIndent(description, "", "  ")
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(dir.recordFile(), data, 0o600, renameio.WithTempDir(string(dir))); err != nil {
		return err
	}
	if err := installProgram(dir); err != nil {
		return err
	}
	console, err := os.OpenFile(dir.file("console.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer console.Close()

	node := exec.Command(dir.file(programName), "node", "--local-vm", string(dir))
	node.Dir = dir.file("work")
	node.Env = append(inheritedEnv(), markerVariable+"="+dir.id(), "PWD="+node.Dir)
	node.Stdout, node.Stderr, node.ExtraFiles = console, console, []*os.File{lock}
	node.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := node.Start(); err != nil {
		return err
	}
	// Wait only reaps the child. List learns from the lock file whether it still runs.
	go func() { _ = node.Wait() }()
	return nil
}

func inheritedEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc(notInherited, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	})
}

// installProgram links or copies this program into the VM's directory, because Terraform may delete or upgrade the provider.
func installProgram(dir vmDir) error {
	target := dir.file(programName)
	if self, err := os.Executable(); err == nil && StoreOf(filepath.Dir(self)) == StoreOf(string(dir)) && os.Link(self, target) == nil {
		return nil
	}
	source, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer source.Close()
	// A child forked meanwhile would hold the copy open for writing, and running it would fail as "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	copied, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, source)
	return errors.Join(err, copied.Close())
}
