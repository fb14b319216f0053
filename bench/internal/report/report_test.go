package report

import (
	"encoding/xml"
	"strings"
	"testing"

	"github.com/keyrail/keyrail/bench/internal/contestants"
	"github.com/keyrail/keyrail/bench/internal/results"
	"github.com/keyrail/keyrail/bench/internal/suite"
)

var set = results.Set{"empty": {
	Scale: 0.5,
	Samples: map[contestants.Name][]results.Sample{
		contestants.Keyrail: {{results.CPU: 9e-6, results.Allocs: 0.05}, {results.CPU: 4e-7}, {results.CPU: 5e-7}},
		contestants.Bare:    {{results.CPU: 2.5e-7, results.Rate: 1234567}},
	},
	Failures: map[contestants.Name]string{contestants.Spring: "out of memory"},
}}

func TestMarkdownJudgesMedians(t *testing.T) {
	text := strings.Join(strings.Fields(Markdown(suite.All(), set)), " ")
	for _, want := range []string{
		"Medians of 3 passes at scale 0.5",
		"| keyrail | 500 ns | 400 ns to 9 µs | - | 0.05 | - |",
		"| 1,234,567 |",
		"**spring failed:** out of memory",
		"against bare | ≤ 1.2x | 2x | **missed** |",
		"allocations per record | ≤ 0.1 | 0.05 | met |",
		"against spring | ≥ 1x | - | not measured |",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in %s", want, text)
		}
	}
}

func TestChartDrawsBarsToScale(t *testing.T) {
	var svg struct {
		Bars []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"g>rect"`
	}
	if err := xml.Unmarshal([]byte(Chart(suite.All(), set)), &svg); err != nil {
		t.Fatal(err)
	}
	if len(svg.Bars) != 2 || svg.Bars[0].Width != barWidth || svg.Bars[1].Width != barWidth/2.0 {
		t.Errorf("got bars %v, want a full one and a half", svg.Bars)
	}
}

func TestEveryMetricHasAColumn(t *testing.T) {
	for _, w := range suite.All() {
		for _, metric := range w.Metrics {
			if _, ok := columns[metric]; !ok {
				t.Errorf("%s: %s has none", w.Name, metric)
			}
		}
	}
}
