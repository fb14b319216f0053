package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/retrytopics/admin"
)

// A topicRow is a side topic as it should be, and how it stands.
type topicRow struct {
	Name       string            `json:"name"`
	Source     string            `json:"source"`
	State      admin.TopicState  `json:"state"`
	Partitions int               `json:"partitions,omitzero"` // not known if the source cannot be seen
	Replicas   int               `json:"replicas,omitzero"`
	Configs    map[string]string `json:"configs"`
}

func newTopicRow(plan admin.Plan, t admin.SideTopic) topicRow {
	return topicRow{t.Name, plan.Names.Source, t.State, t.Partitions, t.Replicas, t.Configs}
}

func (t topicRow) settings() []string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(t.Configs)) {
		pairs = append(pairs, key+"="+t.Configs[key])
	}
	return pairs
}

// topicTables returns the topics, and below them the settings that all share.
func topicTables(topics []topicRow) []table {
	if len(topics) == 0 {
		return nil
	}
	shared := topics[0].settings()
	for _, t := range topics {
		shared = slices.DeleteFunc(shared, func(pair string) bool { return !slices.Contains(t.settings(), pair) })
	}
	list := table{{"TOPIC", "STATE", "PARTITIONS", "REPLICAS"}}
	for _, t := range topics {
		partitions, replicas := fmt.Sprint(t.Partitions), fmt.Sprint(t.Replicas)
		own := slices.DeleteFunc(t.settings(), func(pair string) bool { return slices.Contains(shared, pair) })
		if t.Partitions == 0 {
			partitions, replicas, own = "as "+t.Source, "as "+t.Source, append(own, "min.insync.replicas as "+t.Source)
		}
		list.add(t.Name, string(t.State), partitions, replicas, strings.Join(own, " "))
	}
	return []table{list, {{"Settings for each: " + strings.Join(shared, " ")}}}
}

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

	cmd := &cobra.Command{
		Use: "topics", Short: "Make a worker's side topics", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(create)
	return cmd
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
	preview := stdout
	if o.json {
		preview = cmd.ErrOrStderr()
	}
	if err := printTables(preview, topicTables(topics)); err != nil {
		return failed(err)
	}
	if len(faults) > 0 {
		for _, fault := range faults[1:] {
			fmt.Fprintln(cmd.ErrOrStderr(), showText(fault.Error()))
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
	return failed(printJSON(stdout, struct {
		Changed bool       `json:"changed"`
		Topics  []topicRow `json:"topics"` // with their states from before
	}{agreed, topics}))
}
