package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
)

// A target is the flags that name one route of a group, for an operator's command.
type target struct {
	connection
	names retrytopics.Names
	json  bool
}

func (t *target) addFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVarP(&t.names.Group, "group", "g", "", "`name` of the consumer group")
	f.StringVarP(&t.names.Source, "topic", "t", "", "`name` of the source topic")
	f.StringVar(&t.names.Template, "side-topic-template", retrytopics.DefaultTemplate, "`template` by which the workers name side topics")
	f.BoolVar(&t.json, "json", false, "print JSON, for scripts")
	t.connection.addFlags(cmd)
}

// open checks the flags, and returns a client for the caller to close.
func (t *target) open() (*kgo.Client, error) {
	switch {
	case t.names.Group == "":
		return nil, errors.New("missing --group NAME")
	case t.names.Source == "":
		return nil, errors.New("missing --topic NAME")
	}
	if err := retrytopics.CheckName(t.names.Source); err != nil {
		return nil, fmt.Errorf("--topic: %w", err)
	}
	if err := retrytopics.CheckTemplate(t.names.Template); err != nil {
		return nil, fmt.Errorf("--side-topic-template %w", err)
	}
	return t.client()
}
