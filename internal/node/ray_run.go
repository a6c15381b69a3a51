package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray"
)

// killTimeout bounds the wait for killed processes. One that is stuck in the kernel may never end.
const killTimeout = time.Minute

var errNotKilled = errors.New("some of Ray's processes could not be killed")

// readyNode is a VM whose set-up has finished. It holds all that a start of Ray needs.
type readyNode struct {
	sh     shell
	start  ray.Start
	token  string
	python fleet.Python
}

// rayRun is the processes of one `ray start`.
type rayRun struct {
	// marker is a NAME=VALUE in env. It finds all that this run has started, and nothing that a set-up command or another VM on this machine has.
	marker string
	env    []string
	// processes are those that the agent watches.
	processes []rayProcess
}

func newRayRun(ready readyNode) rayRun {
	marker := "RAYFLEET_RAY_START=" + fleet.NewID()
	// Without SPT_NOENV, the titles that Ray gives its worker processes would overwrite the marker.
	return rayRun{marker: marker, env: append(ready.start.Env(ready.token), marker, "SPT_NOENV=1")}
}

// raylet returns the one process that every run has.
func (r rayRun) raylet() rayProcess {
	return r.processes[slices.IndexFunc(r.processes, func(p rayProcess) bool { return p.kind == raylet })]
}

// kill ends all processes of the run, even if the context has ended.
// If the VM is shutting down it ends none, so that the raylet has time to tell Ray that the node is leaving.
func (r rayRun) kill(ctx context.Context) error {
	if errors.Is(context.Cause(ctx), errShutDown) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTimeout)
	defer cancel()
	err := killProcessesWith(ctx, r.marker)
	// A process that is exiting has lost its marker, and may still hold its port.
	for _, process := range r.processes {
		if err == nil {
			err = process.awaitEnd(ctx)
		}
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errNotKilled, err)
	}
	return nil
}

// runRay starts Ray, and calls watch once the node has joined. It returns the cause when the raylet or the GCS dies,
// when watch fails, or when the context ends. By then it has killed all that it started, so it can be called again.
func (n *node) runRay(ctx context.Context, ready readyNode, watch func(context.Context, rayRun) error) error {
	started, err := n.startRay(ctx, ready)
	if err != nil {
		return err
	}
	n.recordBoot(ready.python)
	group, running := errgroup.WithContext(ctx)
	for _, process := range started.processes {
		group.Go(func() error { return n.supervise(running, ready.sh, started.env, process) })
	}
	group.Go(func() error { return watch(running, started) })
	cause := group.Wait()
	if err := started.kill(ctx); err != nil {
		// The cause is not wrapped, because no caller may start Ray again.
		return fmt.Errorf("%s, and %w", cause.Error(), err)
	}
	return cause
}
