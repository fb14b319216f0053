package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/settings"
)

const configVariable = "KEYRAIL_CONFIG"

// A configuration is where a command's settings come from, beside its flags. It
// is the value of --config.
type configuration struct {
	cmd      *cobra.Command
	path     string
	ofWorker bool // the command's flags mean what run's do

	variables settings.Layer
	file      settings.File
	listed    map[string]settings.Route // the file's routes, by topic
	order     []string                  // of their topics
	warnings  []string
}

func (c *configuration) Set(path string) error { c.path = path; return nil }
func (c *configuration) String() string        { return c.path }
func (c *configuration) Type() string          { return "file" }

// addConfigFlag adds --config, unless the command has it.
func addConfigFlag(cmd *cobra.Command) *configuration {
	if cmd.Flags().Lookup("config") == nil {
		cmd.Flags().Var(&configuration{cmd: cmd}, "config", "YAML `file` of settings (default $"+configVariable+")")
	}
	return cmd.Flags().Lookup("config").Value.(*configuration)
}

// newSchema returns the settings that there are, which are the flags of run. No
// other flag, such as --yes, can come from a variable or a file.
func newSchema() settings.Schema {
	run, all := new(cobra.Command), newFlagSet()
	new(runOptions).addFlags(run)
	run.Flags().VisitAll(func(f *pflag.Flag) {
		if f.Name != "config" {
			all.AddFlag(f)
		}
	})
	return settings.Schema{All: all, Route: new(routeSettings).flags()}
}

// addConfiguration gives settings to a command that connects to Kafka.
func addConfiguration(cmd *cobra.Command) {
	if cmd.Flags().Lookup("brokers") == nil {
		return
	}
	c, run := addConfigFlag(cmd), cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := c.load(); err != nil {
			return err
		}
		taken := c.taken()
		if err := cmp.Or(taken.Apply(cmd.Flags()), c.chooseTopic()); err != nil {
			return err
		}
		err := run(cmd, args)
		if _, failed := errors.AsType[failure](err); failed {
			return err
		}
		return taken.Explain(err)
	}
}

func (c *configuration) load() (err error) {
	schema := newSchema()
	c.variables, c.warnings = schema.FromVariables(os.Environ(), configVariable, databaseVariable)
	if !c.cmd.Flags().Changed("config") {
		c.path = os.Getenv(configVariable)
	}
	if c.path == "" {
		return nil
	}
	if c.file, err = schema.ReadFile(c.path); err != nil {
		return err
	}
	if top, ok := c.file.Top["topic"]; ok && c.file.Routes != nil {
		return fmt.Errorf("%s: topic cannot go with routes: make it one of them", top.From)
	}
	c.listed = map[string]settings.Route{}
	for _, r := range c.file.Routes {
		topics, err := topicsOf(r.Layer)
		if err != nil {
			return err
		}
		if len(topics) == 0 {
			return fmt.Errorf(`%s: the route has no topic: start it with "- topic: NAME", and put no dash before its other keys`, r.From)
		}
		for _, topic := range topics {
			if first, twice := c.listed[topic]; twice {
				return fmt.Errorf("%s: the topic %q already has a route, at %s: a group reads a topic once", r.From, topic, first.From)
			}
			c.listed[topic], c.order = r, append(c.order, topic)
		}
		if len(c.order) > settings.MaxItems {
			return fmt.Errorf("%s: more than %d topics: give the rest to another worker", r.From, settings.MaxItems)
		}
	}
	return nil
}

func topicsOf(layer settings.Layer) ([]string, error) {
	var r routeSettings
	err := only(layer, func(name string) bool { return name == "topic" }).Apply(r.flags())
	return r.topics, err
}

// only returns the settings of layer that pass.
func only(layer settings.Layer, pass func(name string) bool) settings.Layer {
	layer = maps.Clone(layer)
	maps.DeleteFunc(layer, func(name string, _ settings.Setting) bool { return !pass(name) })
	return layer
}

// top returns the settings that no route has changed.
func (c *configuration) top() settings.Layer {
	return settings.Merge(settings.FromFlags(c.cmd.Flags()), c.variables, c.file.Top)
}

// taken returns the settings that are for the command. Those that say how to
// connect, how to log and which group is meant are for all. The rest are only for
// the commands of a worker, as another's --timeout or --webhook is something else.
func (c *configuration) taken() settings.Layer {
	common := new(cobra.Command)
	new(connection).addFlags(common)
	new(logOptions).addFlags(common)
	return only(c.top(), func(name string) bool {
		return c.ofWorker || common.Flags().Lookup(name) != nil || name == "group" || name == "side-topic-template"
	})
}

// chooseTopic gives a command that works on one route the only topic that there
// is. A command without a group, such as produce, is always told its topic.
func (c *configuration) chooseTopic() error {
	f := c.cmd.Flags()
	if c.ofWorker || f.Lookup("group") == nil || f.Lookup("topic") == nil || f.Changed("topic") {
		return nil
	}
	switch topics, err := c.topics(); {
	case err != nil || len(topics) == 0:
		return err
	case len(topics) > 1:
		return fmt.Errorf("the settings have several topics (%s): choose one with --topic", strings.Join(topics, ", "))
	default:
		return f.Set("topic", topics[0])
	}
}

// topics returns those that the topic setting names, or else those of the file's routes.
func (c *configuration) topics() ([]string, error) {
	if top := c.top(); top["topic"].From != "" {
		return topicsOf(top)
	}
	return c.order, nil
}

// routeLayer returns all the settings for one of the file's routes, or for a
// topic that has none. A route's destination replaces the default one of any kind.
func (c *configuration) routeLayer(r settings.Route) settings.Layer {
	defaults := c.file.Top
	if slices.ContainsFunc(destinations, func(name string) bool { return r.Layer[name].From != "" }) {
		defaults = only(defaults, func(name string) bool { return !slices.Contains(destinations, name) })
	}
	return settings.Merge(settings.FromFlags(c.cmd.Flags()), c.variables, r.Layer, defaults)
}

// checkFile parses every value, also those that are overridden at present.
func (c *configuration) checkFile() error {
	if err := c.file.Top.Apply(newSchema().All); err != nil {
		return err
	}
	for _, r := range c.file.Routes {
		if err := r.Apply(new(routeSettings).flags()); err != nil {
			return err
		}
	}
	return nil
}
