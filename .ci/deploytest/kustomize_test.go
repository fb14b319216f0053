package deploytest

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/json"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"
)

// A scaledObject has the fields of KEDA's ScaledObject that the overlays use.
// KEDA's own type would bring in the clients of all its scalers.
type scaledObject struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ScaleTargetRef struct {
			Name string `json:"name"`
		} `json:"scaleTargetRef"`
		MinReplicaCount int32 `json:"minReplicaCount"`
		MaxReplicaCount int32 `json:"maxReplicaCount"`
		Advanced        struct {
			HPA struct {
				Behavior autoscalingv2.HorizontalPodAutoscalerBehavior `json:"behavior"`
			} `json:"horizontalPodAutoscalerConfig"`
		} `json:"advanced"`
		Triggers []struct {
			Type     string            `json:"type"`
			Metadata map[string]string `json:"metadata"`
		} `json:"triggers"`
	} `json:"spec"`
}

// manifests are what one kustomization builds.
type manifests struct {
	deployment appsv1.Deployment
	budget     policyv1.PodDisruptionBudget
	service    corev1.Service
	scaler     scaledObject
	configMaps map[string]*corev1.ConfigMap
}

// decodeStrictly refuses a field that is unknown, repeated or in the wrong
// case, as the API server does.
func decodeStrictly(t *testing.T, text []byte, into any) {
	t.Helper()
	data, err := yaml.YAMLToJSONStrict(text)
	check(t, err)
	strict, err := json.UnmarshalStrict(data, into)
	if err := errors.Join(append(strict, err)...); err != nil {
		t.Fatalf("decode %T: %v", into, err)
	}
}

// kustomize must not be called from parallel tests: the library has global state.
func kustomize(t *testing.T, dir string) *manifests {
	t.Helper()
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), dir)
	check(t, err)
	m := &manifests{configMaps: map[string]*corev1.ConfigMap{}}
	for _, r := range built.Resources() {
		configMap := new(corev1.ConfigMap)
		kind := r.GetApiVersion() + " " + r.GetKind()
		into, known := map[string]any{
			"apps/v1 Deployment":            &m.deployment,
			"policy/v1 PodDisruptionBudget": &m.budget,
			"v1 Service":                    &m.service,
			"v1 ConfigMap":                  configMap,
			"keda.sh/v1alpha1 ScaledObject": &m.scaler,
		}[kind]
		if !known {
			t.Fatalf("no type to decode a %s into", kind)
		}
		decodeStrictly(t, must(r.AsYAML()), into)
		if configMap.Name != "" {
			m.configMaps[configMap.Name] = configMap
		}
	}
	return m
}

// eachKustomization runs test in parallel on the base, on every overlay and on
// the manual's example of a user's own.
func eachKustomization(t *testing.T, test func(*testing.T, *manifests)) {
	root := inRepo("deploy/kubernetes")
	own := t.TempDir()
	check(t, os.CopyFS(filepath.Join(own, "keyrail/deploy/kubernetes"), os.DirFS(root)))
	own = filepath.Join(own, "manual")
	writeFile(t, own, "kustomization.yaml", codeBlock(t, "docs/deployment.md", "namePrefix"))
	writeFile(t, own, "keyrail.yaml", readFile(t, filepath.Join(root, "base/keyrail.yaml")))

	for _, dir := range append(must(filepath.Glob(root+"/overlays/*")), root+"/base", own) {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			m := kustomize(t, dir)
			t.Parallel()
			test(t, m)
		})
	}
}

func (m *manifests) pod() *corev1.PodSpec { return &m.deployment.Spec.Template.Spec }

func (m *manifests) worker() *corev1.Container { return &m.pod().Containers[0] }

// files returns what a container finds in its volumes, by path.
func (m *manifests) files(t *testing.T, c *corev1.Container) map[string]string {
	t.Helper()
	volumes := map[string]*corev1.ConfigMap{}
	for _, v := range m.pod().Volumes {
		volumes[v.Name] = m.configMaps[v.ConfigMap.Name]
	}
	files := map[string]string{}
	for _, mount := range c.VolumeMounts {
		if volumes[mount.Name] == nil {
			t.Fatalf("%s mounts %q, which is not a volume of a built ConfigMap", c.Name, mount.Name)
		}
		for name, text := range volumes[mount.Name].Data {
			files[mount.MountPath+"/"+name] = text
		}
	}
	return files
}
