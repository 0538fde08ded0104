package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/keyfan/keyfan/internal/version"
)

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print this program's version",
		Example: "  keyfan version --json",
		Args:    cobra.NoArgs,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		platform := runtime.GOOS + "/" + runtime.GOARCH
		if *asJSON {
			return printJSON(cmd, map[string]string{"version": version.String(), "go": runtime.Version(), "platform": platform})
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "keyfan %s (%s, %s)\n", version.String(), runtime.Version(), platform)
		return err
	}
	return cmd
}
