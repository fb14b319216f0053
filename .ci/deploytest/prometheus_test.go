package deploytest

import (
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A prometheus is the address of a real server.
type prometheus string

// A series is one element of a query's result.
type series struct {
	Labels map[string]string  `json:"metric"`
	Sample [2]json.RawMessage `json:"value"`
}

func (s series) value() string { return strings.Trim(string(s.Sample[1]), `"`) }

// startPrometheus scrapes the targets and evaluates the shipped rules.
func startPrometheus(t *testing.T, targets ...string) prometheus {
	t.Helper()
	dir := t.TempDir()
	config := writeFile(t, dir, "prometheus.yaml", fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
  - job_name: keyrail
    static_configs: [{targets: %s, labels: {namespace: shop}}]
`, alertsFile, must(json.Marshal(targets))))
	server := start(t, nil, "prometheus", "--config.file="+config, "--storage.tsdb.path="+dir, "--web.listen-address=127.0.0.1:0")
	server.await(t, "ready to receive web requests")
	return prometheus(server.await(t, `Listening on.* address=(127\.0\.0\.1:\d+)`))
}

func (p prometheus) query(t *testing.T, expr string) []series {
	t.Helper()
	var reply struct{ Data struct{ Result []series } }
	body, err := get("http://" + string(p) + "/api/v1/query?query=" + url.QueryEscape(expr))
	if err == nil {
		err = json.Unmarshal([]byte(body), &reply)
	}
	if err != nil {
		t.Fatalf("%s: %v", expr, err)
	}
	return reply.Data.Result
}

// await waits until expr has a result.
func (p prometheus) await(t *testing.T, expr string) {
	t.Helper()
	eventually(t, func() error {
		if len(p.query(t, expr)) == 0 {
			return fmt.Errorf("no result for %s", expr)
		}
		return nil
	})
}

var (
	selectors = regexp.MustCompile(`\b(?:keyrail|process|go)_\w+(?:\{[^}]*\})?`)
	// Groups: the labels of an aggregation or a join, and the label of a template.
	labelUses = regexp.MustCompile(`\b(?:by|on|ignoring|without) \(([^)]*)\)|\$labels\.(\w+)`)
)

// expectNamesExist finds the slips that leave a query with a result, though a
// wrong one: a selector that matches nothing, or a label that none of them has.
func (p prometheus) expectNamesExist(t *testing.T, text string) {
	t.Helper()
	var selected []series
	for _, selector := range selectors.FindAllString(text, -1) {
		found := p.query(t, selector)
		if len(found) == 0 {
			t.Errorf("no series matches %s", selector)
		}
		selected = append(selected, found...)
	}
	if len(selected) == 0 {
		t.Errorf("%s selects nothing", text)
	}
	for _, use := range labelUses.FindAllStringSubmatch(text, -1) {
		for label := range strings.SplitSeq(use[1]+use[2], ", ") {
			if !hasLabel(selected, label) {
				t.Errorf("no series of %s has the label %q", text, label)
			}
		}
	}
}

func hasLabel(all []series, label string) bool {
	return slices.ContainsFunc(all, func(s series) bool { return s.Labels[label] != "" })
}
