package node

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store/dir"
)

// head supervises an autoscaler. Each release is a script that appends its version to the file starts.
type head struct {
	*testing.T
	*node
	starts string
}

func startHead(t *testing.T) head {
	h := head{T: t, starts: filepath.Join(t.TempDir(), "starts"), node: &node{
		Config: Config{Agent: Agent{Path: filepath.Join(t.TempDir(), "agent"), Version: "1"}},
		output: &tail{console: io.Discard}, log: hclog.NewNullLogger(), docs: store.Cluster{Store: dir.New(t.TempDir()), Name: "test"},
	}}
	h.self.ID, h.self.Tags.Cluster = "vm", fleet.ClusterRef{Name: "test", ID: "id"}
	h.must(os.WriteFile(h.Agent.Path, h.release("1", "exec sleep 600"), 0o700))
	ctx, cancel := context.WithCancel(t.Context())
	trials, running := make(chan trial), errgroup.Group{}
	running.Go(func() error { return h.superviseAutoscaler(ctx, h.Agent, nil, trials) })
	specs := make(chan fleet.ClusterSpec, 1)
	running.Go(func() error { return h.pollSpec(ctx, specs) })
	running.Go(func() error { return h.watchForUpgrades(ctx, h.Agent, specs, trials) })
	t.Cleanup(func() {
		cancel()
		_ = running.Wait()
	})
	h.awaitStarts("1")
	return h
}

func (h head) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h head) release(version, body string) []byte {
	return fmt.Appendf(nil, "#!/bin/sh\nprintf %s >>%q\n%s\n", version, h.starts, body)
}

func (h head) eventually(what string, holds func() bool) {
	h.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			h.Fatalf("never saw that %s", what)
		}
	}
}

func (h head) awaitStarts(want string) {
	h.Helper()
	h.eventually("the releases started in the order "+want, func() bool {
		starts, _ := os.ReadFile(h.starts)
		return string(starts) == want
	})
}

// requestUpgrade requests an upgrade to the program, and stores the blob under the program's digest.
func (h head) requestUpgrade(version string, program, blob []byte) (awaitResult func() fleet.UpgradeResult) {
	upgrade := fleet.Upgrade{ID: fleet.NewID(), Version: version, Agent: store.DigestOf(program)}
	_, err := h.docs.Store.Put(h.Context(), store.BlobKey("test", upgrade.Agent), blob, store.Overwrite)
	h.must(err)
	_, err = h.docs.Spec().Write(h.Context(), fleet.ClusterSpec{Identity: fleet.Identity{ClusterID: "id", Name: "test"}, Upgrade: &upgrade}, store.Overwrite)
	h.must(err)
	return func() (result fleet.UpgradeResult) {
		h.eventually("the head has answered", func() bool {
			result, _, _ = h.docs.UpgradeResult().Read(h.Context())
			return result.ID == upgrade.ID
		})
		return result
	}
}

func (h head) report(stalled string) {
	_, err := h.docs.Report().Write(h.Context(), fleet.Report{At: time.Now(), Stalled: stalled}, store.Overwrite)
	h.must(err)
}

func TestAFailedUpgradeRollsBack(t *testing.T) {
	t.Parallel()
	h := startHead(t)
	crashing, garbled := h.release("2", "exit 3"), []byte("no program")
	for _, c := range []struct {
		program, blob   []byte
		failure, starts string
	}{
		{crashing, garbled, "does not match its digest", "1"},
		{garbled, garbled, "did not start", "11"},
		{crashing, crashing, "exit status 3", "1121"},
	} {
		if result := h.requestUpgrade("2", c.program, c.blob)(); result.Running != "1" || !strings.Contains(result.Failure, c.failure) {
			t.Fatalf("the result is %+v, want %q", result, c.failure)
		}
		h.awaitStarts(c.starts)
	}
	if agent := h.upgradedAgent(t.Context()); agent != h.Agent {
		t.Errorf("after a reboot the head would start %+v", agent)
	}
	if files, err := os.ReadDir(filepath.Dir(h.Agent.Path)); len(files) != 1 {
		t.Fatalf("the programs are %v: %v", files, err)
	}
}

func TestASuccessfulUpgradeSurvivesAutoscalerRestarts(t *testing.T) {
	t.Parallel()
	h := startHead(t)
	crash := filepath.Join(t.TempDir(), "crash")
	program := h.release("2", fmt.Sprintf("until rm %q 2>/dev/null; do sleep 0.05; done", crash))
	awaitResult := h.requestUpgrade("2", program, program)
	h.awaitStarts("12")
	h.report("")
	if result := awaitResult(); result.Running != "2" || result.Failure != "" {
		t.Fatalf("the result is %+v", result)
	}
	// An apply that was interrupted repeats the request, which must not restart the autoscaler.
	if result := h.requestUpgrade("2", program, program)(); result.Failure != "" {
		t.Fatalf("the second result is %+v", result)
	}
	h.must(os.WriteFile(crash, nil, 0o600))
	h.awaitStarts("122")

	h.requestUpgrade("3", []byte("a program"), []byte("another"))()
	agent := h.upgradedAgent(t.Context())
	if fetched, err := os.ReadFile(agent.Path); agent.Version != "2" || string(fetched) != string(program) {
		t.Errorf("after a reboot the head would start %+v: %v", agent, err)
	}
}

func TestATrialNeedsANewReportThatIsNotStalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := head{T: t, node: &node{docs: store.Cluster{Store: dir.New(t.TempDir()), Name: "test"}}}
		h.report("")
		time.Sleep(time.Second)
		candidate := &autoscaler{started: time.Now()}
		if err := h.awaitReport(t.Context(), candidate); err == nil {
			t.Fatal("the last autoscaler's report was taken for the new one's")
		}
		h.report("no Ray")
		if err := h.awaitReport(t.Context(), candidate); err == nil || !strings.Contains(err.Error(), "no Ray") {
			t.Fatalf("a stalled autoscaler gave %v", err)
		}
	})
}
