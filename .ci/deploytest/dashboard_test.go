package deploytest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

type dashboard struct {
	Templating struct {
		List []struct{ Name, Type, Query, AllValue string }
	}
	Panels []struct {
		Type, Title string
		Targets     []struct{ Expr, LegendFormat string }
	}
}

// variables resolves the dashboard's variables in order, as Grafana does: to
// "All" where there is such a choice, and otherwise to the first value.
func (d *dashboard) variables(t *testing.T, p prometheus) *strings.Replacer {
	values := []string{"$__rate_interval", "10m", "$__range", "1h"}
	for _, v := range d.Templating.List {
		if v.Type != "query" {
			continue
		}
		call := find(t, v.Query, `^label_values\((.*), (\w+)\)$`)
		var choices []string
		for _, s := range p.query(t, strings.NewReplacer(values...).Replace(call[1])) {
			choices = append(choices, s.Labels[call[2]])
		}
		if len(choices) == 0 || slices.Contains(choices, "") {
			t.Fatalf("$%s has the choices %q", v.Name, choices)
		}
		value := v.AllValue
		if value == "" {
			value = slices.Min(choices)
		}
		values = append(values, "$"+v.Name, value)
	}
	return strings.NewReplacer(values...)
}

// expectDashboardFilled checks that each query gives a number, and that its
// legend tells its series apart.
func expectDashboardFilled(t *testing.T, p prometheus) {
	var d dashboard
	if err := json.Unmarshal([]byte(readFile(t, inRepo("deploy/monitoring/dashboard.json"))), &d); err != nil || len(d.Panels) == 0 {
		t.Fatalf("%d panels: %v", len(d.Panels), err)
	}
	variables := d.variables(t, p)
	for _, panel := range d.Panels {
		if panel.Type != "row" && len(panel.Targets) == 0 {
			t.Errorf("%s has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			expr := variables.Replace(target.Expr)
			p.expectNamesExist(t, expr)
			result := p.query(t, expr)
			if !slices.ContainsFunc(result, func(s series) bool { return s.value() != "NaN" }) {
				t.Errorf("%s is empty: %s", panel.Title, expr)
			}
			if err := checkLegend(target.LegendFormat, result); err != nil {
				t.Errorf("%s: %v", panel.Title, err)
			}
		}
	}
}

func checkLegend(format string, result []series) error {
	seen := map[string]bool{}
	for _, s := range result {
		legend := format
		for label, value := range s.Labels {
			legend = strings.ReplaceAll(legend, "{{"+label+"}}", value)
		}
		if strings.Contains(legend, "{{") || seen[legend] {
			return fmt.Errorf("the legend %q does not name the series %v", legend, s.Labels)
		}
		seen[legend] = true
	}
	return nil
}
