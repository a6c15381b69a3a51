package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
)

// drainAnswerTimeout is how long the autoscaler gets to report that it has read a request. It normally takes a few seconds.
const drainAnswerTimeout = time.Minute

func newDrainCommand() *cobra.Command {
	var (
		finder clusterFinder
		wait   bool
	)
	cmd := &cobra.Command{
		Use:   "drain [--wait] NAME NODE",
		Short: "Remove one worker, after its replacement has joined",
		Long: "Drain asks the autoscaler to remove one worker. NODE is an ID that status shows.\n" +
			"A worker that is busy, or that its group's minimum needs, is replaced first if the limits have room.\n" +
			"Its work then gets the group's drain_timeout to end. Once it holds only actors that may restart, they are restarted elsewhere.\n" +
			"A drain cannot be undone.",
		RunE: func(cmd *cobra.Command, args []string) error {
			cluster, err := finder.find(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			vm, out := args[1], cmd.OutOrStdout()
			if err := cluster.RequestDrain(cmd.Context(), vm); err != nil {
				return err
			}
			askedAt, last := time.Now(), ""
			return follow(cmd, cluster, func(ctx context.Context) (bool, error) {
				status, err := cluster.Status(ctx)
				if err != nil {
					return false, err
				}
				i := slices.IndexFunc(status.Nodes, func(node fleet.NodeReport) bool { return node.ID == vm })
				switch {
				case i < 0:
					_, err = fmt.Fprintf(out, "%s has been terminated\n", vm)
					return true, err
				case status.Nodes[i].Reason == "" && last == "" && time.Since(askedAt) > drainAnswerTimeout:
					return true, fmt.Errorf("the request is stored, but the autoscaler has not acted on it within %s; see rayfleet status %s. "+
						"If the cluster runs version 0.1.0, it acts once an apply has upgraded it", drainAnswerTimeout, args[0])
				case status.Nodes[i].Reason == "" || status.Nodes[i].Reason == last:
					return false, nil
				}
				last = status.Nodes[i].Reason
				_, err = fmt.Fprintf(out, "%s is being removed: %s\n", vm, oneLine(last))
				return !wait || err != nil, err
			})
		},
	}
	finder.attach(cmd)
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 2 {
			return fmt.Errorf("got %d arguments; give the name of a cluster and the ID of one of its workers, which rayfleet status shows", len(args))
		}
		return nil
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "follow the removal until the VM has been terminated")
	return cmd
}
