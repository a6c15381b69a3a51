// Package vmtest boots user data on this machine. The install root, the
// metadata address, systemd and power-off are all replaced.
package vmtest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud/local"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// systemctl runs the unit's commands in the foreground, as systemd would in the background.
const systemctl = `#!/bin/bash
[ "$1" != list-jobs ] || [ ! -e "$RAYFLEET_ROOT/rebooting" ] || echo '7 reboot.target start waiting'
[ "$1" = enable ] || exit 0
unit=$RAYFLEET_ROOT/etc/systemd/system/${!#}
$(sed -n 's/^ExecStart=//p' "$unit") &
echo $! >"$RAYFLEET_ROOT/agent.pid"
wait
$(sed -n 's/^ExecStopPost=//p' "$unit")
`

const powerOff = `#!/bin/bash
touch "$RAYFLEET_ROOT/powered-off"
`

// Machine is a VM that is booting or has booted.
type Machine struct {
	// Root stands for the VM's "/".
	Root string
	// Unplug ends every process of the machine. It may be called again.
	Unplug func()
}

// Boot runs user data against a metadata server on loopback. The machine sees nothing of the test's
// environment but PATH, and env. If it powers itself off, its processes are ended and poweredOff is called.
// Boot may be called from any goroutine, and the machine is unplugged when the test ends.
func Boot(t testing.TB, userData, metadataURL string, poweredOff func(), env ...string) *Machine {
	// Ray's sockets need a short path.
	root, err := os.MkdirTemp("/tmp", "vm")
	id := "vmtest-" + fleet.NewID()
	m := &Machine{Root: root, Unplug: func() {}}
	if !strings.HasPrefix(metadataURL, "http://127.") {
		t.Errorf("the metadata server %s is not on loopback", metadataURL)
		return m
	}
	for name, content := range map[string]string{"user-data": userData, "systemctl": systemctl, "power-off": powerOff} {
		if err == nil {
			err = os.WriteFile(filepath.Join(root, name), []byte(content), 0o700)
		}
	}
	var processes cloud.Cloud
	if err == nil {
		// The local cloud knows how to find and end all that carries a VM's marker.
		processes, err = local.New(root, "", nil)
	}
	if err != nil {
		t.Error(err)
		return m
	}
	env = append([]string{
		"PATH=" + os.Getenv("PATH"), "RAYFLEET_VM=" + id, "SPT_NOENV=1", "RAY_TMPDIR=" + root,
		"RAYFLEET_ROOT=" + root, "RAYFLEET_METADATA=" + metadataURL,
		"RAYFLEET_SYSTEMCTL=" + root + "/systemctl", "RAYFLEET_POWER_OFF=" + root + "/power-off",
	}, env...)
	killAll := func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		if err := processes.Terminate(ctx, []string{id}); err != nil {
			t.Error(err)
		}
	}
	var power sync.Mutex
	unplugged := false
	start := func(script string) *exec.Cmd {
		power.Lock()
		defer power.Unlock()
		boot := exec.Command("setsid", "--wait", "bash", "-c", "exec bash "+script+" >>console.log 2>&1")
		if boot.Dir, boot.Env = root, env; !unplugged {
			if err := boot.Start(); err != nil {
				t.Error(err)
			}
		}
		return boot
	}
	m.Unplug = sync.OnceFunc(func() {
		power.Lock()
		defer power.Unlock()
		unplugged = true
		killAll()
	})
	boot, ended := start("user-data"), make(chan struct{})
	go func() {
		defer close(ended)
		for {
			_ = boot.Wait()
			if _, err := os.Stat(filepath.Join(root, "powered-off")); err == nil {
				m.Unplug()
				poweredOff()
				return
			}
			if os.Remove(filepath.Join(root, "rebooting")) != nil {
				return
			}
			killAll()
			// Ray sees the other machines' raylets, and with this file would conclude that the head still runs.
			_ = os.Remove(filepath.Join(root, "ray", "ray_current_cluster"))
			boot = start("systemctl enable rayfleet.service")
		}
	}()
	t.Cleanup(func() {
		m.Unplug()
		if <-ended; t.Failed() {
			t.Logf("the console of %s:\n%s", root, m.Console())
		}
		if err := os.RemoveAll(root); err != nil {
			t.Error(err)
		}
	})
	return m
}

// Reboot stops the agent as systemd does. Unless the machine then powers itself off, its other processes are ended and the agent starts again.
func (m *Machine) Reboot() error {
	if err := os.WriteFile(filepath.Join(m.Root, "rebooting"), nil, 0o600); err != nil {
		return err
	}
	return exec.Command("bash", "-c", `kill "$(<"$0")"`, filepath.Join(m.Root, "agent.pid")).Run()
}

// Console returns all that the machine has printed.
func (m *Machine) Console() string {
	output, _ := os.ReadFile(filepath.Join(m.Root, "console.log"))
	return string(output)
}
