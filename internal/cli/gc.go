package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/backend"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

// gcResult is what `gc --json` prints. Its lists are never null.
type gcResult struct {
	Searched []fleet.Location   `json:"searched"`
	Clusters []abandonedCluster `json:"clusters"`
	Problems []string           `json:"problems"`
}

type abandonedCluster struct {
	Name    string                `json:"name"`
	ID      string                `json:"id"`
	Reason  lifecycle.Abandonment `json:"reason"`
	VMs     []abandonedVM         `json:"vms"`
	Deleted bool                  `json:"deleted"`
}

type abandonedVM struct {
	ID         string    `json:"id"`
	Group      string    `json:"group"`
	Zone       string    `json:"zone"`
	LaunchedAt time.Time `json:"launched_at"`
}

var abandonmentReasons = map[lifecycle.Abandonment]string{
	lifecycle.ClusterGone:       "it is no longer in the store",
	lifecycle.CreateUnfinished:  "its create never finished",
	lifecycle.DestroyUnfinished: "its destroy never finished",
}

func newGCCommand() *cobra.Command {
	var (
		location       string
		remove, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "gc [--delete] [--json]",
		Short: "List or delete the VMs that abandoned clusters left behind",
		Long: "Gc lists the abandoned clusters of a store, with their VMs. A cluster is abandoned if it is no longer\n" +
			"in the store, or if its create or destroy never finished.\n" +
			"On a cloud, gc searches the regions of the store's clusters, and the region set in your environment.\n" +
			"If it cannot tell whether a cluster is abandoned, it keeps the cluster, says why, and exits with 1.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			backends, err := backend.OpenAll(cmd.Context(), location)
			if err != nil {
				return err
			}
			found := collect(cmd.Context(), backends, remove, cmd.ErrOrStderr())
			if asJSON {
				err = printJSON(cmd.OutOrStdout(), found)
			} else {
				err = found.print(cmd.OutOrStdout(), remove)
			}
			for _, problem := range found.Problems {
				err = errors.Join(err, errors.New(problem))
			}
			return err
		},
	}
	addStoreFlag(cmd, &location)
	cmd.Flags().BoolVar(&remove, "delete", false, "terminate the VMs, and delete their clusters' documents")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	return cmd
}

func collect(ctx context.Context, backends map[fleet.Location]lifecycle.Backend, remove bool, progress io.Writer) gcResult {
	found := gcResult{Searched: []fleet.Location{}, Clusters: []abandonedCluster{}, Problems: []string{}}
	// Compute Engine lists a whole project, so two regions can report the same VMs and errors.
	addProblem := func(err error) {
		if err != nil && !slices.Contains(found.Problems, err.Error()) {
			found.Problems = append(found.Problems, err.Error())
		}
	}
	for _, at := range slices.SortedFunc(maps.Keys(backends), func(a, b fleet.Location) int { return cmp.Compare(a.String(), b.String()) }) {
		b := backends[at]
		b.Progress = func(_ context.Context, cluster, awaited, state string, _ time.Duration) {
			fmt.Fprintf(progress, "%s: waiting for %s: %s\n", cluster, awaited, state)
		}
		garbage, undecided, err := b.FindGarbage(ctx)
		for _, problem := range append(undecided, err) {
			addProblem(problem)
		}
		if err == nil {
			found.Searched = append(found.Searched, at)
		}
		for _, g := range garbage {
			cluster := describeGarbage(g)
			if slices.ContainsFunc(found.Clusters, func(seen abandonedCluster) bool { return seen.ID == cluster.ID && slices.Equal(seen.VMs, cluster.VMs) }) {
				continue
			}
			if remove {
				err := g.Remove(ctx)
				if cluster.Deleted = err == nil; err != nil {
					addProblem(fmt.Errorf("deleting cluster %s: %w", cluster.ID, err))
				}
			}
			found.Clusters = append(found.Clusters, cluster)
		}
	}
	return found
}

func describeGarbage(g lifecycle.Garbage) abandonedCluster {
	cluster := abandonedCluster{Name: g.Docs.Name, ID: g.Owner.Cluster.String(), Reason: g.Reason, VMs: []abandonedVM{}}
	for _, vm := range slices.SortedFunc(slices.Values(g.Listed), func(a, b cloud.VM) int { return cmp.Compare(a.ID, b.ID) }) {
		cluster.VMs = append(cluster.VMs, abandonedVM{ID: vm.ID, Group: vm.Group, Zone: vm.Zone, LaunchedAt: vm.LaunchedAt.UTC()})
	}
	return cluster
}

func (c gcResult) print(out io.Writer, removing bool) error {
	var lines []string
	for _, cluster := range c.Clusters {
		state := "is abandoned"
		if cluster.Deleted {
			state = "was deleted"
		}
		lines = append(lines, fmt.Sprintf("Cluster %s %s: %s", cluster.ID, state, abandonmentReasons[cluster.Reason]))
		for _, vm := range cluster.VMs {
			lines = append(lines, fmt.Sprintf("  %s\t%s\t%s\tlaunched %s", vm.ID, vm.Group, vm.Zone, vm.LaunchedAt.Format(time.RFC3339)))
		}
	}
	switch {
	case len(c.Searched) == 0:
		return nil
	case len(c.Clusters) == 0:
		lines = append(lines, "Nothing to delete.")
	case !removing:
		lines = append(lines, "Delete them with gc --delete.")
	}
	for _, at := range c.Searched {
		lines = append(lines, "Searched: "+at.String())
	}
	return printAligned(out, lines)
}
