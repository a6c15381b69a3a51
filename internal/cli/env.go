package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/fleet"
	"github.com/rayfleet/terraform-provider-rayfleet/internal/ray"
)

// environment is what `env --json` prints.
type environment struct {
	Variables map[string]string `json:"variables"`
	Tunnel    *tunnel           `json:"tunnel"`
}

func newEnvCommand() *cobra.Command {
	var (
		finder clusterFinder
		routes router
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "env [--json] NAME",
		Short: "Print the shell variables that connect Ray's clients to a cluster",
		Long: "Env prints the address and the secret token that ray.init(), ray status and ray job submit read.\n" +
			"If the head is private, ray job needs a tunnel. Env prints the tunnel's command on standard error.",
		Example: `  eval "$(rayfleet env demo)"`,
		RunE: func(cmd *cobra.Command, args []string) error {
			cluster, err := finder.find(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			found, err := routes.find(cmd.Context(), cluster)
			if err != nil {
				return err
			}
			token, _, err := cluster.Docs.Token().Read(cmd.Context())
			if err != nil {
				return err
			}
			var script strings.Builder
			env := environment{Variables: map[string]string{}, Tunnel: found.tunnel}
			for _, variable := range ray.ClientEnv(found.Endpoints, token) {
				name, value, _ := strings.Cut(variable, "=")
				env.Variables[name] = value
				fmt.Fprintf(&script, "export %s=%s\n", name, fleet.ShellQuote(value))
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), env)
			}
			if found.tunnel != nil {
				cmd.PrintErr(found.tunnel.instructions())
			}
			_, err = io.WriteString(cmd.OutOrStdout(), script.String())
			return err
		},
	}
	finder.attach(cmd)
	routes.attach(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the variables and the tunnel as JSON")
	return cmd
}
