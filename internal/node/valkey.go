package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/valkey"
)

const (
	findValkey = "command -v valkey-server || command -v redis-server || command -v redis6-server"
	// Debian's packages would start a server on the port of Ray's GCS.
	maskValkeyServices = `"${RAYFLEET_SYSTEMCTL:-systemctl}" mask valkey-server.service redis-server.service`

	maxValkeyRestarts = 5
	// Valkey counts as frozen after this many probes in a row have timed out.
	maxValkeyTimeouts  = 6
	valkeyProbeTimeout = 5 * time.Second
)

// valkeyProgram is how Valkey is started. It always runs on the VM itself, even if Ray runs in a container.
type valkeyProgram struct {
	sh        shell
	path, dir string
}

// provideValkey finds Valkey or Redis, or else installs one, and makes the directory for its data.
func (n *node) provideValkey(ctx context.Context, settings cloud.RaySettings) (valkeyProgram, error) {
	vm := shell{settings: settings}
	path, err := vm.output(ctx, "/bin/sh", "-c", findValkey)
	if err != nil && !settings.UsersMachine {
		n.installValkey(ctx, vm)
		path, err = vm.output(ctx, "/bin/sh", "-c", findValkey)
	}
	switch {
	case err != nil && settings.UsersMachine:
		return valkeyProgram{}, errors.New("high_availability needs valkey-server or redis-server, and neither is on PATH; install one of them")
	case err != nil:
		return valkeyProgram{}, errors.New("high_availability needs valkey-server or redis-server, and the distribution's package could not be installed, " +
			"as the log shows; use an image that has one of them, or install one in the head's host_commands. " +
			"Disable its service, which would take Ray's port 6379")
	}
	program := valkeyProgram{sh: vm, path: strings.TrimSpace(path), dir: settings.Root + "/var/lib/rayfleet-valkey"}
	if settings.UsersMachine {
		program.dir = filepath.Join(filepath.Dir(settings.WorkDir), "valkey")
	}
	if err := os.MkdirAll(program.dir, 0o700); err != nil || sharesMachine(settings) {
		return program, err
	}
	// Valkey listens on the network, so it does not run as root.
	uid, uidErr := vm.id(ctx, "-u", "nobody")
	gid, gidErr := vm.id(ctx, "-g", "nobody")
	if err := errors.Join(uidErr, gidErr); err != nil {
		return program, fmt.Errorf("finding the account nobody, which runs Valkey: %w", err)
	}
	program.sh.user, program.sh.group, program.sh.settings.WorkDir = strconv.Itoa(uid), strconv.Itoa(gid), program.dir
	return program, os.Chown(program.dir, uid, gid)
}

// installValkey leaves its failures in the log. Older distributions have only Redis.
func (n *node) installValkey(ctx context.Context, vm shell) {
	_, _ = vm.output(ctx, "/bin/sh", "-c", maskValkeyServices)
	if err := n.installSystemPackage(ctx, vm, systemPackage{apt: "valkey-server redis-server", dnf: "valkey redis redis6"}); err != nil {
		n.log.Error("installing Valkey " + err.Error())
	}
}

// keepValkeyRunning starts Valkey again when it dies or freezes. Ray's GCS then exits, and is restarted with the same session.
func (n *node) keepValkeyRunning(ctx context.Context, program valkeyProgram, server valkey.Server) error {
	for restarts := 0; ; restarts++ {
		started := time.Now()
		cause := n.runValkey(ctx, program, server)
		if time.Since(started) > stableRunTime {
			restarts = 0
		}
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case !n.hasBooted():
			return fmt.Errorf("the head's Valkey %w; its output is in the log", cause)
		case restarts == maxValkeyRestarts:
			return fmt.Errorf("the head gave up after %d restarts of Valkey in a row: it %w", restarts, cause)
		}
		n.recordEvent(fleet.EventProcessDied, "Valkey "+cause.Error()+", and is restarted")
		if err := pause(ctx, firstProcessRestartDelay); err != nil {
			return err
		}
	}
}

func (n *node) runValkey(ctx context.Context, program valkeyProgram, server valkey.Server) error {
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() { stop(awaitValkeyFreeze(running, server)) }()
	command := program.sh.command(nil, program.path, "-")
	command.Stdin = strings.NewReader(server.Config(program.dir))
	err := runForever(running, command, n.output)
	if running.Err() != nil {
		return context.Cause(running)
	}
	return err
}

func awaitValkeyFreeze(ctx context.Context, server valkey.Server) error {
	for timeouts := 0; timeouts < maxValkeyTimeouts; {
		if err := pause(ctx, time.Second); err != nil {
			return err
		}
		probe, cancel := context.WithTimeout(ctx, valkeyProbeTimeout)
		_, err := server.Position(probe)
		if timeouts++; !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, os.ErrDeadlineExceeded) {
			timeouts = 0
		}
		cancel()
	}
	return errors.New("froze")
}

// awaitValkey returns once Valkey has loaded its data. If it never does, keepValkeyRunning ends the context.
func awaitValkey(ctx context.Context, server valkey.Server) error {
	for {
		if _, err := server.Position(ctx); err == nil {
			return nil
		}
		if err := pause(ctx, rayPoll/4); err != nil {
			return err
		}
	}
}
