package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// upgradeWhileStalled is how long the head of a stalled autoscaler gets to answer.
const upgradeWhileStalled = 3 * time.Minute

// ErrUpgradePending means that the autoscaler may be the old one for now, and that asking again would not help.
var ErrUpgradePending = errors.New("new nodes get the new version")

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
	if err := c.EditSpec(ctx, func(spec *fleet.ClusterSpec) { spec.Upgrade = &upgrade }); err != nil {
		return err
	}
	return c.awaitUpgrade(ctx, upgrade, seen.head.ID)
}

func (c Cluster) awaitUpgrade(ctx context.Context, upgrade fleet.Upgrade, head string) error {
	var result fleet.UpgradeResult
	progress := c.startWait(ctx, "the autoscaler to run version "+upgrade.Version)
	answered, err := c.awaitAutoscaler(ctx, upgradeWhileStalled, func(observation) bool {
		progress(head + " is fetching and trying it")
		// What cannot be read is read again.
		result, _, _ = c.Docs.UpgradeResult().Read(ctx)
		return result.ID == upgrade.ID
	})
	switch {
	case err != nil:
		return fmt.Errorf("waiting for the head to take version %s: %w", upgrade.Version, err)
	case !answered:
		if seen, err := c.observe(ctx); err != nil || !seen.headRuns() {
			return err
		}
		return fmt.Errorf("%w, but the head is booting or silent; it tries the new autoscaler when it can, and its log says how that went", ErrUpgradePending)
	case result.Failure != "":
		return errors.New(c.explain(ctx, fmt.Sprintf("the cluster goes on with version %s, because %s. Apply again, or go back to that version of the provider",
			result.Running, result.Failure), head))
	}
	return nil
}
