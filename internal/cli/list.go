package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/backend"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

const (
	maxConcurrentReads = 8
	// unknownPhase is shown for a cluster whose status cannot be read.
	unknownPhase lifecycle.Phase = "unknown"
)

// listedCluster is an entry of `list --json`.
type listedCluster struct {
	Name          string          `json:"name"`
	Phase         lifecycle.Phase `json:"phase"`
	Detail        string          `json:"detail"`
	Workers       int             `json:"workers"`
	PendingDemand int             `json:"pending_demand"`
	Cost          lifecycle.Cost  `json:"cost"`
}

func newListCommand() *cobra.Command {
	var (
		finder clusterFinder
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:               "list [--json]",
		Short:             "List the clusters in a store",
		Long:              "List shows each cluster's phase, size and estimated cost. If a cluster cannot be read, it shows the others and exits with 1.",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			b, err := backend.Open(cmd.Context(), finder.store)
			if err != nil {
				return err
			}
			names, err := store.ClusterNames(cmd.Context(), b.Store)
			// The default store does not exist until the first apply. A missing store that the user named may be a typo, so that stays an error.
			if errors.Is(err, store.ErrNoStore) && finder.store == "" && os.Getenv(backend.StoreVariable) == "" {
				err = nil
			}
			if err != nil {
				return err
			}
			clusters, unread := finder.list(cmd.Context(), names)
			switch out := cmd.OutOrStdout(); {
			case asJSON:
				err = printJSON(out, clusters)
			case len(clusters) == 0:
				cmd.PrintErrf("The store %s has no clusters. If the provider block names another store, pass it as --store.\n", b.Store.Location())
			default:
				err = printList(out, clusters)
			}
			return errors.Join(err, unread)
		},
	}
	addStoreFlag(cmd, &finder.store)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the clusters as a JSON array")
	return cmd
}

func (f *clusterFinder) list(ctx context.Context, names []string) ([]listedCluster, error) {
	clusters := make([]listedCluster, len(names))
	var readers errgroup.Group
	readers.SetLimit(maxConcurrentReads)
	for i, name := range names {
		readers.Go(func() error {
			var status lifecycle.Status
			cluster, err := f.find(ctx, name)
			if err == nil {
				status, err = cluster.Status(ctx)
			}
			switch {
			case errors.Is(err, lifecycle.ErrNoCluster):
				// It was destroyed meanwhile.
			case err != nil:
				clusters[i] = listedCluster{Name: name, Phase: unknownPhase, Detail: err.Error()}
				return fmt.Errorf("cluster %s cannot be read", name)
			default:
				clusters[i] = listedCluster{name, status.Phase, status.Detail, len(status.Nodes), status.PendingDemand, status.Cost}
			}
			return nil
		})
	}
	err := readers.Wait()
	return slices.DeleteFunc(clusters, func(cluster listedCluster) bool { return cluster.Name == "" }), err
}

func printList(out io.Writer, clusters []listedCluster) error {
	lines := []string{"NAME\tPHASE\tWORKERS\tPENDING WORK\tEST. COST/HOUR\tEST. SPEND\t"}
	for _, c := range clusters {
		hourly := costCell(c.Cost.Hourly, c.Cost.UnpricedNodes > 0)
		// If earlier nodes had prices, show "0.00+" rather than "unknown".
		if c.Cost.Spend > 0 && c.Cost.UnpricedNodes > 0 {
			hourly = fleet.Money(c.Cost.Hourly) + "+"
		}
		figures := fmt.Sprintf("%d\t%d\t%s\t%s", c.Workers, c.PendingDemand, hourly, costCell(c.Cost.Spend, c.Cost.UnpricedHours > 0))
		if c.Phase == unknownPhase {
			figures = "-\t-\t-\t-"
		}
		lines = append(lines, fmt.Sprintf("%s\t%s\t%s\t%s", c.Name, c.Phase, figures, oneLine(c.Detail)))
	}
	if slices.ContainsFunc(clusters, func(c listedCluster) bool {
		return c.Cost.Hourly+c.Cost.Spend > 0 && (c.Cost.UnpricedNodes > 0 || c.Cost.UnpricedHours > 0)
	}) {
		lines = append(lines, "", "+ means that the figure leaves out nodes whose price is unknown")
	}
	return printAligned(out, lines)
}
