package settings_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/settings"
)

func newSchema() settings.Schema {
	all, route := pflag.NewFlagSet("", pflag.ContinueOnError), pflag.NewFlagSet("", pflag.ContinueOnError)
	route.String("topic", "", "")
	route.Int("concurrency", 1, "")
	route.Bool("park", false, "")
	route.StringArray("webhook-header", nil, "`NAME=VALUE`")
	all.AddFlagSet(route)
	all.String("group", "", "")
	all.StringSlice("brokers", nil, "")
	all.String("sasl-password", "", "")
	all.Int("pin-secret", 0, "")
	return settings.Schema{All: all, Route: route}
}

// read returns the flags that text changes, at the top and then in each route.
func read(t *testing.T, text string) (string, error) {
	t.Helper()
	if err := os.WriteFile("k.yaml", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := newSchema().ReadFile("k.yaml")
	if err != nil {
		return "", err
	}
	got, err := applied(file.Top)
	for _, r := range file.Routes {
		route, routeErr := applied(settings.Merge(r.Layer, file.Top))
		got, err = got+" | "+route, errors.Join(err, routeErr)
	}
	return got, err
}

func applied(layer settings.Layer) (string, error) {
	flags := newSchema().All
	err := layer.Apply(flags)
	var changed []string
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			changed = append(changed, f.Name+"="+f.Value.String())
		}
	})
	return strings.Join(changed, " "), err
}

func TestFileTakesWhatPeopleWrite(t *testing.T) {
	t.Chdir(t.TempDir())
	for text, want := range map[string]string{
		"# nothing yet\n":                                  "",
		"---\ngroup: g\n---\n":                             "group=g",
		"\ufeffgroup: g \r\npark: Yes # why\r\n":           "group=g park=true",
		"\xff\xfeg\x00r\x00o\x00u\x00p\x00:\x00 \x00g\x00": "group=g",
		`{"group": "g", "concurrency": 8}`:                 "concurrency=8 group=g",
		"group: 007\ntopic: no\npark: off":                 "group=007 park=false topic=no",
		"group: 1e3\nsasl-password: 'null'":                "group=1e3 sasl-password=null",
		"sasl-password: |\n  a b\n":                        "sasl-password=a b",
		"brokers: a,b":                                     "brokers=[a,b]",
		"brokers:\n- a\n- b":                               "brokers=[a,b]",
		"webhook-header: {A: 1, B: [x=y, z]}":              "webhook-header=[A=1,B=x=y,B=z]",
		"webhook-header: [A=1]":                            "webhook-header=[A=1]",
		"concurrency: 4\nroutes:\n- topic: a\n- {topic: b, concurrency: null}": "concurrency=4 | concurrency=4 topic=a | topic=b",
		"webhook-header: {A: 1}\nroutes:\n- webhook-header: {}":                "webhook-header=[A=1] | webhook-header=[]",
		"routes:\n- &a {topic: a, park: true}\n- {topic: b, <<: *a}":           " | park=true topic=a | park=true topic=b",
	} {
		if got, err := read(t, text); got != want || err != nil {
			t.Errorf("%q gave %q (%v), want %q", text, got, err, want)
		}
	}
}

func TestFileMistakeNamesItsLineAndNoSecret(t *testing.T) {
	t.Chdir(t.TempDir())
	for text, want := range map[string]string{
		"group: g\nconcurency: 2":               `k.yaml:2: unknown key "concurency": did you mean concurrency?`,
		"saslPassword: PRIVATE":                 `k.yaml:1: unknown key "saslPassword": did you mean sasl-password?`,
		"bootstrap.servers: a":                  "did you mean brokers?",
		"route:\n- topic: a":                    "did you mean routes?",
		"routes:\n- topic: a\n  prak: true":     `k.yaml:3: unknown key "prak": did you mean park?`,
		"group: a\n\ngroup: b":                  `k.yaml:3: "group" is already on line 1`,
		"webhook-header:\n  A: 1\n  A: PRIVATE": `k.yaml:3: "A" is already on line 2`,
		"\nconcurrency: many":                   `k.yaml:2: concurrency is "many": use a whole number`,
		"park: maybe":                           `k.yaml:1: park is "maybe": use true or false`,
		"pin-secret: PRIVATE":                   "k.yaml:1: pin-secret is not valid",
		"group:\ntopic: a":                      "k.yaml:1: group has no value",
		"group: [a, b]":                         "k.yaml:1: group takes one value",
		"group:\n  id: a":                       "k.yaml:1: group takes a value, not keys",
		"brokers:\n- a\n- b: 1":                 "k.yaml:3: brokers has a list or keys",
		"webhook-header:\n  A: []":              "k.yaml:2: webhook-header has a name with an empty list",
		"webhook-header:\n  A=PRIVATE: 1":       "k.yaml:2: webhook-header has a name with =",
		"routes:\n- topic: a\n  group: g":       "k.yaml:3: group is for the whole worker",
		"routes:\n  topic: a":                   "k.yaml:1: routes must be a list",
		"routes: [orders]":                      "k.yaml:1: a route must be lines of KEY: VALUE",
		"group: a\n---\ntopic: b":               "k.yaml:2: a second document",
		"routes:\n\t- topic: a":                 "k.yaml:2: not valid YAML: replace the tab",
		"topic: a\ngroup:\u00a0g\npark: true":   "k.yaml:2: not valid YAML: replace the no-break space",
		"```yaml\ngroup: g\n```":                "k.yaml:1: not valid YAML: remove the ```",
		"group: a\nbrokers: [a\ntopic: b":       "starts on line 2",
		"group: caf\xe9\n":                      "save the file as UTF-8",
		"sasl-password=PRIVATE":                 "k.yaml:1: the file must be lines of KEY: VALUE",
		"sasl-password=PRIVATE: x":              `k.yaml:1: unknown key "sasl-password=..."`,
		"sasl-password: *PRIVATE":               "k.yaml:1: not valid YAML",
		"sasl-password: !PRIVATE":               "k.yaml:1: tags have no meaning",
		"sasl-password: &PRIVATE":               "k.yaml:1: sasl-password has no value",
		"sasl-password: #PRIVATE":               "k.yaml:1: sasl-password has no value",
		"sasl-password: ${PRIVATE}":             "set KEYRAIL_SASL_PASSWORD",
		"routes:\n- &a {<<: *a}":                "k.yaml:2: ",
		strings.Repeat("#", 1<<20+1):            "larger than 1 MiB",
		"brokers: &a [" + strings.Repeat("a,", 1000) + "]\nroutes: [&r {webhook-header: *a}" + strings.Repeat(", *r", 1000) + "]": "more than 200000",
	} {
		_, err := read(t, text)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "PRIVATE") {
			t.Errorf("%.80q gave %q, want %q", text, got, want)
		}
	}
}

func TestVariables(t *testing.T) {
	t.Parallel()
	layer, warnings := newSchema().FromVariables([]string{
		"KEYRAIL_BROKERS=a,b", "KEYRAIL_WEBHOOK_HEADER=A=1,2\r\nB=3\n", "KEYRAIL_SASL_PASSWORD= p=q\n", "KEYRAIL_GROUP=", "TOPIC=a",
		"KEYRAIL_PORT=tcp://10.0.0.1:9464", "KEYRAIL_PORT_9464_TCP_ADDR=10.0.0.1", "KEYRAIL_SERVICE_HOST=10.0.0.1",
		"KEYRAIL_METRICS_SERVICE_PORT_HTTP=9464", "KEYRAIL_TEST_BROKERS=c", "KEYRAIL_CONFIG=k.yaml",
		"KEYRAIL_CONCURENCY=2", "KEYRAIL_YES=true",
	}, "KEYRAIL_CONFIG")
	const want = `brokers=[a,b] sasl-password= p=q webhook-header=["A=1,2",B=3]`
	if got, err := applied(layer); got != want || err != nil {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
	if want := []string{
		"KEYRAIL_CONCURENCY is not a setting, and is ignored: did you mean KEYRAIL_CONCURRENCY?",
		"KEYRAIL_YES is not a setting, and is ignored",
	}; !slices.Equal(warnings, want) {
		t.Errorf("warnings %q, want %q", warnings, want)
	}
}

func TestShowHidesSecrets(t *testing.T) {
	t.Parallel()
	for arg, want := range map[string]string{
		"--sasl-password=a=b":                  "(hidden)",
		"--sasl-password=":                     "",
		"--webhook-header=A=b=c":               "A=(hidden)",
		"--webhook-header=A: Basic b==":        "A=(hidden)",
		"--webhook-header=b":                   "(hidden)",
		"--group=http://host/path":             "http://host/path",
		"--group=k=https://u:p@host/path?t=1":  "k=https://(hidden)@host/path?(hidden)",
		"--group=http://u:12/p@ss@host#t":      "http://(hidden)@host#(hidden)",
		"--group=http://host/?to=a@b&secret=1": "http://(hidden)",
	} {
		flags := newSchema().All
		if err := flags.Parse([]string{arg}); err != nil {
			t.Fatal(err)
		}
		name, _, _ := strings.Cut(arg[2:], "=")
		if got, _ := settings.Show(flags.Lookup(name)); !slices.Equal(got, []string{want}) {
			t.Errorf("%s is shown as %q, want %q", arg, got, want)
		}
	}
}
