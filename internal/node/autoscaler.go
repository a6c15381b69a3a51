package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"syscall"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

const (
	firstRestartDelay = 250 * time.Millisecond
	maxRestartDelay   = 10 * time.Second
	// stopTimeout is how long an autoscaler may take to finish its calls before it is killed.
	stopTimeout = 3 * time.Second
	// trialTimeout is how long the autoscaler of a new release has to write a report.
	// Together with stopTimeout it must be shorter than the time after which Terraform considers a silent head dead.
	trialTimeout = 20 * time.Second
	trialPoll    = 500 * time.Millisecond
)

// ExitAsleep is the exit code with which the autoscaler asks the node agent to terminate the head.
const ExitAsleep = 75

var errAsleep = errors.New("the cluster has gone to sleep")

// Agent is one release of this program, on this VM.
type Agent struct {
	Path, Version string
	// source is the request for which it was fetched. It is zero for the program that the VM booted with.
	source fleet.Upgrade
}

// trial asks superviseAutoscaler to try another release. It sends one result, which is nil if the autoscaler now runs that release.
type trial struct {
	agent  Agent
	result chan<- error
}

// autoscaler is one run of the autoscaler process.
type autoscaler struct {
	started time.Time
	// stop sends SIGTERM, and kills the process after stopTimeout.
	stop context.CancelFunc
	// exited is closed when the process has exited. exitErr then says how.
	exited  chan struct{}
	exitErr error
}

func (n *node) startAutoscaler(ctx context.Context, agent Agent, args []string) *autoscaler {
	wanted, stop := context.WithCancel(ctx)
	a := &autoscaler{started: time.Now(), stop: stop, exited: make(chan struct{})}
	command := exec.CommandContext(wanted, agent.Path, args...)
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.WaitDelay = stopTimeout
	go func() {
		defer close(a.exited)
		defer stop()
		if a.exitErr = runForever(ctx, command, n.output); command.ProcessState.ExitCode() == ExitAsleep {
			a.exitErr = errAsleep
		}
	}()
	return a
}

// superviseAutoscaler restarts the autoscaler whenever it fails: at once after a long run, slower if it keeps failing.
// It keeps a new release only if that passes its trial, and otherwise restarts the previous one.
func (n *node) superviseAutoscaler(ctx context.Context, agent Agent, args []string, trials <-chan trial) error {
	delay := firstRestartDelay
	running := n.startAutoscaler(ctx, agent, args)
	for {
		select {
		case offered := <-trials:
			running.stop()
			if <-running.exited; errors.Is(running.exitErr, errAsleep) {
				return errAsleep
			}
			running = n.startAutoscaler(ctx, offered.agent, args)
			err := n.awaitReport(ctx, running)
			if errors.Is(err, errAsleep) {
				return err
			}
			if offered.result <- err; err == nil {
				agent = offered.agent
				continue
			}
			running.stop()
			<-running.exited
		case <-running.exited:
		}
		if errors.Is(running.exitErr, errAsleep) {
			return errAsleep
		}
		if time.Since(running.started) > maxRestartDelay {
			delay = firstRestartDelay
		}
		if ctx.Err() == nil {
			n.log.Warn("the autoscaler "+running.exitErr.Error(), "restart_in", delay)
		}
		if err := pause(ctx, delay); err != nil {
			return err
		}
		running, delay = n.startAutoscaler(ctx, agent, args), min(2*delay, maxRestartDelay)
	}
}

// awaitReport returns once the process has written a report, which shows that it holds the lease and reaches Ray, the store and the cloud.
func (n *node) awaitReport(ctx context.Context, candidate *autoscaler) error {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	for stalled := ""; ; {
		select {
		case <-candidate.exited:
			return candidate.exitErr
		case <-ctx.Done():
			return fmt.Errorf("was not working after %s (%s)", trialTimeout, cmp.Or(stalled, "it wrote no report"))
		case <-time.After(trialPoll):
		}
		// A failed read is repeated at the next poll.
		if report, _, _ := n.docs.Report().Read(ctx); report.Epoch == n.self.Tags.Epoch && report.At.After(candidate.started) {
			if stalled = report.Stalled; stalled == "" {
				return nil
			}
		}
	}
}
