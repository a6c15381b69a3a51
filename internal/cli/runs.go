package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

func newRunsCommand() *cobra.Command {
	var (
		finder clusterFinder
		job    string
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "runs --job JOB NAME",
		Short: "List a job's last runs, their attempts and their estimated cost",
		Long: "Runs lists the runs that the store keeps of a job, oldest first. It works after every VM has been terminated.\n" +
			"To read a run's log, use logs --job JOB --run N.",
		RunE: func(cmd *cobra.Command, args []string) error {
			cluster, err := finder.find(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			found, err := cluster.Runs(cmd.Context(), job)
			if err != nil {
				return err
			}
			if found.Spec.Name == "" {
				cmd.PrintErrf("Job %s has been deleted. Its runs are kept for %d days after that.\n", job, fleet.DeletedJobRetention/(24*time.Hour))
			}
			// A history that cannot be read is no reason to withhold the runs.
			history, err := cluster.History(cmd.Context())
			if err != nil {
				cmd.PrintErrln("Warning: the costs may be incomplete:", err)
			}
			runs := withCosts(job, found.Runs, history.Attempts)
			switch {
			case asJSON:
				return printJSON(cmd.OutOrStdout(), runs)
			case len(found.Runs) == 0:
				cmd.PrintErrf("Job %s has not run yet.\n", job)
				return nil
			default:
				return printAligned(cmd.OutOrStdout(), runRows(runs))
			}
		},
	}
	finder.attach(cmd)
	cmd.Flags().StringVar(&job, "job", "", "the name of the rayfleet_job")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	// Marking fails only for a flag that does not exist.
	_ = cmd.MarkFlagRequired("job")
	finder.completeFlag(cmd, "job", jobNames)
	return cmd
}

// runRows has a row for each run. Below a run with several attempts, it has one for each attempt.
func runRows(runs []pricedRun) []string {
	rows := []string{"RUN\tSTATUS\tSTARTED\tTOOK\tEST. COST\t"}
	add := func(name string, status fleet.JobStatus, startedAt, finishedAt time.Time, cost *runCost, message string) {
		started, took := "-", "-"
		if !startedAt.IsZero() {
			started = startedAt.Format(time.RFC3339)
		}
		if !startedAt.IsZero() && !finishedAt.IsZero() {
			took = max(finishedAt.Sub(startedAt), 0).Round(time.Second).String()
		}
		message, _, _ = strings.Cut(message, "\n")
		rows = append(rows, strings.Join([]string{name, string(status), started, took, cost.cell(), oneLine(message)}, "\t"))
	}
	for _, run := range runs {
		add(fmt.Sprint(run.Number), run.Status, run.StartedAt, run.FinishedAt, run.Cost, run.Message)
		if len(run.Attempts) < 2 {
			continue
		}
		for _, attempt := range run.Attempts {
			add(fmt.Sprint("  attempt ", attempt.Number), attempt.Status, attempt.StartedAt, attempt.FinishedAt, attempt.Cost, attempt.Message)
		}
	}
	return rows
}
