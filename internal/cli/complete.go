package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/backend"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

// completionTimeout keeps a store that does not answer from freezing the shell.
const completionTimeout = 3 * time.Second

// completions returns the names that start with what was typed. After an error it returns none, because a shell cannot show the error.
func completions(cmd *cobra.Command, typed string, list func(context.Context) ([]string, error)) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	names, _ := list(ctx)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) }), cobra.ShellCompDirectiveNoFileComp
}

func (f *clusterFinder) completeCluster(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	return completions(cmd, typed, func(ctx context.Context) ([]string, error) {
		b, err := backend.Open(ctx, f.store)
		if err != nil || len(args) > 0 {
			return nil, err
		}
		return store.ClusterNames(ctx, b.Store)
	})
}

// completeFlag completes a flag with names from the cluster that was typed before it. If none was, it uses every cluster.
func (f *clusterFinder) completeFlag(cmd *cobra.Command, flag string, list func(context.Context, lifecycle.Cluster) ([]string, error)) {
	// Registering fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(flag, func(cmd *cobra.Command, clusters []string, typed string) ([]string, cobra.ShellCompDirective) {
		return completions(cmd, typed, func(ctx context.Context) (names []string, err error) {
			b, err := backend.Open(ctx, f.store)
			if err == nil && len(clusters) == 0 {
				clusters, err = store.ClusterNames(ctx, b.Store)
			}
			if err != nil {
				return nil, err
			}
			for _, name := range clusters {
				if cluster, _, err := b.Find(ctx, name); err == nil {
					found, _ := list(ctx, cluster)
					names = append(names, found...)
				}
			}
			slices.Sort(names)
			return slices.Compact(names), nil
		})
	})
}

func jobNames(ctx context.Context, cluster lifecycle.Cluster) ([]string, error) {
	specs, err := cluster.Specs(ctx)
	return slices.Collect(maps.Keys(specs.Jobs)), err
}

func serviceNames(ctx context.Context, cluster lifecycle.Cluster) ([]string, error) {
	specs, err := cluster.Specs(ctx)
	return slices.Collect(maps.Keys(specs.Services)), err
}

func groupNames(ctx context.Context, cluster lifecycle.Cluster) ([]string, error) {
	specs, err := cluster.Specs(ctx)
	return append(slices.Collect(maps.Keys(specs.Groups)), fleet.HeadGroup), err
}

func loggedNodes(ctx context.Context, cluster lifecycle.Cluster) ([]string, error) {
	vms, err := cluster.Docs.LoggedVMs(ctx)
	return append(vms, fleet.HeadGroup), err
}

func eventNodes(ctx context.Context, cluster lifecycle.Cluster) (nodes []string, err error) {
	events, err := cluster.Events(ctx)
	for _, event := range events {
		if event.Node != "" {
			nodes = append(nodes, event.Node)
		}
	}
	return nodes, err
}
