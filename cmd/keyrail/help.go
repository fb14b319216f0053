package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func init() { cobra.AddTemplateFunc("flagSections", flagSections) }

// splitHelp makes root's help, and that of its commands, use [flagSections].
func splitHelp(root *cobra.Command) {
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), ".LocalFlags.FlagUsages", "flagSections .", 1))
}

// flagSections lists a command's own flags ahead of the many that it shares.
func flagSections(cmd *cobra.Command) string {
	own, ofRoute, ofConnection := newFlagSet(), newFlagSet(), newFlagSet()
	connecting, routing := new(cobra.Command), new(routeSettings).flags()
	new(connection).addFlags(connecting)
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		switch {
		case connecting.Flags().Lookup(f.Name) != nil:
			ofConnection.AddFlag(f)
		case routing.Lookup(f.Name) != nil && cmd.Flags().Lookup("config") != nil && addConfigFlag(cmd).ofWorker:
			ofRoute.AddFlag(f)
		default:
			own.AddFlag(f)
		}
	})
	text := own.FlagUsages()
	if ofRoute.HasFlags() {
		text += "\nRoute flags:\n" + ofRoute.FlagUsages()
	}
	if ofConnection.HasFlags() {
		text += "\nConnection flags:\n" + ofConnection.FlagUsages()
	}
	return text
}
