package main

import (
	"io"
	"log/slog"

	"github.com/spf13/cobra"
)

type logOptions struct {
	level slog.Level
	json  bool
}

func (o *logOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().Var(newChoice(&o.level, []option[slog.Level]{
		{"info", slog.LevelInfo}, {"debug", slog.LevelDebug}, {"warn", slog.LevelWarn}, {"error", slog.LevelError},
	}), "log-level", "least `level` to log: debug, info, warn or error")
	cmd.Flags().Var(newChoice(&o.json, []option[bool]{{"text", false}, {"json", true}}),
		"log-format", "`format` of the log on stderr: text or json")
}

func (o *logOptions) logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: o.level}
	if o.json {
		options.ReplaceAttr = func(_ []string, a slog.Attr) slog.Attr {
			if a.Value.Kind() == slog.KindDuration { // which would be bare nanoseconds
				a.Value = slog.StringValue(a.Value.String())
			}
			return a
		}
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}
