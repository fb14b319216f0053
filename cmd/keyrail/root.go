package main

import (
	"github.com/spf13/cobra"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "keyrail",
		Short: "A Kafka consumer-group worker that keeps key order through retries",
		Long: `keyrail is a Kafka consumer-group worker. A record that fails waits in a retry
topic, the later records of its key wait behind it, and other keys go on.

Start with 'keyrail demo', which needs no broker.`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		newRunCommand(), newConfigCommand(), newDoctorCommand(), newTopicsCommand(),
		newStatusCommand(), newPauseCommand(), newResumeCommand(), newRetryNowCommand(), newDrainCommand(), newSeekCommand(), newDLQCommand(),
		newProduceCommand(), newExportCommand(), newOutboxCommand(),
		newDemoCommand(), newBenchCommand(), newDevCommand(),
	)
	root.SetFlagErrorFunc(hideFlagSecret)
	splitHelp(root)
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	eachCommand(root, addConfiguration)
	eachCommand(root, addCompletion)
	return root
}

func eachCommand(cmd *cobra.Command, do func(*cobra.Command)) {
	do(cmd)
	for _, sub := range cmd.Commands() {
		eachCommand(sub, do)
	}
}

// groupOf makes cmd the parent of commands, with no work of its own.
func groupOf(cmd *cobra.Command, commands ...*cobra.Command) *cobra.Command {
	// Without these, cobra would answer a mistyped subcommand with status 0.
	cmd.Args, cmd.RunE = noUnknownCommand, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(commands...)
	return cmd
}
