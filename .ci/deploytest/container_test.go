package deploytest

import (
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"
)

const configPath = "/etc/keyrail/keyrail.yaml"

// A container is what a manifest or the Compose file gives a process.
type container struct {
	args  []string
	env   []string
	files map[string]string // by path
}

// mount writes the files to a directory, and returns c with their paths there.
func (c container) mount(t *testing.T) container {
	root := t.TempDir()
	c.args, c.env = slices.Clone(c.args), slices.Clone(c.env)
	for path, text := range c.files {
		mounted := writeFile(t, root, path, text)
		for _, list := range [][]string{c.args, c.env} {
			for i := range list {
				list[i] = strings.Replace(list[i], path, mounted, 1)
			}
		}
	}
	return c
}

// settings are the parts of keyrail.yaml that other files have to agree with.
type settings struct {
	Group        string `json:"group"`
	DrainTimeout string `json:"drain-timeout"`
	Routes       []struct {
		Topic   string `json:"topic"`
		Webhook string `json:"webhook"`
	} `json:"routes"`
}

func (c container) settings(t *testing.T) settings {
	t.Helper()
	var s settings
	if err := yaml.Unmarshal([]byte(c.files[configPath]), &s); err != nil || len(s.Routes) != 1 {
		t.Fatalf("%s has %d routes, want 1: %v", configPath, len(s.Routes), err)
	}
	return s
}

func (c container) webhook(t *testing.T) *url.URL {
	webhook, err := url.Parse(c.settings(t).Routes[0].Webhook)
	check(t, err)
	return webhook
}

// expectGrace checks the margin that the manual asks for.
func (c container) expectGrace(t *testing.T, gracePeriod string) {
	t.Helper()
	grace, err := time.ParseDuration(gracePeriod)
	check(t, err)
	drain, err := time.ParseDuration(c.settings(t).DrainTimeout)
	check(t, err)
	if grace < drain+15*time.Second {
		t.Errorf("the grace period is %v, want 15s more than the drain-timeout of %v", grace, drain)
	}
}

// startWorker runs the binary as the container would. Only the addresses
// differ: the broker's, the webhook's, and the given port that it listens on.
func (c container) startWorker(t *testing.T, broker, service, port string) *process {
	t.Helper()
	config := replace(t, c.files[configPath], "[kafka:9092]", "["+broker+"]", c.webhook(t).Host, service)
	args := replace(t, strings.Join(c.args, "\n"), "--listen=:"+port, "--listen=127.0.0.1:0")
	c.args, c.files = strings.Split(args, "\n"), map[string]string{configPath: config}
	c = c.mount(t)
	// The manual has operators run commands in the container, with no flags.
	start(t, c.env, keyrail, "doctor").succeeds(t)
	return start(t, c.env, keyrail, c.args...)
}
