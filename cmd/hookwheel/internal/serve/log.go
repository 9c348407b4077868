package serve

import (
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/cobra"
)

type logOptions struct {
	level, format string
}

func (o *logOptions) addFlags(command *cobra.Command) {
	command.Flags().StringVar(&o.level, "log-level", "info", "least `level` to log: debug, info, warn or error")
	command.Flags().StringVar(&o.format, "log-format", "text", "log `format`: text or json")
	complete(command, "log-level", "debug", "info", "warn", "error")
	complete(command, "log-format", "text", "json")
}

func (o *logOptions) logger(out io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(o.level)) != nil {
		return nil, fmt.Errorf("--log-level is %q: it must be debug, info, warn or error", o.level)
	}
	settings := &slog.HandlerOptions{Level: level}
	switch o.format {
	case "text":
		return slog.New(slog.NewTextHandler(out, settings)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(out, settings)), nil
	}
	return nil, fmt.Errorf("--log-format is %q: it must be text or json", o.format)
}
