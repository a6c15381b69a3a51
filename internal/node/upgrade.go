package node

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// upgradedAgent returns the release that this head had upgraded to before it rebooted or lost its lease, so that no older autoscaler runs in between.
// If there is none, or it cannot be had now, that is this program. watchForUpgrades then repeats the upgrade.
func (n *node) upgradedAgent(ctx context.Context) Agent {
	result, _, err := n.docs.UpgradeResult().Read(ctx)
	if source := result.Source; err != nil || source.ID == "" || source.Epoch != n.self.Tags.Epoch || source.Version == n.Agent.Version {
		return n.Agent
	}
	agent, err := n.fetch(ctx, result.Source)
	if err != nil {
		n.discard(agent)
		return n.Agent
	}
	return agent
}

// watchForUpgrades tries each upgrade request for this head once, and stores the result. A failed upgrade never shuts the VM down.
func (n *node) watchForUpgrades(ctx context.Context, running Agent, specs <-chan fleet.ClusterSpec, trials chan<- trial) error {
	var result, stored fleet.UpgradeResult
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
	n.discard(running)
	return ctx.Err()
}

// upgrade returns the agent that the autoscaler runs afterwards.
func (n *node) upgrade(ctx context.Context, running Agent, request fleet.Upgrade, trials chan<- trial) (Agent, fleet.UpgradeResult) {
	result := fleet.UpgradeResult{ID: request.ID, Running: running.Version, Source: running.source}
	if request.Version == running.Version {
		return running, result
	}
	n.log.Info("upgrading the autoscaler", "from", running.Version, "to", request.Version)
	next, err := n.fetch(ctx, request)
	unused := next
	if err != nil {
		result.Failure = fmt.Sprintf("version %s could not be fetched: %v", next.Version, err)
	} else if err := runTrial(ctx, next, trials); err != nil {
		result.Failure = fmt.Sprintf("the autoscaler of version %s %v", next.Version, err)
	} else {
		running, unused, result.Running, result.Source = next, running, next.Version, request
	}
	n.discard(unused)
	if result.Failure != "" {
		n.log.Error("the upgrade failed", "cause", result.Failure)
	}
	return running, result
}

// fetch saves a release beside this program, where the local cloud can link it into new VMs.
func (n *node) fetch(ctx context.Context, request fleet.Upgrade) (Agent, error) {
	dir, name := filepath.Split(n.Agent.Path)
	agent := Agent{Path: filepath.Join(dir, fleet.NewID()+"-"+name), Version: request.Version, source: request}
	program, err := n.docs.Blob(ctx, request.Agent)
	if err != nil {
		return agent, err
	}
	return agent, os.WriteFile(agent.Path, program, 0o700)
}

// discard deletes a release that was fetched. If that fails, the file only wastes disk space.
func (n *node) discard(agent Agent) {
	if agent != n.Agent {
		_ = os.Remove(agent.Path)
	}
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
