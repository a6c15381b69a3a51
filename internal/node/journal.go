package node

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const shipInterval = 5 * time.Second

// journal holds every part of the node's fleet.NodeLog except the output.
type journal struct {
	mu     sync.Mutex
	log    fleet.NodeLog
	steps  []bootStep
	booted bool

	// writing keeps an older log from overwriting a newer one, and guards written.
	writing sync.Mutex
	written fleet.NodeLog
}

type bootStep struct {
	name string
	took time.Duration
}

func (j *journal) update(change func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change()
}

// bootTimes says how long the boot has taken, in all and for each step. The caller holds the lock.
func (j *journal) bootTimes() string {
	var total time.Duration
	var parts []string
	for _, step := range j.steps {
		total += step.took
		parts = append(parts, fmt.Sprintf("%s %.1fs", step.name, step.took.Seconds()))
	}
	return fmt.Sprintf("%.1fs (%s)", total.Seconds(), strings.Join(parts, ", "))
}

// step runs one step of the boot, and records how long it took.
func (n *node) step(name string, do func() error) error {
	started := time.Now()
	err := do()
	n.journal.update(func() {
		if !n.journal.booted {
			n.journal.steps = append(n.journal.steps, bootStep{name, time.Since(started)})
		}
	})
	return err
}

// recordVMStart records the time from the kernel's start to the agent's, on a VM that has a kernel of its own.
func (n *node) recordVMStart(settings cloud.RaySettings) {
	if settings.UsersMachine || settings.Root != "" {
		return
	}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return
	}
	if stat, err := proc.Stat(); err == nil {
		took := time.Since(time.Unix(int64(stat.BootTime), 0))
		n.journal.update(func() { n.journal.steps = append(n.journal.steps, bootStep{"VM start", took}) })
	}
}

func (n *node) recordEvent(what fleet.EventKind, reason string) {
	n.log.Info(string(what), "reason", reason)
	event := fleet.Event{At: time.Now().UTC(), Kind: what, Group: n.self.Tags.Group, Node: n.self.ID, Reason: n.output.masked(reason)}
	n.journal.update(func() {
		events := n.journal.log.Events
		n.journal.log.Events = append(slices.Clone(events[max(len(events)+1-fleet.MaxNodeEvents, 0):]), event)
	})
}

// recordBoot does nothing after its first call.
func (n *node) recordBoot(python fleet.Python) {
	var first bool
	var times string
	n.journal.update(func() {
		first = !n.journal.booted
		n.journal.booted, n.journal.log.Python, times = true, python, n.journal.bootTimes()
	})
	if first {
		n.recordEvent(fleet.EventBooted, "it took "+times)
	}
}

func (n *node) hasBooted() (booted bool) {
	n.journal.update(func() { booted = n.journal.booted })
	return booted
}

func (n *node) recordFiles(files fleet.HeadFiles) {
	n.journal.update(func() { n.journal.log.Files = &files })
}

// recordEnd records why the VM shuts down. A worker that is told to shut down has not failed: the autoscaler's events say why it was terminated.
func (n *node) recordEnd(cause error) {
	var booted bool
	var times string
	n.journal.update(func() {
		if n.journal.log.Cause, booted = n.output.masked(cause.Error()), n.journal.booted; len(n.journal.steps) > 0 {
			times = "after " + n.journal.bootTimes() + ": "
		}
	})
	switch {
	case !booted:
		n.recordEvent(fleet.EventBootFailed, times+cause.Error())
	case n.self.Tags.IsHead():
		n.recordEvent(fleet.EventHeadDied, cause.Error())
	case !errors.Is(cause, errShutDown):
		n.recordEvent(fleet.EventNodeDied, cause.Error())
	}
}

// shipLog keeps the log in the store, where it can be read even if this VM hangs or vanishes.
func (n *node) shipLog(ctx context.Context) error {
	for {
		if err := pause(ctx, shipInterval); err != nil {
			return err
		}
		// A write that fails is repeated in the next round.
		_ = n.writeLog(ctx)
	}
}

// writeLog stores the log if it has changed.
func (n *node) writeLog(ctx context.Context) error {
	n.journal.writing.Lock()
	defer n.journal.writing.Unlock()
	var log fleet.NodeLog
	n.journal.update(func() { log = n.journal.log })
	if log.Tail = n.output.String(); reflect.DeepEqual(log, n.journal.written) {
		return nil
	}
	_, err := n.docs.Log(n.self.ID).Write(ctx, log, store.Overwrite)
	if err == nil {
		n.journal.written = log
	}
	return err
}
