package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const (
	localRefresh  = time.Second
	remoteRefresh = 5 * time.Second
)

// follow calls step until it is done or the cluster is destroyed. If the first call fails, follow returns the error.
// After a later failure it warns and keeps trying.
func follow(cmd *cobra.Command, cluster lifecycle.Cluster, step func(context.Context) (done bool, err error)) error {
	ctx, interval := cmd.Context(), localRefresh
	if cluster.Cloud.Traits().Remote {
		interval = remoteRefresh
	}
	done, err := step(ctx)
	if done || err != nil {
		return err
	}
	for failing := false; !done; failing = err != nil {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(interval):
		}
		if done, err = destroyed(ctx, cluster); err == nil {
			done, err = step(ctx)
		}
		if err != nil && !done && !failing {
			cmd.PrintErrln("Warning: the output may be out of date. Retrying after this error:", err)
		}
	}
	return err
}

// destroyed returns true and an error if the cluster has been destroyed. It returns false and an error if the store cannot be read.
func destroyed(ctx context.Context, cluster lifecycle.Cluster) (bool, error) {
	spec, _, err := cluster.Docs.Spec().Read(ctx)
	if errors.Is(err, store.ErrNotFound) || err == nil && spec.ClusterID != cluster.Owner.Cluster.ID {
		return true, fmt.Errorf("cluster %s has been destroyed", cluster.Docs.Name)
	}
	return false, err
}
