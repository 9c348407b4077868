package main

import (
	"encoding/json"
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/dataplane/build"
)

func versionCommand() *cobra.Command {
	command := &cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs}
	asJSON := command.Flags().Bool("json", false, "print JSON")
	command.RunE = func(command *cobra.Command, _ []string) error {
		platform := runtime.GOOS + "/" + runtime.GOARCH
		if *asJSON {
			return json.NewEncoder(command.OutOrStdout()).Encode(map[string]string{"version": build.Version(), "go": runtime.Version(), "platform": platform})
		}
		_, err := fmt.Fprintln(command.OutOrStdout(), "hookwheel", build.Version(), runtime.Version(), platform)
		return err
	}
	return command
}
