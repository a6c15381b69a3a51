package node

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/failover"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

func TestAWorkerPointsTheHeadsNameAtTheActiveHeadOfItsEpoch(t *testing.T) {
	m := newMachine(t, "2.54.0")
	m.self.Tags.Cluster.ID, m.self.Tags.Epoch = "0123456789abcdef", 3
	m.write("hosts", "127.0.0.1 localhost")
	m.write("container-hosts", "::1 localhost\n")
	vm := shell{settings: m.settings()}
	container := shell{settings: m.settings(), inContainer: true}
	follower := &nameFollower{node: m.node, name: "head.internal", ip: "10.100.100.100"}
	m.must(follower.useFiles(t.Context(), []hostsFile{{vm, m.root + "/hosts"}, {container.asRoot(), m.root + "/container-hosts"}}))
	mounted, err := os.Stat(m.root + "/container-hosts")
	m.must(err)

	for _, step := range []struct {
		epoch      int
		ip, wanted string
	}{{4, "10.0.0.9", "10.100.100.100"}, {3, "10.0.0.2", "10.0.0.2"}, {3, "10.0.0.3 other\n", "10.0.0.2"}} {
		_, err := m.docs.Head().Write(t.Context(), fleet.HeadRecord{ClusterID: m.self.Tags.Cluster.ID, Epoch: step.epoch, IP: step.ip}, store.Overwrite)
		m.must(err)
		err = follower.update(t.Context())
		for file, first := range map[string]string{"hosts": "127.0.0.1", "container-hosts": "::1"} {
			if want := first + " localhost\n" + step.wanted + " head.internal"; strings.TrimSpace(m.read(file)) != want {
				t.Errorf("after %+v (%v), %s is %q, want %q", step, err, file, m.read(file), want)
			}
		}
	}
	if now, err := os.Stat(m.root + "/container-hosts"); err != nil || !os.SameFile(mounted, now) || !strings.Contains(m.read("calls"), "--user 0") {
		t.Errorf("the container's file was not written in place as root: %v\n%s", err, m.read("calls"))
	}
}

func TestAHeadUsesTheImagesValkeyOrRedisOrNamesWhatIsMissing(t *testing.T) {
	m := newMachine(t, "2.54.0")
	settings := m.settings()
	settings.Env = append(settings.Env, "PATH="+m.root+"/bin", "RAYFLEET_SYSTEMCTL=true")
	_, err := m.provideValkey(t.Context(), settings)
	m.requireFailure(err, "high_availability needs valkey-server or redis-server", "host_commands")
	for _, name := range []string{"redis-server", "valkey-server"} {
		m.write("bin/"+name, "")
		if program, err := m.provideValkey(t.Context(), settings); err != nil || program.path != m.root+"/bin/"+name {
			t.Errorf("with %s the head uses %q: %v", name, program.path, err)
		}
	}
}

func TestAProbeNeedsThePasswordAndAnActiveHead(t *testing.T) {
	ip := fmt.Sprintf("127.%d.%d.2", 1+rand.IntN(254), rand.IntN(256))
	want := failover.Answer{Stamp: failover.Stamp{Run: 1, Elapsed: time.Second}, Position: failover.Position{Stream: "s", Offset: 9}}
	go func() {
		_ = answerProbes(t.Context(), net.JoinHostPort(ip, strconv.Itoa(probePort)), "hunter2", func(_ context.Context, probe failover.Probe) (failover.Answer, error) {
			if probe.Epoch != 1 {
				return failover.Answer{}, errors.New("not active")
			}
			return want, nil
		})
	}()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for {
		answer, err := newPeerClient("hunter2").Probe(ctx, ip, failover.Probe{Epoch: 1})
		if answer == want {
			break
		}
		if pause(ctx, 10*time.Millisecond) != nil {
			t.Fatalf("the answer is %+v: %v", answer, err)
		}
	}
	if _, err := newPeerClient("wrong").Probe(ctx, ip, failover.Probe{Epoch: 1}); err == nil || !strings.Contains(err.Error(), "wrong password") {
		t.Errorf("a wrong password gave %v", err)
	}
	if _, err := newPeerClient("hunter2").Probe(ctx, ip, failover.Probe{Epoch: 2}); err == nil || !strings.Contains(err.Error(), "not active") {
		t.Errorf("a refusal gave %v", err)
	}
}

func TestAStandbyNeedsTheActiveHeadsVersionsAndARayThatStarts(t *testing.T) {
	same := fleet.Python{Version: "3.11", Ray: "2.54.0"}
	for name, test := range map[string]struct {
		python       fleet.Python
		ray, failure string
	}{
		"all is well":       {same, standInRay, ""},
		"an unknown Python": {fleet.Python{Ray: "2.54.0"}, standInRay, ""},
		"another Ray":       {fleet.Python{Version: "3.11", Ray: "2.53.0"}, standInRay, "has Ray 2.53.0, and the active head has 2.54.0"},
		"another Python":    {fleet.Python{Version: "3.12", Ray: "2.54.0"}, standInRay, "has Python 3.12, and the active head has 3.11"},
		"a mistyped flag":   {same, "#!/bin/sh\nexit 2", "check ray_start_flags"},
	} {
		t.Run(name, func(t *testing.T) {
			standby := startNode(t, fleet.HeadGroup, func(ctx context.Context, m *machine, ready readyNode) error {
				m.write("bin/ray", test.ray)
				if _, err := m.docs.Log("active").Write(ctx, fleet.NodeLog{Python: same}, store.Overwrite); err != nil {
					return err
				}
				if _, err := m.docs.Head().Write(ctx, fleet.HeadRecord{Launch: fleet.Launch{Unlisted: []string{"active"}}}, store.Overwrite); err != nil {
					return err
				}
				ready.python = test.python
				return m.checkStandby(ctx, ready)
			})
			if err := <-standby.ended; test.failure == "" {
				standby.must(err)
			} else {
				standby.requireFailure(err, test.failure)
			}
		})
	}
}

func TestANewHeadThatCannotWriteTheHeadRecordNamesThePermission(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		if err := awaitFirstLease(t.Context(), func() bool { return time.Since(began) > time.Minute }); err != nil {
			t.Errorf("a store that answers after a minute gave %v", err)
		}
		if err := awaitFirstLease(t.Context(), func() bool { return false }); err == nil || !strings.Contains(err.Error(), "write heads/") {
			t.Errorf("a store that refuses gave %v", err)
		}
	})
}

// denyingStore refuses every read.
type denyingStore struct{ store.Store }

func (denyingStore) Get(context.Context, string) ([]byte, store.Version, error) {
	return nil, store.Absent, store.ErrDenied
}

func TestAWorkerThatCannotReadTheHeadRecordNamesThePermission(t *testing.T) {
	m := newMachine(t, "2.54.0")
	m.docs.Store = denyingStore{m.docs.Store}
	m.must(m.readRole(t.Context(), fleet.Template{}))
	m.self.HighAvailability = true
	m.requireFailure(m.readRole(t.Context(), fleet.Template{}), "read heads/")
}

func TestAStandbyKeepsTheClustersRayAfterRayVersionWasRemoved(t *testing.T) {
	m := newMachine(t, "2.54.0")
	m.addPython("python3")
	m.publish("ray", "2.53.0")
	m.self.Tags.Group, m.isStandby = fleet.HeadGroup, true
	pinned := fleet.RayVersion{Version: "2.53.0", Required: true}
	m.must(m.setUp(fleet.Template{Ray: pinned.EditedTo(fleet.RayVersion{Version: "2.53.0"})}))
	if m.python.Ray != "2.53.0" {
		t.Errorf("the standby has Ray %s", m.python.Ray)
	}
}
