package cli

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/backend"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/cloud"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/lifecycle"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/node"
)

// role is a hidden command that runs on a VM. Users do not run it.
type role func(cmd *cobra.Command, on backend.VM, b lifecycle.Backend, host cloud.Host) error

func newRoleCommand(name, short string, run role) *cobra.Command {
	var on backend.VM
	cmd := &cobra.Command{
		Use: name, Short: short, Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, os.Interrupt)
			defer stop()
			cmd.SetContext(ctx)
			b, host, err := backend.OnVM(ctx, on)
			if err != nil {
				return err
			}
			return run(cmd, on, b, host)
		},
	}
	cmd.Flags().StringVar(&on.LocalDir, "local-vm", "", "the directory of the local VM that this runs on")
	cmd.Flags().StringVar(&on.Seed, "seed", "", "the file that this cloud VM's user data wrote")
	return cmd
}

func newNodeCommand() *cobra.Command {
	return newRoleCommand("node", "Start and watch Ray on this VM", func(cmd *cobra.Command, on backend.VM, b lifecycle.Backend, host cloud.Host) error {
		program, err := os.Executable()
		if err != nil {
			return err
		}
		return node.Run(cmd.Context(), node.Config{
			Host: host, Store: b.Store, Cloud: b.Cloud, Console: cmd.ErrOrStderr(),
			Agent: node.Agent{Path: program, Version: cmd.Root().Version}, Remote: b.Cloud.Traits().Remote,
			// A head starts later releases with these arguments too, so every release must take them.
			AutoscalerArgs: func(at fleet.Endpoints) []string {
				return []string{"autoscaler", "--local-vm", on.LocalDir, "--seed", on.Seed, "--ray", at.Ray, "--dashboard", at.DashboardURL}
			},
		})
	})
}
