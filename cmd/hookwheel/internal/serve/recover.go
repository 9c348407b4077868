package serve

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/hookwheel/hookwheel/controlplane/node"
)

// RecoverCommand returns `recover`, which belongs under `hookwheel cluster`.
func RecoverCommand() *cobra.Command {
	var recovery node.Recovery
	command := &cobra.Command{
		Use:   "recover",
		Short: "Go on without nodes that are lost for good, and with them a majority",
		Long: `Go on without nodes that are lost for good, and with them a majority.

Stop every node that survives, copy its data directory, and run this on each with
the same --survivors. It says what may be lost, and changes nothing without --yes.
Then start the survivors. The other nodes can return only with empty directories.

While every group still has a majority, use "cluster remove" instead.`,
		Example: `  hookwheel cluster recover --data-dir /var/lib/hookwheel
  hookwheel cluster recover --data-dir /var/lib/hookwheel --survivors b,e --yes`,
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := recovery.Run(command.Context(), command.OutOrStdout()); err != nil || recovery.Apply {
				return err
			}
			return errors.New("nothing was changed: add --yes to do this")
		},
	}
	flags := command.Flags()
	flags.StringVar(&recovery.DataDir, "data-dir", defaultDataDir, "the stopped node's data `directory`")
	flags.StringSliceVar(&recovery.Survivors, "survivors", nil, "`names` of the nodes that go on, those with the newest data first (default: only this one)")
	flags.BoolVar(&recovery.Apply, "yes", false, "carry the plan out")
	cobra.CheckErr(command.MarkFlagDirname("data-dir"))
	return command
}
