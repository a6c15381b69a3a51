package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/scheduling"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// upgradeWhileStalled is how long the head of a stalled autoscaler gets to answer.
const upgradeWhileStalled = 3 * time.Minute

// ErrUpgradePending means that the autoscaler may be the old one for now, and that retrying would not help.
var ErrUpgradePending = errors.New("the cluster's new nodes get the new version")

// UpgradeHead has a running head start its autoscaler from another release, and waits until that works.
// It wakes nothing, and asks for the program only if a head needs it. After a failure the old autoscaler goes on.
// It raises the cluster's store format only when the old autoscaler can no longer return.
func (c Cluster) UpgradeHead(ctx context.Context, version string, program func() ([]byte, error)) error {
	seen, err := c.observe(ctx)
	if err == nil && seen.headRuns() {
		err = c.upgradeAutoscaler(ctx, seen, version, program)
	}
	if err != nil {
		return err
	}
	return c.Docs.RaiseFormat(ctx, seen.record.Epoch)
}

// RaiseFormatForNewHead raises the cluster's store format after this release has launched its head.
func (c Cluster) RaiseFormatForNewHead(ctx context.Context) error {
	record, _, err := c.Docs.Head().Read(ctx)
	if err != nil {
		return err
	}
	return c.Docs.RaiseFormat(ctx, record.Epoch)
}

func (c Cluster) upgradeAutoscaler(ctx context.Context, seen observation, version string, program func() ([]byte, error)) error {
	if seen.ledgerDamage != nil {
		return seen.ledgerDamage
	}
	data, err := program()
	if err != nil {
		return err
	}
	upgrade := fleet.Upgrade{ID: fleet.NewID(), Epoch: seen.record.Epoch, Version: version, Agent: store.DigestOf(data)}
	// A blob that is there may be damaged, and the reason for this try.
	if _, err := c.Docs.Store.Put(ctx, store.BlobKey(c.Docs.Name, upgrade.Agent), data, store.Overwrite); err != nil {
		return fmt.Errorf("uploading the agent: %w", err)
	}
	err = c.EditSpec(ctx, func(spec *fleet.ClusterSpec) {
		upgrade.From = spec.AgentVersion
		if earlier := spec.Upgrade; earlier != nil && earlier.Epoch == upgrade.Epoch {
			upgrade.From = cmp.Or(earlier.From, upgrade.From)
		}
		spec.Upgrade = &upgrade
	})
	if err != nil {
		return err
	}
	return c.awaitUpgrade(ctx, upgrade, seen.head.ID)
}

func (c Cluster) awaitUpgrade(ctx context.Context, upgrade fleet.Upgrade, head string) error {
	var result fleet.UpgradeResult
	progress := c.startWait(ctx, "the autoscaler to run version "+upgrade.Version)
	answered, err := c.awaitAutoscaler(ctx, upgradeWhileStalled, func(observation) bool {
		progress(head + " is downloading and starting it")
		// What cannot be read is read again.
		result, _, _ = c.Docs.UpgradeResult().Read(ctx)
		return result.ID == upgrade.ID
	})
	switch {
	case err != nil:
		return fmt.Errorf("waiting for the head to start version %s: %w", upgrade.Version, err)
	case !answered:
		if seen, err := c.observe(ctx); err != nil || !seen.headRuns() {
			return err
		}
		return fmt.Errorf("%w, but the head is booting or not reporting. The head starts the new autoscaler when it can, and logs the result", ErrUpgradePending)
	case result.Failure != "":
		return errors.New(c.explain(ctx, fmt.Sprintf("the cluster still runs version %s, because %s. Apply again, or go back to that version of the provider",
			result.Running, result.Failure), head))
	}
	return nil
}

// requireUpgrade refuses a feature that the first release's autoscaler would ignore, while the cluster may still run that autoscaler.
// The resource may be in another configuration than its cluster, and an apply goes on after ErrUpgradePending.
func (in parent) requireUpgrade(ctx context.Context, feature string) error {
	refuse := func(remedy string) error {
		return AttributeError{"cluster", fmt.Errorf("the autoscaler of cluster %s is too old for %s; %s", in.Docs.Name, feature, remedy)}
	}
	if version := in.spec.AgentVersion; version == "" || version == firstRelease {
		return refuse("first apply the cluster's configuration with this version of the provider, which upgrades the autoscaler in place")
	}
	upgrade := in.spec.Upgrade
	if upgrade == nil || upgrade.From != firstRelease {
		return nil
	}
	result, _, err := in.Docs.UpgradeResult().ReadOrZero(ctx)
	if errors.Is(err, store.ErrDamaged) {
		result, err = fleet.UpgradeResult{}, nil
	}
	// A result from an earlier head says nothing about this one.
	answered := result.ID == upgrade.ID || result.Source.Epoch == upgrade.Epoch
	if err != nil || answered && result.Running != firstRelease {
		return err
	}
	seen, err := in.observe(ctx)
	switch {
	case err != nil || !seen.headRuns() || seen.record.Epoch != upgrade.Epoch:
		return err
	case result.ID == upgrade.ID:
		return refuse(fmt.Sprintf("its upgrade from version %s failed, because %s. A new head runs the new version, so replace the head, or suspend and resume the cluster, and apply again", firstRelease, result.Failure))
	default:
		return refuse(fmt.Sprintf("the head has not finished its upgrade from version %s. Apply again when it has; rayfleet logs --node head shows the result", firstRelease))
	}
}

// UpgradeError is a failure to bring a cluster to this release.
type UpgradeError struct{ error }

func (e UpgradeError) Unwrap() error { return e.error }

// upgrade brings the result's cluster to this release, and records that in the result.
func (a *Applier) upgrade(ctx context.Context, result *ClusterResult) error {
	if err := a.upgradeHeadThenWorkers(ctx, result); err != nil {
		return UpgradeError{err}
	}
	result.Spec.AgentVersion = a.Version
	return nil
}

// upgradeHeadThenWorkers keeps that order so that no worker boots an agent that has failed on the head.
func (a *Applier) upgradeHeadThenWorkers(ctx context.Context, result *ClusterResult) error {
	c := result.Cluster
	if result.NewHead {
		if err := c.RaiseFormatForNewHead(ctx); err != nil {
			return err
		}
	}
	if result.Spec.AgentVersion == a.Version {
		return nil
	}
	if !result.NewHead {
		err := c.UpgradeHead(ctx, a.Version, func() ([]byte, error) { return readAgent(result.Spec.HeadInstanceTypeInfo) })
		if errors.Is(err, ErrUpgradePending) {
			result.UpgradePending = err
		} else if err != nil {
			return err
		}
	}
	if err := a.upgradeNodeTypes(ctx, c); err != nil {
		return err
	}
	return c.EditSpec(ctx, func(stored *fleet.ClusterSpec) { stored.AgentVersion = a.Version })
}

// upgradeNodeTypes replaces no VM, because the launch hash does not cover the agent. Local VMs get their program from the autoscaler.
func (a *Applier) upgradeNodeTypes(ctx context.Context, c Cluster) error {
	specs, err := c.Specs(ctx)
	if err != nil {
		return err
	}
	for name, nodeType := range specs.NodeTypes {
		if nodeType.Agent == "" && len(nodeType.Agents) == 0 {
			continue
		}
		_, err := c.Docs.NodeType(name).Update(ctx, func(stored *fleet.NodeTypeSpec) error {
			if c.lacks(stored.Identity) {
				return errors.New("another run has just deleted it; apply again")
			}
			if specs.Cluster != nil {
				a.refreshUnusedImage(ctx, stored, specs.Cluster.Settings)
			}
			return a.uploadAgents(ctx, c, stored)
		})
		if err != nil {
			return fmt.Errorf("upgrading node type %s: %w", name, err)
		}
	}
	return nil
}

// refreshUnusedImage stores the current default image for a GPU node type that boots the user's own image, so it replaces no node.
// Version 0.1.0 stored a default with no GPU driver, which the node type would boot if the user removed the cluster's image.
func (b Backend) refreshUnusedImage(ctx context.Context, nodeType *fleet.NodeTypeSpec, inherited fleet.Settings) {
	machine, stored := nodeType.Machine, &nodeType.InstanceTypeInfo
	if machine.Settings = machine.Over(inherited); machine.UsesDefaultImage() || stored.Defaults.Resources[scheduling.GPU] == 0 {
		return
	}
	// A failed lookup must not stop an upgrade.
	if info, err := b.Cloud.Describe(ctx, machine); err == nil && info.DefaultImage != "" {
		stored.DefaultImage, stored.DefaultImageGB, stored.NoGPUDriver = info.DefaultImage, info.DefaultImageGB, info.NoGPUDriver
	}
}
