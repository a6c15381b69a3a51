package node

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// watchForUpgrades tries each upgrade request for this head once, and stores the result. A failed upgrade never shuts the VM down.
func (n *node) watchForUpgrades(ctx context.Context, specs <-chan fleet.ClusterSpec, trials chan<- trial) error {
	var result, stored fleet.UpgradeResult
	running := n.Agent
	for spec := range specs {
		if request := spec.Upgrade; request != nil && request.ID != result.ID && request.Epoch == n.self.Tags.Epoch {
			running, result = n.upgrade(ctx, running, *request, trials)
		}
		if result != stored {
			// The log is written first, because Terraform prints it when an upgrade fails.
			_ = n.writeLog(ctx)
			if _, err := n.docs.UpgradeResult().Write(ctx, result, store.Overwrite); err == nil {
				stored = result
			}
		}
	}
	return ctx.Err()
}

// upgrade returns the agent that the autoscaler runs afterwards.
func (n *node) upgrade(ctx context.Context, running Agent, request fleet.Upgrade, trials chan<- trial) (Agent, fleet.UpgradeResult) {
	result := fleet.UpgradeResult{ID: request.ID, Running: running.Version}
	if request.Version == running.Version {
		return running, result
	}
	n.log.Info("upgrading the autoscaler", "from", running.Version, "to", request.Version)
	// The new program is saved beside this one, where the local cloud can link it into new VMs.
	dir, name := filepath.Split(n.Agent.Path)
	next := Agent{Path: filepath.Join(dir, fleet.NewID()+"-"+name), Version: request.Version}
	unused := next
	if err := n.fetch(ctx, request.Agent, next.Path); err != nil {
		result.Failure = fmt.Sprintf("version %s could not be fetched: %v", next.Version, err)
	} else if err := runTrial(ctx, next, trials); err != nil {
		result.Failure = fmt.Sprintf("the autoscaler of version %s %v", next.Version, err)
	} else {
		running, unused, result.Running = next, running, next.Version
	}
	if unused != n.Agent {
		// If the removal fails, the file only wastes disk space.
		_ = os.Remove(unused.Path)
	}
	if result.Failure != "" {
		n.log.Error("the upgrade failed", "cause", result.Failure)
	}
	return running, result
}

func (n *node) fetch(ctx context.Context, digest fleet.Digest, path string) error {
	program, err := n.docs.Blob(ctx, digest)
	if err != nil {
		return err
	}
	return os.WriteFile(path, program, 0o700)
}

func runTrial(ctx context.Context, agent Agent, trials chan<- trial) error {
	result := make(chan error, 1)
	select {
	case trials <- trial{agent, result}:
	case <-ctx.Done():
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return fmt.Errorf("was not tried: %w", ctx.Err())
	}
}
