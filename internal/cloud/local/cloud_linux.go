package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/dirlock"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
)

const (
	// name is that of the cloud, and of its one region, zone and instance type.
	name = "local"
	// Ray's own default, 30% of the machine, would not let many nodes share it.
	defaultObjectStore = 256 << 20
	lockRetry          = 10 * time.Millisecond
)

var errNoSecrets = errors.New("the local cloud has no secret manager; remove secret_env, and export the variables before apply, which local VMs inherit")

type localCloud struct {
	root    string
	rayPath string
}

// New returns the cloud that keeps its VMs in a store's directory. An empty rayPath means ray from PATH.
func New(storeDir, rayPath string) (cloud.Cloud, error) {
	return &localCloud{root: filepath.Join(storeDir, vmsFolder), rayPath: rayPath}, nil
}

func (c *localCloud) vm(id string) vmDir { return vmDir(filepath.Join(c.root, filepath.Base(id))) }

func (c *localCloud) Traits() cloud.Traits { return cloud.Traits{} }

func (c *localCloud) Location(context.Context) (fleet.Location, error) {
	return fleet.Location{Cloud: name}, nil
}

func (c *localCloud) Zones(_ context.Context, network fleet.Network) ([]fleet.Zone, error) {
	if err := cloud.CheckNetworkCloud(network, name); err != nil {
		return nil, err
	}
	return []fleet.Zone{{Name: name}}, nil
}

// check refuses settings that a local VM cannot support, or that would change this machine outside the VM's directory.
func check(machine fleet.Machine) error {
	for path := range machine.Files {
		if filepath.IsAbs(path) || strings.HasPrefix(path, "~") {
			return fmt.Errorf("files would overwrite %s on this machine; on the local cloud use a relative path, which is within the VM's working directory", path)
		}
	}
	template, _ := machine.Template(fleet.Settings{}, fleet.RayVersion{}, fleet.InstanceTypeInfo{})
	switch {
	case template.Shape.Resources["TPU"] > 0:
		return errors.New("a node with the resource TPU makes Ray call Google's metadata server, " +
			"which the local cloud never does; use a custom resource of another name")
	case machine.Docker != nil:
		return errors.New("the local cloud does not run Docker; remove docker")
	case len(machine.SecretEnv) > 0:
		return errNoSecrets
	case len(machine.HostCommands) > 0:
		return errors.New("host_commands run as root on a VM, and the local cloud's VMs are processes on this machine; " +
			"remove host_commands, or move them to setup_commands, which run as you")
	case machine.User != "":
		if current, err := user.Current(); err != nil || current.Username != machine.User {
			return fmt.Errorf("user is %q, but the local cloud runs everything as the account that runs Terraform; remove user", machine.User)
		}
	}
	return nil
}

func (c *localCloud) Describe(_ context.Context, machine fleet.Machine) (fleet.InstanceTypeInfo, error) {
	offer := fleet.InstanceTypeInfo{Defaults: fleet.Shape{
		Resources: scheduling.Resources{scheduling.CPU: scheduling.One, scheduling.ObjectStoreMemory: scheduling.Units(defaultObjectStore)},
		Labels:    scheduling.Labels{scheduling.LabelRegion: name, scheduling.LabelInstanceType: cmp.Or(machine.InstanceType, name)},
	}}
	if err := check(machine); err != nil {
		return offer, &cloud.Refusal{Kind: cloud.BadRequest, Cause: err}
	}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return offer, err
	}
	memory, err := proc.Meminfo()
	if err != nil || memory.MemTotalBytes == nil {
		return offer, errors.Join(errors.New("cannot read this machine's memory from /proc/meminfo"), err)
	}
	offer.Measured = scheduling.Resources{scheduling.Memory: scheduling.QuantityOf(float64(*memory.MemTotalBytes))}
	return offer, nil
}

func (c *localCloud) List(_ context.Context, owner cloud.Owner) ([]cloud.VM, error) {
	dirs, err := c.dirs()
	if err != nil {
		return nil, err
	}
	var vms []cloud.VM
	for _, dir := range dirs {
		found, err := dir.read()
		if errors.Is(err, fs.ErrNotExist) || err == nil && !owner.Covers(found.Boot.Tags.Owner) {
			continue
		}
		if err != nil {
			return nil, err
		}
		running, err := dir.running()
		if err != nil {
			return nil, err
		}
		vms = append(vms, cloud.VM{
			ID: dir.id(), Tags: found.Boot.Tags, IP: dir.ip(), Zone: name, Market: found.Boot.Placement.Market,
			InstanceType: found.InstanceType, LaunchedAt: found.LaunchedAt, Stopped: !running,
		})
	}
	return vms, nil
}

func (c *localCloud) dirs() ([]vmDir, error) {
	entries, err := os.ReadDir(c.root)
	if errors.Is(err, fs.ErrNotExist) {
		// No VM was ever launched, unless the whole store is missing.
		_, err = os.Stat(filepath.Dir(c.root))
	}
	var dirs []vmDir
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, c.vm(entry.Name()))
		}
	}
	return dirs, err
}

func (c *localCloud) Terminate(ctx context.Context, ids []string) error {
	// Launch holds this lock from writing a VM's record until its process has started, so no process can start after the kill.
	return c.withLock(ctx, func() error {
		if err := killProcesses(ctx, ids); err != nil {
			return err
		}
		for _, id := range ids {
			if err := c.remove(ctx, c.vm(id)); err != nil {
				return err
			}
		}
		return c.removeUnfinished()
	})
}

// remove deletes a VM's files, and its cluster's scratch directory with the last VM.
func (c *localCloud) remove(ctx context.Context, dir vmDir) error {
	if found, err := dir.read(); err == nil {
		siblings, err := c.List(ctx, found.Boot.Tags.Owner)
		if err == nil && len(siblings) == 1 {
			err = os.RemoveAll(scratchDir(found.Boot.Tags.Owner))
		}
		if err != nil {
			return err
		}
	}
	return os.RemoveAll(string(dir))
}

// removeUnfinished deletes what a launch or termination left when it was killed.
func (c *localCloud) removeUnfinished() error {
	dirs, err := c.dirs()
	for _, dir := range dirs {
		if _, missing := os.Stat(dir.recordFile()); errors.Is(missing, fs.ErrNotExist) {
			err = errors.Join(err, os.RemoveAll(string(dir)))
		}
	}
	return err
}

func (c *localCloud) withLock(ctx context.Context, change func() error) error {
	if err := os.Mkdir(c.root, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return dirlock.Do(ctx, c.root, change)
}

// ListTerminated has nothing to return, because a VM that ends itself stays listed until it is terminated.
func (c *localCloud) ListTerminated(context.Context, cloud.Owner) ([]cloud.VM, error) {
	return nil, nil
}
