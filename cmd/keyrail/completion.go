package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// addCompletion lets a shell complete a choice's names, and paths where a flag's
// usage or the command's calls for a file.
func addCompletion(cmd *cobra.Command) {
	files := cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	if strings.Contains(cmd.Use, "[FILE]") {
		cmd.ValidArgsFunction = files
	}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		var complete cobra.CompletionFunc
		if c, ok := f.Value.(interface{ names() []string }); ok {
			complete = cobra.FixedCompletions(c.names(), cobra.ShellCompDirectiveNoFileComp)
		} else if kind, _ := pflag.UnquoteUsage(f); strings.EqualFold(kind, "file") {
			complete = files
		} else {
			return
		}
		_ = cmd.RegisterFlagCompletionFunc(f.Name, complete) // a command's own completion stays
	})
}
