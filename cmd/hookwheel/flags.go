package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// checkFlags refuses the values that the parser would silently lose: all but the
// last of a flag that holds one, and an empty one, which would count as unset.
func checkFlags(root *cobra.Command, args []string) (command *cobra.Command, refusal error) {
	// Running the command reports any other mistake, so errors are dropped here.
	command, args, _ = root.Find(args)
	flags := pflag.NewFlagSet(command.Name(), pflag.ContinueOnError)
	flags.Usage = func() {}
	flags.SetNormalizeFunc(command.Flags().GetNormalizeFunc())
	flags.AddFlagSet(command.LocalFlags())
	flags.AddFlagSet(command.InheritedFlags())
	given := make(map[*pflag.Flag]string)
	_ = flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		if earlier, repeated := given[flag]; repeated && earlier != value && !takesMany(flag) {
			// The values are not quoted, since they may be secrets.
			refusal = fmt.Errorf("--%s is given more than once, and takes only one value", flag.Name)
		}
		if value == "" && !mayBeEmpty(command, flag) {
			refusal = fmt.Errorf("--%s: the value is empty", flag.Name)
		}
		given[flag] = value
		return nil
	})
	return command, refusal
}

// mayBeEmpty is true for a body, and for a node's settings, which deployment
// templates leave empty to mean unset. Elsewhere an empty value is most often a
// shell variable that was never set.
func mayBeEmpty(command *cobra.Command, flag *pflag.Flag) bool {
	return flag.Name == "body" || command.Name() == "serve"
}

// takesMany reports whether a flag keeps all the values that it is given.
func takesMany(flag *pflag.Flag) bool {
	switch value := flag.Value.(type) {
	case pflag.SliceValue:
		return true
	case interface{ Repeatable() bool }:
		return value.Repeatable()
	}
	return false
}
