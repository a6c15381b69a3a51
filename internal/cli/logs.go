package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
)

// logReading is the stored end of a log at one moment.
type logReading struct {
	text string
	// start is the offset of the text in the whole log, if that is known.
	start int64
	// warning says what the log may lack.
	warning string
	// missing says why there is no log.
	missing error
	// ended says that no more will come, and failure then what to exit with.
	ended   bool
	failure error
}

type logSource func(context.Context, lifecycle.Cluster) (logReading, error)

func newLogsCommand() *cobra.Command {
	var (
		finder    clusterFinder
		job, node string
		following bool
	)
	cmd := &cobra.Command{
		Use:   "logs [--follow] [--node ID | --job JOB] NAME",
		Short: "Print the log of the autoscaler, of a node's boot, or of a job",
		Long: "Logs prints the store's copy of a log: the autoscaler's, unless a node or a job is named. It needs no route to the VMs.\n" +
			fmt.Sprintf("Following a node or a job ends when that does, with exit code %d if the job failed.", exitJobFailed),
		RunE: func(cmd *cobra.Command, args []string) error {
			find, source := finder.findInStore, logSource(autoscalerLog)
			switch {
			case cmd.Flags().Changed("job") && following:
				find, source = finder.find, untilFinished(job)
			case cmd.Flags().Changed("job"):
				source = jobLog(job)
			case cmd.Flags().Changed("node"):
				source = nodeLog(node)
			}
			cluster, err := find(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return printLog(cmd, cluster, source, following)
		},
	}
	finder.attach(cmd)
	cmd.Flags().BoolVarP(&following, "follow", "f", false, "keep printing the log as it grows")
	cmd.Flags().StringVar(&job, "job", "", "the name of a rayfleet_job")
	cmd.Flags().StringVar(&node, "node", "", "the ID of a node, or "+fleet.HeadGroup)
	cmd.MarkFlagsMutuallyExclusive("job", "node")
	finder.completeFlag(cmd, "job", jobNames)
	finder.completeFlag(cmd, "node", loggedNodes)
	return cmd
}

func printLog(cmd *cobra.Command, cluster lifecycle.Cluster, source logSource, following bool) error {
	var last logReading
	return follow(cmd, cluster, func(ctx context.Context) (bool, error) {
		log, err := source(ctx, cluster)
		if err != nil {
			return false, err
		}
		done := log.ended || !following
		switch {
		case log.missing != nil && done && last.text == "":
			return true, errors.Join(log.failure, log.missing)
		case log.missing != nil:
			if last.missing == nil && !done {
				cmd.PrintErrln("Waiting:", log.missing)
			}
			log.text, log.start = last.text, last.start
		}
		if !done {
			log.text = toLastCharacter(log.text)
		}
		added, joined := log.since(last)
		switch {
		case last.text == "" && log.text != "" && log.start > 0:
			cmd.PrintErrf("(only the last %d MiB of the log are kept)\n", fleet.MaxJobLogBytes>>20)
		case !joined:
			cmd.PrintErrln("(the log starts again here, or has lost lines)")
		}
		last, added = log, strings.ToValidUTF8(added, string(utf8.RuneError))
		if _, err := io.WriteString(cmd.OutOrStdout(), screenOf(cmd.OutOrStdout()).passOn(added)); err != nil {
			return true, err
		}
		if done && log.warning != "" {
			cmd.PrintErrln("Warning:", log.warning)
		}
		return done, log.failure
	})
}

// since returns what is new after an earlier reading. Offsets place the two even where all the lines are alike.
func (log logReading) since(earlier logReading) (added string, joined bool) {
	cutOff := max(log.start-earlier.start, 0)
	if cutOff > int64(len(earlier.text)) {
		return log.text, false
	}
	if added, joined = strings.CutPrefix(log.text, earlier.text[cutOff:]); joined || log.start+earlier.start > 0 {
		return added, joined
	}
	return addedTo(earlier.text, log.text)
}

// toLastCharacter drops a character that the text ends in the middle of. The next reading has all of it.
func toLastCharacter(text string) string {
	for i := len(text) - 1; i >= 0 && i > len(text)-utf8.UTFMax; i-- {
		if utf8.RuneStart(text[i]) && !utf8.FullRuneInString(text[i:]) {
			return text[:i]
		}
	}
	return text
}

func jobSpec(ctx context.Context, cluster lifecycle.Cluster, job string) (fleet.JobSpec, error) {
	if err := fleet.CheckName(job); err != nil {
		return fleet.JobSpec{}, err
	}
	spec, _, err := cluster.Docs.Job(job).ReadOrZero(ctx)
	if err == nil && spec.ClusterID != cluster.Owner.Cluster.ID {
		err = fmt.Errorf("cluster %s has no job named %s; the status command lists its jobs, and ray job logs reads those submitted to Ray", cluster.Docs.Name, job)
	}
	return spec, err
}

func jobLog(job string) logSource {
	return func(ctx context.Context, cluster lifecycle.Cluster) (log logReading, err error) {
		spec, err := jobSpec(ctx, cluster, job)
		if err != nil {
			return log, err
		}
		stored, err := cluster.JobLog(ctx, spec)
		if log.missing, log.warning = stored.Missing, stored.Warning; err == nil {
			log.text, log.start, err = stored.Output()
		}
		return log, err
	}
}

// untilFinished reads the job's status before its log, which is saved before the job counts as finished.
func untilFinished(job string) logSource {
	seen := false
	return func(ctx context.Context, cluster lifecycle.Cluster) (logReading, error) {
		status, err := cluster.Status(ctx)
		if err != nil {
			return logReading{}, err
		}
		i := slices.IndexFunc(status.Jobs, func(listed lifecycle.JobStatus) bool { return listed.Name == job })
		if i < 0 && seen {
			return logReading{missing: fmt.Errorf("job %s has no log", job), ended: true, failure: fmt.Errorf("job %s has been deleted", job)}, nil
		}
		log, err := jobLog(job)(ctx, cluster)
		if seen = true; i >= 0 && status.Jobs[i].Status.Finished() {
			// Only the status knows of a head that was lost and is not yet replaced.
			log.warning = cmp.Or(status.Jobs[i].LogWarning, log.warning)
			if log.ended = true; status.Jobs[i].Status == fleet.JobFailed {
				message, _, _ := strings.Cut(status.Jobs[i].Message, "\n")
				log.failure = codedError{fmt.Errorf("job %s failed: %s", job, oneLine(message)), exitJobFailed}
			}
		}
		return log, err
	}
}
