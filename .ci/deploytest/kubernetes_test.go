package deploytest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
)

func (m *manifests) container(t *testing.T, c *corev1.Container) container {
	t.Helper()
	var env []string
	for _, v := range c.Env {
		if v.ValueFrom != nil {
			quantity, known := map[string]int64{
				"requests.memory": c.Resources.Requests.Memory().Value(),
				"limits.memory":   c.Resources.Limits.Memory().Value(),
			}[v.ValueFrom.ResourceFieldRef.Resource]
			if !known {
				t.Fatalf("cannot work out %s from %v", v.Name, v.ValueFrom)
			}
			v.Value = strconv.FormatInt(quantity, 10)
		}
		env = append(env, v.Name+"="+v.Value)
	}
	return container{args: slices.Concat(c.Command, c.Args), env: env, files: m.files(t, c)}
}

func TestPodsAreLockedDown(t *testing.T) {
	restricted := api.LevelVersion{Level: api.LevelRestricted, Version: api.LatestVersion()}
	evaluator := must(policy.NewEvaluator(policy.DefaultChecks(), nil))
	eachKustomization(t, func(t *testing.T, m *manifests) {
		pod := m.pod()
		results := evaluator.EvaluatePod(restricted, &m.deployment.Spec.Template.ObjectMeta, pod)
		if result := policy.AggregateCheckResults(results); !result.Allowed {
			t.Errorf("the restricted Pod Security Standard refuses the pod: %s", result.ForbiddenDetail())
		}
		// Unset, both are true.
		for name, field := range map[string]*bool{
			"automountServiceAccountToken": pod.AutomountServiceAccountToken, "enableServiceLinks": pod.EnableServiceLinks,
		} {
			if field == nil || *field {
				t.Errorf("%s is not false", name)
			}
		}
		for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
			if readOnly := c.SecurityContext.ReadOnlyRootFilesystem; readOnly == nil || !*readOnly {
				t.Errorf("%s can write to its root", c.Name)
			}
			if c.Resources.Requests.Cpu().IsZero() || c.Resources.Limits.Memory().IsZero() {
				t.Errorf("%s needs a CPU request and a memory limit", c.Name)
			}
		}
	})
}

func TestObjectsAgree(t *testing.T) {
	eachKustomization(t, func(t *testing.T, m *manifests) {
		pod := m.deployment.Spec.Template
		for owner, selector := range map[string]map[string]string{
			"Deployment": m.deployment.Spec.Selector.MatchLabels, "Service": m.service.Spec.Selector,
			"budget": m.budget.Spec.Selector.MatchLabels, "spread": pod.Spec.TopologySpreadConstraints[0].LabelSelector.MatchLabels,
		} {
			if !maps.Equal(selector, pod.Labels) {
				t.Errorf("the %s selects %v, but the pods have %v", owner, selector, pod.Labels)
			}
		}

		c := m.worker()
		port := c.Ports[0]
		for user, name := range map[string]string{
			"Service":  m.service.Spec.Ports[0].TargetPort.String(),
			"liveness": c.LivenessProbe.HTTPGet.Port.String(), "readiness": c.ReadinessProbe.HTTPGet.Port.String(),
		} {
			if name != port.Name {
				t.Errorf("%s uses the port %q, want %q", user, name, port.Name)
			}
		}
		if got := pod.Annotations["prometheus.io/port"]; got != fmt.Sprint(port.ContainerPort) {
			t.Errorf("the annotation has the port %q, want %d", got, port.ContainerPort)
		}
		if n := m.budget.Spec.MaxUnavailable; n == nil || n.IntValue() < 1 {
			t.Errorf("a maxUnavailable of %v would block a node's drain", n)
		}
		grace := cmp.Or(pod.Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
		m.container(t, c).expectGrace(t, fmt.Sprint(*grace, "s"))

		if m.scaler.Name != "" {
			expectScaler(t, m)
		}
	})
}

func expectScaler(t *testing.T, m *manifests) {
	spec, config := m.scaler.Spec, m.container(t, m.worker()).settings(t)
	if spec.ScaleTargetRef.Name != m.deployment.Name {
		t.Errorf("KEDA scales %q, want %q", spec.ScaleTargetRef.Name, m.deployment.Name)
	}
	if m.deployment.Spec.Replicas != nil {
		t.Error("the Deployment has replicas, which each apply would put back")
	}
	if spec.MinReplicaCount < 1 || spec.MaxReplicaCount < spec.MinReplicaCount {
		t.Errorf("KEDA keeps from %d to %d pods, want at least 1 and a cap", spec.MinReplicaCount, spec.MaxReplicaCount)
	}
	if len(spec.Triggers) != 1 {
		t.Fatalf("%d triggers for one topic", len(spec.Triggers))
	}
	group, topic := config.Group, config.Routes[0].Topic
	switch trigger := spec.Triggers[0]; trigger.Type {
	case "kafka":
		for key, want := range map[string]string{
			"consumerGroup": group, "topic": topic, "offsetResetPolicy": "earliest", "allowIdleConsumers": "",
		} {
			if got := trigger.Metadata[key]; got != want {
				t.Errorf("the trigger's %s is %q, want %q", key, got, want)
			}
		}
	case "prometheus":
		if want := fmt.Sprintf("group=%q, topic=%q", group, topic); !strings.Contains(trigger.Metadata["query"], want) {
			t.Errorf("the trigger's query does not select %s", want)
		}
	default:
		t.Errorf("unknown trigger %q", trigger.Type)
	}
}

func TestPodsRun(t *testing.T) {
	eachKustomization(t, func(t *testing.T, m *manifests) {
		c := m.worker()
		workerContainer := m.container(t, c)
		command := []string{"python3", billingScript}
		for _, sidecar := range m.pod().InitContainers {
			if p := sidecar.RestartPolicy; p == nil || *p != corev1.ContainerRestartPolicyAlways {
				t.Errorf("%s is not a sidecar: keyrail would wait for it to exit", sidecar.Name)
			}
			command = m.container(t, &sidecar).mount(t).args
			if port := "--port=" + workerContainer.webhook(t).Port(); !slices.Contains(command, port) {
				t.Errorf("%s lacks %s, where keyrail posts", sidecar.Name, port)
			}
		}
		broker, service := startBroker(t, keyrail, "orders"), startBilling(t, command...)
		worker := workerContainer.startWorker(t, broker, service.address, fmt.Sprint(c.Ports[0].ContainerPort))

		base := "http://" + listenAddress(t, worker)
		_, err := get(base + c.LivenessProbe.HTTPGet.Path)
		check(t, err)
		eventually(t, func() error {
			_, err := get(base + c.ReadinessProbe.HTTPGet.Path)
			return err
		})
		metrics, err := get(base + "/metrics")
		check(t, err)
		metric := find(t, metrics, `^go_gc_gomemlimit_bytes (\S+)`)
		known, limit := must(strconv.ParseFloat(metric[1], 64)), c.Resources.Limits.Memory().AsApproximateFloat64()
		if known < 0.75*limit || known > 0.95*limit {
			t.Errorf("Go knows of a limit of %.0f bytes, want a little under the container's %.0f", known, limit)
		}
		start(t, worker.cmd.Env, keyrail, "status").succeeds(t)
		service.expectMainJob(t, keyrail, broker, worker)
	})
}
