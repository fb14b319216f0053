package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

type topicsOptions struct {
	routeOptions
	consent consent
	json    bool
}

func newTopicsCommand() *cobra.Command {
	var o topicsOptions
	create := &cobra.Command{
		Use:   "create --brokers HOST:PORT --group G --topic T",
		Short: "Make the side topics that a worker needs",
		Long: `Create makes the missing side topics, and grows those in use if the source has
grown, for workers that have no right to do so. Give it the worker's own flags
or configuration file. It changes no setting of a topic that exists, and
changes nothing at all if the brokers would refuse any part.`,
		Example: "  keyrail topics create --brokers localhost:9092 --group billing --topic orders --dry-run",
		Args:    noArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.create(cmd) },
	}
	o.consent.addFlags(create)
	create.Flags().BoolVar(&o.json, "json", false, "print JSON, for scripts")
	o.addFlags(create)

	return groupOf(&cobra.Command{Use: "topics", Short: "Make a worker's side topics"}, create)
}

func (o *topicsOptions) create(cmd *cobra.Command) error {
	ctx, stdout := cmd.Context(), cmd.OutOrStdout()
	plans, err := o.plans()
	if err != nil {
		return err
	}
	client, err := o.client()
	if err != nil {
		return err
	}
	defer client.Close()

	topics := []topicRow{}
	var faults []error
	var changes int
	for _, plan := range plans {
		sides, err := admin.SideTopics(ctx, client, plan)
		if err != nil {
			return failed(err)
		}
		for _, side := range sides {
			topics, faults = append(topics, newTopicRow(plan, side)), append(faults, side.Faults...)
			if side.State != admin.TopicExists {
				changes++
			}
		}
	}
	preview := forPeople(cmd, o.json)
	if err := show.Tables(preview, topicTables(topics)); err != nil {
		return failed(err)
	}
	if len(faults) > 0 {
		for _, fault := range faults[1:] {
			fmt.Fprintln(cmd.ErrOrStderr(), show.Text(fault.Error()))
		}
		return failed(fmt.Errorf("%w; nothing was changed", faults[0]))
	}

	agreed := false
	if changes == 0 {
		fmt.Fprintln(preview, "There is nothing to create.")
	} else if agreed, err = o.consent.ask(cmd, fmt.Sprintf("Create or grow %d of these topics?", changes)); err != nil {
		return err
	}
	if agreed {
		for _, plan := range plans {
			if err := admin.CreateTopics(ctx, client, plan); err != nil {
				return failed(fmt.Errorf("%w; some topics may have been made, and it is safe to run this again", err))
			}
		}
		fmt.Fprintf(preview, "Created or grew %d of %d topics.\n", changes, len(topics))
	}
	if !o.json {
		return nil
	}
	return failed(show.JSON(stdout, struct {
		Changed bool       `json:"changed"`
		Topics  []topicRow `json:"topics"` // with their states from before
	}{agreed, topics}))
}
