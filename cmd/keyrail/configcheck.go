package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/settings"
	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
)

const fromDefault = "default"

func newConfigCommand() *cobra.Command {
	var o runOptions
	var asJSON bool
	check := &cobra.Command{
		Use:   "check [--config FILE]",
		Short: "Check run's settings, and show where each comes from",
		Long: `Check reads flags, KEYRAIL_* variables and the --config file as run does, and the
secrets and certificates that they name. It connects to nothing. It prints the
settings that are in effect with secrets hidden, or exits 2 at the first mistake.`,
		Example: "  keyrail config check --config keyrail.yaml",
		Args:    noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, routes, err := o.runnableConfig(slog.New(slog.DiscardHandler))
			if err != nil {
				return err
			}
			defer routes.close()
			for _, warning := range o.warnings(routes) {
				fmt.Fprintf(cmd.ErrOrStderr(), "keyrail: warning: %s\n", show.OneLine(warning))
			}
			report := newSettingsReport(o.sources, routes)
			if asJSON {
				return failed(show.JSON(cmd.OutOrStdout(), report))
			}
			return failed(report.print(cmd.OutOrStdout()))
		},
	}
	check.Flags().BoolVar(&asJSON, "json", false, "print JSON, for scripts, with the settings that are off too")
	o.addFlags(check)

	return groupOf(&cobra.Command{Use: "config", Short: "Check the settings of a worker"}, check)
}

// A settingsReport is the settings that are in effect.
type settingsReport struct {
	Worker shownSettings   `json:"worker"`
	Routes []shownSettings `json:"routes"`
}

type shownSettings []shownSetting

// A shownSetting has a Value, or Values if it is a list.
type shownSetting struct {
	name   string
	idle   bool     // for want of another setting
	Value  *string  `json:"value,omitzero"`
	Values []string `json:"values,omitzero"`
	From   string   `json:"from"`
}

func newSettingsReport(sources *configuration, routes routeSet) settingsReport {
	var report settingsReport
	schema, top := newSchema(), sources.top()
	schema.All.VisitAll(func(f *pflag.Flag) {
		if schema.Route.Lookup(f.Name) == nil {
			report.Worker = append(report.Worker, showSetting(sources.cmd.Flags().Lookup(f.Name), top))
		}
	})
	for _, r := range routes {
		var shown shownSettings
		r.values.VisitAll(func(f *pflag.Flag) {
			s := showSetting(f, r.layer)
			s.idle = slices.ContainsFunc(r.needs(), func(n need) bool { return n.name == f.Name && !n.met })
			if f.Name == "topic" {
				s.Value, s.Values = &r.topic, nil
			}
			shown = append(shown, s)
		})
		report.Routes = append(report.Routes, shown)
	}
	return report
}

func showSetting(f *pflag.Flag, layer settings.Layer) shownSetting {
	s := shownSetting{name: f.Name, From: cmp.Or(layer[f.Name].From, fromDefault)}
	if values, list := settings.Show(f); list {
		s.Values = values
	} else {
		s.Value = &values[0]
	}
	return s
}

func (all shownSettings) MarshalJSON() ([]byte, error) {
	byName := map[string]shownSetting{}
	for _, s := range all {
		byName[s.name] = s
	}
	return json.Marshal(byName)
}

// text quotes a value of a list that could be taken for two.
func (s shownSetting) text() string {
	if s.Value != nil {
		return *s.Value
	}
	values := slices.Clone(s.Values)
	for i, value := range values {
		if strings.Contains(value, ",") {
			values[i] = strconv.Quote(value)
		}
	}
	return strings.Join(values, ", ")
}

// print leaves out the settings that are off by default.
func (r settingsReport) print(w io.Writer) error {
	rows := show.Table{{"SETTING", "FROM", "VALUE"}}
	for i, section := range append([]shownSettings{r.Worker}, r.Routes...) {
		if i > 0 {
			rows.Add()
		}
		for _, s := range section {
			if value := s.text(); s.From != fromDefault || !s.idle && !slices.Contains([]string{"", "0", "false", "none"}, value) {
				rows.Add(s.name, s.From, value)
			}
		}
	}
	return rows.Print(w)
}
