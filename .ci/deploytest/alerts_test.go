package deploytest

import (
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

var (
	alertsFile = inRepo("deploy/monitoring/alerts.yaml")
	alertTests = inRepo("deploy/monitoring/alerts_test.yaml")
)

type rule struct {
	Alert       string
	Expr        string
	Annotations struct{ Summary, Runbook string }
}

func alertRules(t *testing.T) []rule {
	t.Helper()
	var file struct{ Groups []struct{ Rules []rule } }
	if err := yaml.Unmarshal([]byte(readFile(t, alertsFile)), &file); err != nil || len(file.Groups) != 1 {
		t.Fatalf("%d groups of rules, want 1: %v", len(file.Groups), err)
	}
	return file.Groups[0].Rules
}

func TestRulesPassPromtool(t *testing.T) {
	t.Parallel()
	run(t, ".", "promtool", "check", "rules", "--lint=all", "--lint-fatal", alertsFile)
	run(t, ".", "promtool", "test", "rules", alertTests)
}

func TestEachAlertHasARunbookEntryAndATest(t *testing.T) {
	t.Parallel()
	runbook, tests, rules := readFile(t, inRepo("docs/alerts.md")), readFile(t, alertTests), alertRules(t)
	for _, r := range rules {
		link := "docs/alerts.md#" + strings.ToLower(r.Alert)
		if r.Annotations.Runbook != link || !strings.Contains(runbook, "\n## "+r.Alert+"\n") {
			t.Errorf("%s needs a section in docs/alerts.md, and the runbook %s", r.Alert, link)
		}
		if !strings.Contains(tests, `runbook: "`+link+`"`) {
			t.Errorf("no promtool test expects %s to fire", r.Alert)
		}
	}
	if n := strings.Count(runbook, "\n## Keyrail"); n != len(rules) {
		t.Errorf("docs/alerts.md has %d entries for %d alerts", n, len(rules))
	}
}

func TestRunbookCommandsExist(t *testing.T) {
	t.Parallel()
	// Groups: the command's words, and its flags.
	commands := regexp.MustCompile("(?m)(?:^|`)keyrail((?: [a-z][a-z-]*)+)([^`#\n]*)").FindAllStringSubmatch(readFile(t, inRepo("docs/alerts.md")), -1)
	if len(commands) == 0 {
		t.Fatal("found no commands")
	}
	for _, c := range commands {
		help := start(t, nil, keyrail, strings.Fields(c[1]+c[2]+" --help")...).succeeds(t)
		if !strings.Contains(help, "Usage:\n  keyrail"+c[1]+" ") {
			t.Errorf("keyrail%s is not a command", c[1])
		}
	}
}
