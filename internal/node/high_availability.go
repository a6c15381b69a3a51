package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/clock"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/failover"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/valkey"
)

const firstLeaseTimeout = 2 * time.Minute

// readRole finds out whether a head is the standby. A worker reads the record too, because a missing permission would otherwise show only at a takeover.
func (n *node) readRole(ctx context.Context, template fleet.Template) error {
	isHead := n.self.Tags.IsHead()
	if isHead && !template.HighAvailability || !isHead && !n.self.HighAvailability {
		return nil
	}
	record, _, err := n.docs.Head().Read(ctx)
	switch {
	case isHead:
		n.isStandby = !n.self.Tags.IsActiveHeadOf(record)
		return err
	case errors.Is(err, store.ErrDenied):
		return fmt.Errorf("with high_availability, a worker's identity needs to read heads/ in the store: %w", err)
	default:
		return nil
	}
}

// runHeadOrStandby runs Valkey and the takeover protocol, which runs Ray while this VM is the active head.
func (n *node) runHeadOrStandby(ctx context.Context, ready readyNode) error {
	password, _, err := n.docs.ValkeyPassword().Read(ctx)
	if err != nil {
		return err
	}
	n.output.hide(password)
	server := valkey.Server{IP: n.self.IP, Password: password}
	var program valkeyProgram
	err = n.step("Valkey", func() (err error) {
		program, err = n.provideValkey(ctx, ready.start.Settings)
		return err
	})
	if err != nil {
		return err
	}
	if !sharesMachine(ready.start.Settings) {
		ready.start.NodeAddress = headName(n.self.Tags.Cluster)
		if err := pointName(ctx, hostsFiles(ready), ready.start.NodeAddress, n.self.IP); err != nil {
			return err
		}
	}
	if n.isStandby {
		if err := n.checkStandby(ctx, ready); err != nil {
			return err
		}
	}
	proxy, err := newValkeyProxy(ctx, ready.sh, server)
	if err != nil {
		return err
	}
	ready.start.ExtraEnv = proxy.RayEnv()

	group, ctx := errgroup.WithContext(ctx)
	rayOnDemand := &headRay{node: n, ctx: ctx, group: group, ready: ready}
	head := failover.New(failover.Config{
		Self: n.self, Template: ready.start.Template, Listener: listenerOf(ready.start), RecordPoll: n.specPoll(),
		Store: n.Store, Cloud: n.Cloud, Valkey: server, Ray: rayOnDemand, Peer: newPeerClient(password), Clock: clock.System{}, Log: n.log,
	})
	proxy.MayWrite = head.MayWrite
	group.Go(func() error { return proxy.Serve(ctx) })
	group.Go(func() error { return n.keepValkeyRunning(ctx, program, server) })
	group.Go(func() error {
		return answerProbes(ctx, net.JoinHostPort(n.self.IP, strconv.Itoa(probePort)), password, head.Answer)
	})
	group.Go(func() error {
		if err := awaitValkey(ctx, server); err != nil {
			return err
		}
		switch {
		case n.isStandby:
			// It has now done all that it can. If it takes over, a start of Ray that fails is then tried again, as in a restart.
			n.recordBoot(ready.python)
		case !n.hasBooted():
			group.Go(func() error { return awaitFirstLease(ctx, head.MayWrite) })
		}
		return head.Run(ctx)
	})
	return group.Wait()
}

// awaitFirstLease fails if a new head cannot write the head record, so that the apply that waits for it says why.
func awaitFirstLease(ctx context.Context, hasLease func() bool) error {
	for began := time.Now(); !hasLease(); {
		if time.Since(began) >= firstLeaseTimeout {
			return fmt.Errorf("the head could not write the head record for %s, as its log shows; "+
				"with high_availability, its identity needs to write heads/ in the store", firstLeaseTimeout)
		}
		if err := pause(ctx, rayPoll); err != nil {
			return err
		}
	}
	return nil
}

func listenerOf(start ray.Start) fleet.Listener {
	settings := start.Settings
	return fleet.Listener{IP: start.Self.IP, Port: settings.Port, DashboardPort: settings.DashboardPort, ClientPort: settings.ClientPort}
}

// headRay is runHead as a failover.Ray. If runHead gives up, the VM shuts down, and the standby takes over.
type headRay struct {
	node  *node
	ctx   context.Context
	group *errgroup.Group
	ready readyNode
	stop  func()
}

func (r *headRay) Start(record fleet.HeadRecord) {
	ready := r.ready
	if settings, first := &ready.start.Settings, record.Listener; sharesMachine(*settings) {
		ready.start.NodeAddress, settings.Port, settings.DashboardPort, settings.ClientPort = first.IP, first.Port, first.DashboardPort, first.ClientPort
		if settings.UsersMachine {
			settings.DashboardHost = first.IP
		}
	}
	running, cancel := context.WithCancel(r.ctx)
	stopped := make(chan struct{})
	r.stop = func() {
		cancel()
		<-stopped
	}
	r.group.Go(func() error {
		defer close(stopped)
		err := r.node.runHead(running, ready)
		if running.Err() != nil && !errors.Is(err, errAsleep) && !errors.Is(err, errNotKilled) {
			return nil
		}
		return err
	})
}

func (r *headRay) Stop() { r.stop() }

// newValkeyProxy opens the port on which Ray's account, and no other, reaches Valkey.
func newValkeyProxy(ctx context.Context, sh shell, server valkey.Server) (valkey.Proxy, error) {
	uid, err := sh.withoutProfile().id(ctx, "-u")
	if err != nil {
		return valkey.Proxy{}, fmt.Errorf("finding the account that runs Ray: %w", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp4", "127.0.0.1:0")
	return valkey.Proxy{Server: server, Listener: listener, UID: uint64(uid)}, err
}
