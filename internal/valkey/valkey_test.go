package valkey

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"
)

// running is a real Valkey on a loopback address of its own.
type running struct {
	*testing.T
	Server
	dir  string
	kill func()
}

func start(t *testing.T) *running {
	r := &running{T: t, dir: t.TempDir(), Server: Server{IP: fmt.Sprintf("127.%d.%d.2", 1+rand.IntN(254), rand.IntN(256)), Password: "hunter2"}}
	r.start()
	return r
}

func (r *running) start() {
	command := exec.Command("valkey-server", "-")
	command.Stdin = strings.NewReader(r.Config(r.dir))
	if err := command.Start(); err != nil {
		r.Fatalf("%v; run the tests with make, or put valkey-server on PATH", err)
	}
	r.kill = sync.OnceFunc(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	r.Cleanup(r.kill)
	r.eventually("Valkey answers", func() bool {
		_, err := r.Position(r.Context())
		return err == nil
	})
}

func (r *running) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *running) eventually(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("never saw that %s", what)
		}
	}
}

func (r *running) add(key string, amount int) int {
	r.Helper()
	sum, err := redis.Int(r.do(r.Context(), "INCRBY", key, amount))
	r.must(err)
	return sum
}

func (r *running) includes(primary *running) bool {
	wanted, err := primary.Position(r.Context())
	r.must(err)
	position, err := r.Position(r.Context())
	return err == nil && position.Includes(wanted)
}

func replicated(t *testing.T) (primary, replica *running) {
	primary, replica = start(t), start(t)
	primary.add(jobCounter, 7)
	if replica.includes(primary) {
		t.Fatal("a Valkey that follows nobody counts as in sync")
	}
	replica.must(replica.Follow(t.Context(), primary.IP))
	replica.eventually("the replica has the first copy", func() bool { return replica.includes(primary) })
	primary.add("later", 1)
	replica.eventually("the replica has a later write", func() bool { return replica.includes(primary) })
	return primary, replica
}

func TestPromotionKeepsTheDataAndRaisesTheJobCounter(t *testing.T) {
	primary, replica := replicated(t)
	primary.kill()
	replica.must(replica.Promote(t.Context()))
	if later, counter := replica.add("later", 0), replica.add(jobCounter, 0); later != 1 || counter != 7+skippedJobIDs {
		t.Errorf("the later write is %d, and the job counter %d", later, counter)
	}
}

func TestResetEmptiesAReplica(t *testing.T) {
	primary, replica := replicated(t)
	replica.must(replica.Reset(t.Context()))
	if later := replica.add("later", 0); later != 0 || replica.includes(primary) {
		t.Errorf("the later write is %d, and the replica counts as in sync: %t", later, replica.includes(primary))
	}
}

func TestAPrimaryThatIsKilledAndRestartedKeepsItsReplicasData(t *testing.T) {
	primary, replica := replicated(t)
	primary.kill()
	primary.start()
	replica.eventually("the replica follows again", func() bool { return replica.includes(primary) })
	replica.must(replica.Promote(t.Context()))
	if later := replica.add("later", 0); later != 1 {
		t.Errorf("the later write is %d", later)
	}
}

func TestValkeyDemandsThePassword(t *testing.T) {
	r := start(t)
	if _, err := (Server{IP: r.IP, Password: "wrong"}).Position(t.Context()); err == nil {
		t.Error("a wrong password was accepted")
	}
}

func (r *running) throughProxy(uid int, mayWrite func() bool) redis.Conn {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	r.must(err)
	ctx, stop := context.WithCancel(r.Context())
	r.Cleanup(stop)
	go func() {
		_ = Proxy{Server: r.Server, Listener: listener, UID: uint64(uid), MayWrite: mayWrite}.Serve(ctx)
	}()
	conn, err := redis.Dial("tcp", listener.Addr().String())
	r.must(err)
	r.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestProxyHoldsAWriteBackUntilItIsAllowed(t *testing.T) {
	r := start(t)
	var asked atomic.Int32
	var allowed atomic.Bool
	conn := r.throughProxy(os.Geteuid(), func() bool {
		asked.Add(1)
		return allowed.Load()
	})
	r.must(conn.Send("INCR", "key"))
	r.must(conn.Flush())
	r.eventually("the proxy has asked again", func() bool { return asked.Load() > 2 })
	if early := r.add("key", 0); early != 0 {
		t.Error("the write was passed on")
	}
	allowed.Store(true)
	if sum, err := redis.Int(conn.Receive()); sum != 1 {
		t.Errorf("the write returned %d, %v", sum, err)
	}
}

func TestProxyRefusesAnotherAccount(t *testing.T) {
	r := start(t)
	conn := r.throughProxy(os.Geteuid()+1, func() bool { return true })
	if _, err := conn.Do("INCR", "key"); err == nil || r.add("key", 0) != 0 {
		t.Errorf("the write returned %v", err)
	}
}
