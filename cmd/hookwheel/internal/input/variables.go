// Package input reads what a user gives a command besides plain flags:
// environment variables, files, standard input, durations and times.
package input

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Variable names the environment variable of a flag. A verb's own flags carry
// its noun and verb, so that HOOKWHEEL_SECRET, set for verify, cannot replace an
// endpoint's secret, nor a node's HOOKWHEEL_ROLE become a key's role.
func Variable(command *cobra.Command, flag string) string {
	words := []string{"hookwheel", flag}
	if noun := command.Parent(); noun != nil && noun.HasParent() && noun.PersistentFlags().Lookup(flag) == nil {
		words = []string{"hookwheel", noun.Name(), command.Name(), flag}
	}
	return strings.ToUpper(strings.ReplaceAll(strings.Join(words, "_"), "-", "_"))
}

// ApplyVariables fills the flags that the command line left out from their
// variables. An empty variable counts as unset.
func ApplyVariables(command *cobra.Command) error {
	flags := command.Flags()
	var unset []string
	flags.VisitAll(func(flag *pflag.Flag) {
		// --key and --key-file are one setting, so either hides both variables.
		name := strings.TrimSuffix(flag.Name, FileSuffix)
		if hasVariable(flag) && !flags.Changed(name) && !flags.Changed(name+FileSuffix) {
			unset = append(unset, flag.Name)
		}
	})
	for _, name := range unset {
		variable := Variable(command, name)
		if value := os.Getenv(variable); value != "" {
			if err := flags.Set(name, value); err != nil {
				return fmt.Errorf("%s: %w", variable, err)
			}
		}
	}
	return nil
}

// DescribeVariables explains a command's variables by example, for its help.
func DescribeVariables(command *cobra.Command) string {
	var examples []string
	for _, flags := range []*pflag.FlagSet{command.LocalFlags(), command.InheritedFlags()} {
		var names []string
		flags.VisitAll(func(flag *pflag.Flag) {
			if hasVariable(flag) {
				names = append(names, flag.Name)
			}
		})
		if len(names) > 0 {
			name := slices.Min(names)
			examples = append(examples, fmt.Sprintf("--%s is %s", name, Variable(command, name)))
		}
	}
	if len(examples) == 0 {
		return ""
	}
	return "Every flag has a variable: " + strings.Join(examples, ", ") + "."
}

func hasVariable(flag *pflag.Flag) bool {
	return !flag.Hidden && flag.Annotations[cobra.FlagSetByCobraAnnotation] == nil
}
