package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/report"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/store"
)

func newReportCommand() *cobra.Command {
	var (
		finder clusterFinder
		since  sinceFlag
		file   string
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "report [--since AGE] [--output FILE] [--json] NAME",
		Short: "Write an HTML page that charts a cluster's nodes, pending demand, and spend by job and service",
		Long: "Report writes one self-contained HTML page to standard output. On a terminal, it writes rayfleet-NAME.html instead.\n" +
			"Destroying a cluster deletes its history, so write the report first.",
		Example: "  rayfleet report demo --since 7d -o week.html",
		RunE: func(cmd *cobra.Command, args []string) error {
			cluster, err := finder.findInStore(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			history, historyErr := cluster.History(cmd.Context())
			events, eventsErr := cluster.Events(cmd.Context())
			summary := report.Summarize(args[0], history, since.Time, time.Now())
			latest, _, latestErr := cluster.Docs.Report().ReadOrZero(cmd.Context())
			if latest.ClusterID == cluster.Owner.Cluster.ID {
				summary.AddNodes(latest)
			}
			for _, err := range []error{historyErr, eventsErr, latestErr} {
				if errors.Is(err, store.ErrDamaged) {
					summary.Warnings = append(summary.Warnings, "the report may be incomplete: "+err.Error())
					cmd.PrintErrln("Warning: the report may be incomplete:", err)
				} else if err != nil {
					return err
				}
			}
			var page bytes.Buffer
			if asJSON {
				err = printJSON(&page, summary)
			} else if err = report.WritePage(&page, summary, events); file == "" && screenOf(cmd.OutOrStdout()).terminal {
				file = "rayfleet-" + args[0] + ".html"
			}
			if err != nil {
				return err
			}
			return writeOutput(cmd, file, page.Bytes())
		},
	}
	finder.attach(cmd)
	cmd.Flags().Var(&since, "since", "start the report at this time: an age such as 2h or 7d, or a date")
	cmd.Flags().StringVarP(&file, "output", "o", "", "the file to write, or - for standard output")
	cmd.Flags().BoolVar(&asJSON, "json", false, "write the figures as JSON instead")
	return cmd
}

func writeOutput(cmd *cobra.Command, file string, content []byte) error {
	if file == "" || file == "-" {
		_, err := cmd.OutOrStdout().Write(content)
		return err
	}
	if err := os.WriteFile(file, content, 0o666); err != nil {
		return fmt.Errorf("%w; name another file with --output", err)
	}
	cmd.PrintErrln("Wrote", file)
	return nil
}
