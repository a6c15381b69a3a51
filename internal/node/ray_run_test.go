package node

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray"
)

// standInRay leaves a GCS, a raylet of the session that a file names, and a user's process in a session of its own.
const standInRay = `#!/bin/bash
for name in gcs_server raylet; do
	(exec -a $name bash -c 'read -t 600 <>"$0"' "$HOME/fifo" --session-name="$(<session)") >&- 2>&- &
	until [[ $(tr '\0' ' ' </proc/$!/cmdline) == $name* ]]; do :; done
done
setsid sleep 600 >&- 2>&- &`

// runningNode is a node whose agent runs the stand-in for Ray.
type runningNode struct {
	*machine
	// marker is in the environment of every process of the node.
	marker string
	stop   context.CancelFunc
	ended  chan error
}

func startNode(t *testing.T, group string, agent func(context.Context, *machine, readyNode) error) *runningNode {
	m := newMachine(t, "2.54.0")
	m.self.ID, m.self.Tags.Group = "vm", group
	m.must(m.setUp(fleet.Template{}))
	m.must(syscall.Mkfifo(m.root+"/fifo", 0o600))
	m.write("bin/ray", standInRay)
	m.write("session", "first")
	ctx, stop := context.WithCancel(t.Context())
	r := &runningNode{machine: m, marker: "NODE=" + fleet.NewID(), stop: stop, ended: make(chan error, 1)}
	go func() {
		defer close(r.ended)
		r.ended <- agent(ctx, m, readyNode{sh: m.sh, start: ray.Start{ExtraEnv: []string{r.marker}}})
	}()
	t.Cleanup(func() {
		<-r.ended
		if left, _ := processesWith(r.marker); len(left) > 0 {
			t.Errorf("these processes are left: %v", left)
		}
		// The store's directory can be deleted once no log is being written.
		m.journal.writing.Lock()
	})
	return r
}

func (r *runningNode) await(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("never saw that %s; the events are %v", what, r.events())
		}
	}
}

func (r *runningNode) awaitEvents(kind fleet.EventKind, count int) {
	r.Helper()
	r.await(string(kind), func() bool {
		return len(slices.DeleteFunc(r.events(), func(other fleet.EventKind) bool { return other != kind })) == count
	})
}

func (r *runningNode) process(kind processKind) (found rayProcess) {
	all, _ := processesWith(r.marker)
	if i := slices.IndexFunc(all, func(p rayProcess) bool { return p.kind == kind }); i >= 0 {
		found = all[i]
	}
	return found
}

func (r *runningNode) kill(kind processKind) {
	r.Helper()
	p := r.process(kind)
	if p.pid == 0 {
		r.Fatalf("no %s runs", kind)
	}
	r.must(syscall.Kill(p.pid, syscall.SIGKILL))
}

func startHeadNode(t *testing.T) *runningNode {
	usual := rayRestartDelay
	rayRestartDelay = 0
	t.Cleanup(func() { rayRestartDelay = usual })
	return startNode(t, fleet.HeadGroup, func(ctx context.Context, m *machine, ready readyNode) error {
		silentGCS, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		defer silentGCS.Close()
		if m.client, err = ray.Dial(silentGCS.Addr().String(), ""); err != nil {
			return err
		}
		defer m.client.Close()
		return m.keepRayRunning(ctx, ready, func() {})
	})
}

func TestAHeadRestartsRayUntilItHasFailedTooOften(t *testing.T) {
	head := startHeadNode(t)
	head.awaitEvents(fleet.EventBooted, 1)
	for restarts := range fleet.MaxRayRestarts {
		head.kill([]processKind{gcs, raylet}[restarts%2])
		head.awaitEvents(fleet.EventRayRestarted, restarts+1)
		if all, _ := processesWith(head.marker); len(all) != 3 {
			t.Fatalf("only the three processes of the last start should run: %v", all)
		}
	}
	head.kill(gcs)
	head.requireFailure(<-head.ended, "gave up after 5 restarts of Ray in a row: the control service (GCS) of Ray died")
}

func TestAHeadsRayCanBeStoppedOnDemand(t *testing.T) {
	head := startHeadNode(t)
	head.awaitEvents(fleet.EventBooted, 1)
	head.stop()
	if err := <-head.ended; !errors.Is(err, context.Canceled) || head.lastRestart() != nil {
		t.Errorf("the head ended with %v, after the events %v", err, head.events())
	}
}

// watchHeadFile gives a worker a head whose session is in the file "head". While that file is empty, the head does not answer.
func watchHeadFile(ctx context.Context, m *machine) *headWatch {
	m.write("head", "first")
	head := &headWatch{}
	go func() {
		for pause(ctx, 10*time.Millisecond) == nil {
			head.answer.Store(&headAnswer{askedAt: time.Now(), session: m.read("head")})
		}
	}()
	return head
}

func startWorkerNode(t *testing.T) *runningNode {
	worker := startNode(t, "cpu", func(ctx context.Context, m *machine, ready readyNode) error {
		return m.runWorker(ctx, ready, watchHeadFile(ctx, m))
	})
	worker.awaitEvents(fleet.EventBooted, 1)
	return worker
}

func (r *runningNode) beginSession(name string) {
	r.write("session", name)
	r.write("head", name)
}

func (r *runningNode) awaitSession(name string) {
	r.Helper()
	r.await("the raylet is of session "+name, func() bool {
		// The log is written once the agent watches the raylet.
		log, _, _ := r.docs.Log(r.self.ID).Read(r.Context())
		return r.process(raylet).flag("--session-name") == name && len(log.Events) == len(r.events())
	})
}

func TestAWorkerRejoinsOnlyANewSession(t *testing.T) {
	worker := startWorkerNode(t)
	worker.beginSession("second")
	worker.awaitSession("second")

	// Its raylet exits while the head is away.
	worker.write("head", "")
	worker.kill(raylet)
	worker.await("the rest of its Ray is killed", func() bool { return worker.process(gcs).pid == 0 })
	worker.beginSession("third")
	worker.awaitSession("third")
	worker.awaitEvents(fleet.EventRejoining, 2)

	worker.kill(raylet)
	worker.requireFailure(<-worker.ended, "the raylet of Ray died")
}

func TestAWorkerWithASpotNoticeDoesNotRejoin(t *testing.T) {
	worker := startWorkerNode(t)
	worker.reclaimed.Store(true)
	worker.beginSession("second")
	if err := <-worker.ended; !strings.Contains(err.Error(), "spot interruption notice") {
		t.Errorf("the worker ended with %v", err)
	}
}

func TestAWorkerOnTheHeadsMachineGivesUpItsStartWhenTheHeadIsGone(t *testing.T) {
	lock := make(chan struct{}, 1)
	worker := startNode(t, "cpu", func(ctx context.Context, m *machine, ready readyNode) error {
		m.write("bin/ray", "#!/bin/sh\necho yes >waiting\nexec sleep 600")
		m.Host, ready.start.Settings.UsersMachine = lockingHost{lock: lock}, true
		return m.runWorker(ctx, ready, watchHeadFile(ctx, m))
	})
	worker.await("the start waits for the GCS", func() bool { return worker.read("waiting") != "" })
	worker.write("head", "")
	worker.await("the head can take the lock", func() bool { return len(lock) == 0 })
	worker.write("bin/ray", standInRay)
	worker.write("head", "first")
	worker.awaitEvents(fleet.EventBooted, 1)
}
