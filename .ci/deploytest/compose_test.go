package deploytest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/schema"
	"sigs.k8s.io/yaml"
)

type composeService struct {
	Command     []string          `json:"command"`
	Environment map[string]string `json:"environment"`
	Ports       []string          `json:"ports"`
	Volumes     []string          `json:"volumes"`
	Grace       string            `json:"stop_grace_period"`
}

var composeDir = inRepo("deploy/compose")

// composeServices checks the file against the Compose Specification's schema.
func composeServices(t *testing.T) map[string]composeService {
	t.Helper()
	text := []byte(readFile(t, filepath.Join(composeDir, "compose.yaml")))
	var document map[string]any
	decodeStrictly(t, text, &document)
	check(t, schema.Validate(document))
	var file struct {
		Services map[string]composeService `json:"services"`
	}
	check(t, yaml.Unmarshal(text, &file))
	return file.Services
}

func (s composeService) container(t *testing.T) container {
	c := container{args: s.Command, files: map[string]string{}}
	for name, value := range s.Environment {
		c.env = append(c.env, name+"="+value)
	}
	for _, volume := range s.Volumes {
		parts := strings.Split(volume, ":")
		c.files[parts[1]] = readFile(t, filepath.Join(composeDir, parts[0]))
	}
	return c
}

func TestComposeMountsWhatExistsAndStaysOnLoopback(t *testing.T) {
	t.Parallel()
	for name, s := range composeServices(t) {
		for _, volume := range s.Volumes {
			source, _, _ := strings.Cut(volume, ":")
			if _, err := os.Stat(filepath.Join(composeDir, source)); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		for _, port := range s.Ports {
			if !strings.HasPrefix(port, "127.0.0.1:") {
				t.Errorf("%s publishes %s beyond loopback", name, port)
			}
		}
	}
	run(t, composeDir, "promtool", "check", "config", "prometheus.yaml")
}

func TestComposeServicesRun(t *testing.T) {
	t.Parallel()
	services := composeServices(t)
	c := services["keyrail"].container(t)
	c.expectGrace(t, services["keyrail"].Grace)
	topic, webhook := c.settings(t).Routes[0].Topic, c.webhook(t)
	if !slices.Contains(services["create-topic"].Command, "--topic="+topic) {
		t.Errorf("create-topic does not create %s", topic)
	}
	target := services[webhook.Hostname()]
	if !slices.Contains(target.Command, "--port="+webhook.Port()) {
		t.Fatalf("no service listens at %s", webhook.Host)
	}

	broker, service := startBroker(t, keyrail, topic), startBilling(t, target.container(t).mount(t).args...)
	service.expectMainJob(t, keyrail, broker, c.startWorker(t, broker, service.address, "9464"))
}
