package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v4"
)

const (
	// maxFileBytes is what a Kubernetes ConfigMap can hold.
	maxFileBytes = 1 << 20
	// maxValues bounds what aliases can make of a small file.
	maxValues = 200_000

	routesKey = "routes"
)

// A File is the settings of a YAML file.
type File struct {
	Top    Layer
	Routes []Route
}

// A Route is one item of a file's routes.
type Route struct {
	From string // such as "keyrail.yaml:7"
	Layer
}

// ReadFile checks the file's form and keys, and leaves values to [Layer.Apply].
// An error starts with the path and, if there is one, the line.
func (s Schema) ReadFile(path string) (File, error) {
	f, err := os.Open(path)
	if err != nil {
		return File{}, fmt.Errorf("read the settings: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	switch {
	case err != nil:
		return File{}, fmt.Errorf("read the settings: %w", err)
	case len(data) > maxFileBytes:
		return File{}, fmt.Errorf("%s is larger than 1 MiB: name a YAML file of settings", path)
	}
	r := reader{Schema: s, path: path}
	root, err := r.document(data)
	if err != nil || root == nil {
		return File{}, err
	}
	return r.file(root)
}

type reader struct {
	Schema
	path   string
	values int
}

func (r *reader) at(line int) string {
	if line == 0 {
		return r.path
	}
	return fmt.Sprintf("%s:%d", r.path, line)
}

func (r *reader) errorf(n *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s: %s", r.at(n.Line), fmt.Sprintf(format, args...))
}

// document returns the one document that is not empty, or nil.
func (r *reader) document(data []byte) (root *yaml.Node, _ error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, r.syntaxError(err, data)
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
		case root != nil:
			return nil, r.errorf(&doc, "a second document: keep all the settings in one, and remove the ---")
		default:
			root = doc.Content[0]
		}
	}
}

// resolve returns n, or what it is an alias of.
func (r *reader) resolve(n *yaml.Node) (*yaml.Node, error) {
	if r.values++; r.values > maxValues {
		return nil, r.errorf(n, "more than %d keys and values: remove some, or an alias of itself", maxValues)
	}
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str" {
		return nil, r.errorf(n, "tags have no meaning here: put single quotes around a value that starts with !")
	}
	return n, nil
}

type entry struct{ key, value *yaml.Node }

// entries returns those of a mapping, and then those that it merges with <<.
func (r *reader) entries(n *yaml.Node, what string) ([]entry, error) {
	n, err := r.resolve(n)
	if err != nil {
		return nil, err
	}
	if n.Kind != yaml.MappingNode {
		return nil, r.errorf(n, "%s must be lines of KEY: VALUE, with a plain space after the colon", what)
	}
	var own, merged []entry
	lines := map[string]int{}
	for i := 0; i < len(n.Content); i += 2 {
		key, err := r.resolve(n.Content[i])
		if err != nil {
			return nil, err
		}
		if key.Kind != yaml.ScalarNode {
			return nil, r.errorf(key, "a key must be a name: put single quotes around text that starts with { or [")
		}
		if first, twice := lines[key.Value]; twice {
			return nil, r.errorf(key, "%.64q is already on line %d: keep one, with a list if it has several values", key.Value, first)
		}
		lines[key.Value] = key.Line
		if key.ShortTag() != "!!merge" {
			own = append(own, entry{key, n.Content[i+1]})
		} else if merged, err = r.entries(n.Content[i+1], "what << merges"); err != nil {
			return nil, err
		}
	}
	for _, e := range merged {
		if _, err := r.resolve(e.key); err != nil { // to count it
			return nil, err
		}
		if _, overridden := lines[e.key.Value]; !overridden {
			own = append(own, e)
		}
	}
	return own, nil
}

func (r *reader) file(root *yaml.Node) (File, error) {
	entries, err := r.entries(root, "the file")
	if err != nil {
		return File{}, err
	}
	file := File{Top: Layer{}}
	for _, e := range entries {
		if e.key.Value == routesKey {
			file.Routes, err = r.routes(e)
		} else {
			file.Top[e.key.Value], err = r.setting(e)
		}
		if err != nil {
			return File{}, err
		}
	}
	return file, nil
}

func (r *reader) routes(list entry) ([]Route, error) {
	if list.value.Kind != yaml.SequenceNode || len(list.value.Content) == 0 {
		return nil, r.errorf(list.key, `routes must be a list of at least one route: start each with "- topic: NAME"`)
	}
	var routes []Route
	for _, n := range list.value.Content {
		entries, err := r.entries(n, "a route")
		if err != nil {
			return nil, err
		}
		route := Route{r.at(n.Line), Layer{}}
		for _, e := range entries {
			name := e.key.Value
			if name == routesKey || r.Route.Lookup(name) == nil && r.All.Lookup(name) != nil {
				return nil, r.errorf(e.key, "%s is for the whole worker: move it out of the route, to the top level", name)
			}
			if route.Layer[name], err = r.setting(e); err != nil {
				return nil, err
			}
		}
		routes = append(routes, route)
	}
	return routes, nil
}

func (r *reader) setting(e entry) (Setting, error) {
	f := r.All.Lookup(e.key.Value)
	if f == nil {
		// What follows the first word may be a secret, as in "password=a: b".
		key := e.key.Value
		if end := strings.IndexAny(key, "=:"); end >= 0 {
			key = key[:end+1] + "..."
		}
		return Setting{}, r.errorf(e.key, "unknown key %.64q%s", key, r.suggest(key, func(name string) string { return name }, routesKey))
	}
	n, err := r.resolve(e.value)
	if err != nil {
		return Setting{}, err
	}
	s := Setting{From: r.at(e.key.Line), source: fromFile, list: n.Kind != yaml.ScalarNode}
	switch {
	case isNull(n) && n.Value != "":
	case n.Kind == yaml.MappingNode && isMapping(f):
		s.items, err = r.pairs(f, n)
	case n.Kind == yaml.MappingNode:
		err = r.errorf(e.key, "%s takes a value, not keys of its own: write a setting's whole name, such as webhook-header, and put single quotes around a value that starts with {", f.Name)
	case n.Kind == yaml.SequenceNode && !isList(f):
		err = r.errorf(e.key, "%s takes one value, not a list", f.Name)
	default:
		s.items, err = r.items(f, n, "")
	}
	return s, err
}

// pairs returns a mapping's items as NAME=VALUE. A name may have a list of values.
func (r *reader) pairs(f *pflag.Flag, n *yaml.Node) ([]item, error) {
	entries, err := r.entries(n, f.Name)
	if err != nil {
		return nil, err
	}
	var all []item
	for _, e := range entries {
		if strings.Contains(e.key.Value, "=") {
			return nil, r.errorf(e.key, "%s has a name with = in it: write NAME: VALUE", f.Name)
		}
		items, err := r.items(f, e.value, e.key.Value+"=")
		if err != nil {
			return nil, err
		}
		if len(items) == 0 {
			return nil, r.errorf(e.key, "%s has a name with an empty list: give it a value, or remove it", f.Name)
		}
		all = append(all, items...)
	}
	return all, nil
}

var reference = regexp.MustCompile(`\$\{\w+(:?-.*)?\}`)

// items returns a value, or each value of a list, after prefix.
func (r *reader) items(f *pflag.Flag, n *yaml.Node, prefix string) ([]item, error) {
	n, err := r.resolve(n)
	if err != nil {
		return nil, err
	}
	nodes := []*yaml.Node{n}
	if n.Kind == yaml.SequenceNode {
		nodes = n.Content
	}
	var items []item
	for _, n := range nodes {
		switch n, err = r.resolve(n); {
		case err != nil:
			return nil, err
		case n.Kind != yaml.ScalarNode:
			return nil, r.errorf(n, "%s has a list or keys where a value belongs: write NAME: VALUE with no dash before it, or quote the value", f.Name)
		case isNull(n):
			return nil, r.errorf(n, "%s has no value: give one, in single quotes if it starts with # or &, or remove the line", f.Name)
		case reference.MatchString(n.Value):
			return nil, r.errorf(n, "%s has ${...}, but the file is not expanded: write the value, or set %s", f.Name, Variable(f.Name))
		}
		items = append(items, item{prefix + strings.TrimRight(n.Value, "\n"), r.at(n.Line)})
	}
	return items, nil
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }
