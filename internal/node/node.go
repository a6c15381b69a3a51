// Package node boots a VM into a Ray node, watches it, and shuts the VM down when Ray has stopped.
package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/retry"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const shutdownTimeout = 30 * time.Second

var errShutDown = errors.New("the VM was told to shut down")

// Config holds what the node agent depends on.
type Config struct {
	Host  cloud.Host
	Store store.Store
	// Console gets the output of the node and of its children.
	Console io.Writer
	// Remove asks the cloud to delete this VM.
	Remove func(context.Context) error
	// Agent is this program.
	Agent Agent
	// AutoscalerArgs returns the arguments that run this program as the autoscaler.
	AutoscalerArgs func(fleet.Endpoints) []string
	// Remote says that reading the store costs time and money.
	Remote bool
}

type node struct {
	Config
	self    cloud.Self
	docs    store.Cluster
	output  *tail
	journal journal
	client  *ray.Client
	log     hclog.Logger
}

// Run boots the node and watches it. It then shuts the VM down, and returns the cause.
func Run(ctx context.Context, config Config) error {
	self := config.Host.Self()
	n := &node{
		Config: config, self: self, output: &tail{console: config.Console},
		docs: store.Cluster{Store: config.Store, Name: self.Tags.Cluster.Name},
	}
	n.log = hclog.New(&hclog.LoggerOptions{Name: "node", Output: n.output})
	n.log.Info("booting", "vm", self.ID, "cluster", self.Tags.Cluster.Name, "group", self.Tags.Group)

	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return n.shipLog(running) })
	group.Go(func() error { return n.Host.Watch(running) })
	group.Go(func() error { return n.boot(running, group) })
	cause := group.Wait()
	if ctx.Err() != nil {
		cause = errShutDown
	}

	n.log.Error("ending the VM", "cause", cause)
	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	if errors.Is(cause, errAsleep) {
		// No autoscaler is left to delete a sleeping head, so the head deletes itself. Nothing failed, so its log is deleted too.
		return errors.Join(n.docs.Log(self.ID).Delete(ending), n.Remove(ending), n.Host.End(ending))
	}
	n.recordEnd(cause)
	return errors.Join(cause, n.writeLog(ending), n.Host.End(ending))
}

// boot starts Ray and the goroutines that watch it. The VM shuts down when any of them fails.
func (n *node) boot(ctx context.Context, group *errgroup.Group) (err error) {
	start := ray.Start{Self: n.self}
	if start.Settings, err = n.Host.Prepare(ctx); err != nil {
		return fmt.Errorf("preparing the machine: %w", err)
	}
	if start.Template, _, err = n.docs.Template(n.self.Tags.LaunchHash).Read(ctx); err != nil {
		return err
	}
	token, _, err := n.docs.Token().Read(ctx)
	if err != nil {
		return err
	}
	isHead, address := n.self.Tags.IsHead(), n.self.HeadAddress
	if isHead {
		address = start.Endpoints().Ray
	}
	if n.client, err = ray.Dial(address, token); err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = n.client.Close() })
	if !isHead {
		group.Go(func() error { return watchHead(ctx, address) })
	}
	if !isHead && n.self.Placement.Market == fleet.Spot {
		group.Go(func() error { return n.drainOnNotice(ctx) })
		group.Go(func() error { return n.reportRebalance(ctx) })
	}

	n.recordVMStart(start.Settings)
	sh, python, err := n.setUp(ctx, start)
	if err != nil {
		return err
	}
	processes, err := n.startRay(ctx, sh, start, token)
	if err != nil {
		return err
	}
	n.recordBoot(python)
	for _, process := range processes {
		group.Go(func() error { return n.supervise(ctx, sh, start.Env(token), process) })
	}
	if isHead {
		n.recordFiles(fleet.HeadFiles{Archives: start.Template.Archives})
	}
	// The autoscaler learns the head's Python from the log before it launches a worker. A write that fails is repeated by shipLog.
	_ = n.writeLog(ctx)
	if isHead {
		n.runHead(ctx, group, sh, start)
	}
	return nil
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(length):
		return nil
	}
}

// retryStep repeats a step of the boot under a policy. If it fails after several tries, the error says how many.
func retryStep(ctx context.Context, policy retry.Policy, try func() (worthRetrying bool, err error)) error {
	tries := 0
	err := policy.Do(ctx, func() (bool, error) {
		tries++
		return try()
	})
	if err != nil && tries > 1 {
		return fmt.Errorf("%w on the last of %d tries", err, tries)
	}
	return err
}
