package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/keyfan/keyfan/internal/text"
)

// maxNodes stops a small file from growing without bound through aliases.
const maxNodes = 500_000

// node is a place in the file. A missing one has no YAML and reads as empty.
type node struct {
	yaml   *yaml.Node
	path   string
	reader *reader
}

// reader keeps the first fault, so that the code that walks the file need not stop for it.
type reader struct {
	err   error
	nodes int
}

func (n node) fail(format string, args ...any) {
	if n.reader.err != nil {
		return
	}
	where := ""
	if n.yaml != nil {
		where = fmt.Sprintf("line %d: ", n.yaml.Line)
	}
	if n.path != "" {
		where += n.path + ": "
	}
	n.reader.err = errors.New(where + fmt.Sprintf(format, args...))
}

func (n node) child(name string, y *yaml.Node) node {
	if y != nil && y.Kind == yaml.AliasNode {
		y = y.Alias
	}
	if n.reader.nodes++; n.reader.nodes > maxNodes {
		n.fail("the policy has more than %d values", maxNodes)
	}
	return node{y, strings.Trim(n.path+"."+name, "."), n.reader}
}

func (n node) empty() bool { return n.yaml == nil || n.yaml.ShortTag() == "!!null" }

// entries reads a mapping whose keys are names.
func (n node) entries() map[string]node {
	var raw map[string]yaml.Node
	if n.empty() || n.reader.err != nil {
		return nil
	}
	if n.yaml.Kind != yaml.MappingNode {
		n.fail("write `name: value` pairs here")
	} else if err := n.yaml.Decode(&raw); err != nil {
		n.fail("%s", strings.Join(strings.Fields(err.Error()), " "))
	}
	entries := make(map[string]node, len(raw))
	for key, value := range raw {
		name := strings.TrimSpace(key)
		if _, twice := entries[name]; twice {
			n.fail("%q is given twice", name)
		}
		entries[name] = n.child(name, &value)
	}
	return entries
}

// fields reads a mapping with known keys, and returns a node for each of them.
func (n node) fields(known ...string) map[string]node {
	fields := map[string]node{}
	entries := n.entries()
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		name := strings.NewReplacer("-", "_", " ", "_", "center", "centre").Replace(strings.ToLower(key))
		if _, twice := fields[name]; twice {
			entries[key].fail("%s is given twice", name)
		}
		if fields[name] = entries[key]; slices.Contains(known, name) {
			continue
		}
		if near := text.Nearest(name, known); near != "" {
			entries[key].fail("unknown field: did you mean %s?", near)
		}
		entries[key].fail("unknown field: use %s", strings.Join(known, ", "))
	}
	for _, name := range known {
		if _, ok := fields[name]; !ok {
			fields[name] = n.child(name, nil)
		}
	}
	return fields
}

// list reads a sequence, or one value as a sequence of one.
func (n node) list() []node {
	if n.empty() || n.reader.err != nil {
		return nil
	}
	if n.yaml.Kind != yaml.SequenceNode {
		return []node{n}
	}
	items := make([]node, len(n.yaml.Content))
	for i, y := range n.yaml.Content {
		items[i] = n.child("", y)
	}
	return items
}

func (n node) text() string {
	if n.empty() {
		return ""
	}
	if n.yaml.Kind != yaml.ScalarNode {
		n.fail("write one value here")
	}
	return strings.TrimSpace(n.yaml.Value)
}
