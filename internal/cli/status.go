package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

func newStatusCommand() *cobra.Command {
	var (
		finder                         clusterFinder
		asJSON, snapshot, watch, check bool
	)
	cmd := &cobra.Command{
		Use:   "status [--watch | --check] [--json] NAME",
		Short: "Show a cluster's groups, nodes, usage, cost and unmet demand",
		Long: "Status shows a cluster's phase, what it costs, its groups and nodes, and why any demand is waiting.\n" +
			"It exits with 1 if the cluster does not exist. The exit code reflects the cluster's health only with --check.",
		RunE: func(cmd *cobra.Command, args []string) error {
			out := cmd.OutOrStdout()
			cluster, err := finder.find(cmd.Context(), args[0])
			switch {
			case errors.Is(err, lifecycle.ErrNoCluster) && asJSON && watch:
				return errors.Join(err, printJSONLine(out, lifecycle.AbsentStatus(args[0])))
			case errors.Is(err, lifecycle.ErrNoCluster) && asJSON:
				return errors.Join(err, printJSON(out, lifecycle.AbsentStatus(args[0])))
			case err != nil:
				return err
			case snapshot:
				return printSnapshot(cmd.Context(), out, cluster)
			case watch:
				return watchStatus(cmd, cluster, asJSON)
			}
			status, err := cluster.Status(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				err = printJSON(out, status)
			} else {
				err = printStatus(out, screenOf(out), status)
			}
			if err != nil || !check {
				return err
			}
			return checkStatus(status)
		},
	}
	finder.attach(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the status as JSON; with --watch, one line for each change")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep showing the status as it changes")
	cmd.Flags().BoolVar(&check, "check", false,
		fmt.Sprintf("exit with %d if the cluster is unhealthy, or has a failed run or demand that can never fit; with %d if it is starting, has just had a failover, or waits to launch or drain nodes, or for a standby head", exitUnhealthy, exitWaiting))
	cmd.Flags().BoolVar(&snapshot, "snapshot", false, "print the cluster and its demand as a scenario for simulate")
	cmd.MarkFlagsMutuallyExclusive("json", "snapshot")
	cmd.MarkFlagsMutuallyExclusive("watch", "check", "snapshot")
	return cmd
}

func unhealthy(phase lifecycle.Phase) bool {
	return phase == lifecycle.Degraded || phase == lifecycle.Dead || phase == lifecycle.Deleting
}

func checkStatus(status lifecycle.Status) error {
	fail := func(code int, state string) error {
		return codedError{fmt.Errorf("cluster %s %s", status.Name, state), code}
	}
	hasService := func(wanted fleet.ServiceStatus) bool {
		return slices.ContainsFunc(status.Services, func(service lifecycle.ServiceStatus) bool { return service.Status == wanted })
	}
	switch {
	case unhealthy(status.Phase):
		return fail(exitUnhealthy, "is "+string(status.Phase))
	case len(status.Problems) > 0:
		return fail(exitUnhealthy, "has "+pluralize(len(status.Problems), "problem"))
	case slices.ContainsFunc(status.Unmet, func(u fleet.Unmet) bool { return u.Infeasible }):
		return fail(exitUnhealthy, "has demand that can never fit")
	case hasService(fleet.ServiceUnhealthy) || hasService(fleet.ServiceFailed):
		return fail(exitUnhealthy, "has a service that is not healthy")
	case len(status.FailedRuns) > 0:
		return fail(exitUnhealthy, "has a failed run of job "+status.FailedRuns[0].Job)
	case status.Phase == lifecycle.Starting:
		return fail(exitWaiting, "is starting")
	case hasService(fleet.ServiceDeploying):
		return fail(exitWaiting, "is deploying a service")
	case status.Standby != nil && status.Standby.State != fleet.StandbyInSync && status.Standby.State != fleet.StandbyNotNeeded:
		return fail(exitWaiting, "has no standby head that is in sync")
	case status.LastFailover != nil && status.LastFailover.Recent:
		return fail(exitWaiting, fmt.Sprintf("has had a failover in the last %g minutes", lifecycle.FailoverAlert.Minutes()))
	case len(status.HeldVMs) > 0:
		return fail(exitWaiting, "has "+pluralize(len(status.HeldVMs), "VM")+" waiting with no deadline for work that may never end")
	case len(status.Unmet) > 0:
		return fail(exitWaiting, "has unmet demand")
	case slices.ContainsFunc(status.Backoffs, func(b lifecycle.GroupBackoff) bool { return time.Now().Before(b.RetryAt) }):
		return fail(exitWaiting, "has a group that is backed off after a failed launch")
	default:
		return nil
	}
}

// watchStatus redraws a terminal. Any other output gets the status again each time that it changes.
func watchStatus(cmd *cobra.Command, cluster lifecycle.Cluster, asJSON bool) error {
	out, last := cmd.OutOrStdout(), ""
	return follow(cmd, cluster, func(ctx context.Context) (bool, error) {
		status, err := cluster.Status(ctx)
		if err != nil {
			return false, err
		}
		var frame strings.Builder
		on := screenOf(out)
		if asJSON {
			err = printJSONLine(&frame, status)
		} else {
			err = printStatus(&frame, on, status)
		}
		changed, title := frame.String() != last, "At "+time.Now().UTC().Format(time.RFC3339)+"\n"
		switch last = frame.String(); {
		case err != nil:
		case on.terminal && !asJSON:
			_, err = io.WriteString(out, on.redraw(title+last))
		case changed && asJSON:
			_, err = io.WriteString(out, last)
		case changed:
			_, err = io.WriteString(out, title+last+"\n")
		}
		return err != nil, err
	})
}

func printSnapshot(ctx context.Context, out io.Writer, cluster lifecycle.Cluster) error {
	scenario, _, err := cluster.Docs.Scenario().Read(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("cluster %s has no snapshot, because its autoscaler has not run yet; try again when the cluster is ready", cluster.Docs.Name)
	}
	if err != nil {
		return err
	}
	return printJSON(out, scenario)
}
