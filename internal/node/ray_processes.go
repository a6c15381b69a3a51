package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const processPoll = 250 * time.Millisecond

// processKind names one of the processes that `ray start` leaves running.
type processKind string

const (
	gcs          processKind = "control service (GCS)"
	raylet       processKind = "raylet"
	dashboard    processKind = "dashboard"
	logMonitor   processKind = "log monitor"
	clientServer processKind = "client server"
)

// rayProcess is a process that `ray start` started. The agent sees it in /proc even if it runs in the container.
type rayProcess struct {
	// kind is empty for a process that the agent does not watch.
	kind processKind
	args []string
	pid  int
	// started distinguishes it from a later process with the same PID.
	started uint64
}

func kindOf(args []string) processKind {
	runs := func(script string) bool {
		return slices.ContainsFunc(args[:min(len(args), 3)], func(arg string) bool { return strings.HasSuffix(arg, script) })
	}
	switch {
	case path.Base(args[0]) == "gcs_server":
		return gcs
	case path.Base(args[0]) == "raylet":
		return raylet
	case runs("/dashboard/dashboard.py"):
		return dashboard
	case runs("/log_monitor.py"):
		return logMonitor
	case slices.Contains(args, "ray.util.client.server") && slices.Contains(args, "--mode=proxy"):
		return clientServer
	}
	return ""
}

// processesWith returns the processes whose environment has a NAME=VALUE, oldest first.
func processesWith(marker string) ([]rayProcess, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, fmt.Errorf("listing the processes: %w", err)
	}
	var found []rayProcess
	for _, proc := range all {
		args, env := commandOf(proc)
		if !slices.Contains(env, marker) {
			continue
		}
		if stat, err := proc.Stat(); err == nil {
			found = append(found, rayProcess{kind: kindOf(args), args: args, pid: proc.PID, started: stat.Starttime})
		}
	}
	slices.SortStableFunc(found, func(a, b rayProcess) int { return cmp.Compare(a.started, b.started) })
	return found, nil
}

// commandOf returns a process's arguments and environment, or nothing if it has ended or is another user's.
// Linux gives both as empty during an exec, so they are read again while that may be the cause.
func commandOf(proc procfs.Proc) ([]string, []string) {
	const execTimeout, emptyEnvReads = 2 * time.Second, 10
	for start, reads := time.Now(), 0; reads < emptyEnvReads && time.Since(start) < execTimeout; time.Sleep(time.Millisecond) {
		env, err := proc.Environ()
		if err != nil {
			break
		}
		args, _ := proc.CmdLine()
		if len(args) > 0 && len(env) > 0 {
			return args, env
		}
		// A kernel thread or a zombie has no memory.
		if stat, err := proc.Stat(); err != nil || stat.VSize == 0 {
			break
		}
		if len(args) > 0 {
			// The exec is over, or the environment really is empty.
			reads++
		}
	}
	return nil, nil
}

// flag returns the value of a flag in the process's arguments.
func (p rayProcess) flag(name string) string {
	value, _ := fleet.OptionValue(p.args, name)
	return value
}

// ended is true only if the process has surely ended. /proc can also fail for lack of memory or of file descriptors.
func (p rayProcess) ended() bool {
	proc, err := procfs.NewProc(p.pid)
	if err != nil {
		return errors.Is(err, os.ErrNotExist)
	}
	stat, err := proc.Stat()
	return err == nil && (stat.Starttime != p.started || stat.State == "Z")
}

// stopped reports whether a signal such as SIGSTOP has stopped the process.
func (p rayProcess) stopped() bool {
	proc, err := procfs.NewProc(p.pid)
	if err != nil {
		return false
	}
	stat, err := proc.Stat()
	return err == nil && stat.Starttime == p.started && stat.State == "T"
}

func (p rayProcess) awaitEnd(ctx context.Context) error {
	for !p.ended() {
		if err := pause(ctx, processPoll); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// killProcessesWith kills the processes whose environment has a NAME=VALUE, and waits until they have ended.
func killProcessesWith(ctx context.Context, marker string) error {
	for {
		found, err := processesWith(marker)
		if err != nil || len(found) == 0 {
			return err
		}
		for _, p := range found {
			// The check comes after the handle is taken, so that a reused PID is never killed. A process that survives is found in the next round.
			if handle, err := os.FindProcess(p.pid); err == nil {
				if !p.ended() {
					_ = handle.Kill()
				}
				_ = handle.Release()
			}
		}
		if err := pause(ctx, processPoll); err != nil {
			return err
		}
	}
}
