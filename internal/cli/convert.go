package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/rayfleet/terraform-provider-rayfleet/internal/convert"
)

func newConvertCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "convert FILE",
		Short: "Print the Terraform configuration for a `ray up` cluster file",
		Long: "Convert turns an AWS or GCP cluster file of `ray up` into a Terraform configuration. If FILE is -, it reads standard input.\n" +
			"It lists the settings that it cannot convert, in a comment and on standard error.\n" +
			"Settings that would stop a node from booting come first. It does not call the cloud.",
		Example: "  rayfleet convert cluster.yaml > main.tf",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("got %d arguments; give one cluster file, or - for standard input", len(args))
			}
			return nil
		},
		ValidArgsFunction: cobra.FixedCompletions([]string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt),
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := convertFile(args[0], cmd.InOrStdin())
			if err != nil {
				return err
			}
			if _, err := io.WriteString(cmd.OutOrStdout(), result.HCL); err != nil {
				return err
			}
			_, err = io.WriteString(cmd.ErrOrStderr(), result.Notes.String())
			return err
		},
	}
}

func convertFile(path string, input io.Reader) (convert.Result, error) {
	name := "standard input"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return convert.Result{}, err
		}
		defer file.Close()
		name, input = path, file
	}
	result, err := convert.Convert(input)
	if err != nil {
		err = fmt.Errorf("%s: %w", name, err)
	}
	return result, err
}
