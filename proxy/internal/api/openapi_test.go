package api

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"
)

// spec is docs/openapi.yaml, made strict: a reply may have no field that it does not describe.
type spec struct {
	doc      map[string]any
	mu       sync.Mutex
	compiler *jsonschema.Compiler
}

var loadSpec = sync.OnceValues(func() (*spec, error) {
	data, err := os.ReadFile("../../../docs/openapi.yaml")
	if err != nil {
		return nil, err
	}
	s := &spec{compiler: jsonschema.NewCompiler()}
	if err := yaml.Unmarshal(data, &s.doc); err != nil {
		return nil, err
	}
	closeObjects(s.doc)
	s.compiler.AssertFormat()
	s.compiler.AssertContent()
	return s, s.compiler.AddResource("urn:openapi", s.doc)
})

func closeObjects(node map[string]any) {
	if node["type"] == "object" {
		node["additionalProperties"] = false
	}
	for _, child := range node {
		if child, ok := child.(map[string]any); ok {
			closeObjects(child)
		}
	}
}

// find returns the node at a JSON pointer, or nil.
func (s *spec) find(pointer string) map[string]any {
	node := s.doc
	for _, name := range strings.Split(pointer, "/")[1:] {
		node, _ = node[strings.ReplaceAll(name, "~1", "/")].(map[string]any)
	}
	return node
}

// validate holds body against the request body or response at pointer.
func (s *spec) validate(pointer, body string) error {
	if ref, ok := s.find(pointer)["$ref"].(string); ok {
		pointer = ref
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	schema, err := s.compiler.Compile("urn:openapi" + pointer + "/content/application~1json/schema")
	if err != nil {
		return err
	}
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(body))
	if err != nil {
		return err
	}
	return schema.Validate(value)
}

func operation(call string) string {
	method, path, _ := strings.Cut(call, " ")
	return "#/paths/" + strings.ReplaceAll(path, "/", "~1") + "/" + strings.ToLower(method)
}

func checkReply(t testing.TB, call string, r reply) {
	t.Helper()
	s, err := loadSpec()
	check(t, err)
	pointer := operation(call) + "/responses/" + strconv.Itoa(r.status)
	if s.find(pointer) == nil {
		pointer = "#/components/responses/Error"
		if !strings.Contains(fmt.Sprint(s.find(pointer)["description"]), strconv.Itoa(r.status)) {
			t.Errorf("docs/openapi.yaml has no status %d for %s", r.status, call)
		}
	}
	if err := s.validate(pointer, r.body); err != nil || r.header.Get("Content-Type") != "application/json" || !utf8.ValidString(r.body) {
		t.Errorf("%s: the reply %.500q departs from docs/openapi.yaml: %v", call, r.body, err)
	}
}

func checkRequest(t testing.TB, call, body string) {
	t.Helper()
	s, err := loadSpec()
	check(t, err)
	if pointer := operation(call) + "/requestBody"; s.find(pointer) != nil {
		if err := s.validate(pointer, string(trimBody([]byte(body)))); err != nil {
			t.Errorf("%s took %.500s, which docs/openapi.yaml forbids: %v", call, body, err)
		}
	}
}

func TestOpenAPIHasEveryRouteAndField(t *testing.T) {
	s, err := loadSpec()
	check(t, err)
	var served, described []string
	for path, methods := range routes {
		for _, r := range methods {
			served = append(served, r.method+" "+path)
		}
	}
	for path, methods := range s.find("#/paths") {
		for method := range methods.(map[string]any) {
			described = append(described, strings.ToUpper(method)+" "+path)
		}
	}
	sameSet(t, served, described)

	fields := map[string][]string{"pull": pullFields}
	for name, verb := range verbs {
		fields[name] = settleFields[verb]
	}
	for name, taken := range fields {
		properties := s.find(operation("POST /v1/"+name) + "/requestBody/content/application~1json/schema/properties")
		sameSet(t, taken, slices.Collect(maps.Keys(properties)))
	}
}

func TestOpenAPICatchesAWrongReply(t *testing.T) {
	s, err := loadSpec()
	check(t, err)
	for body, right := range map[string]bool{`{"tasks":[]}`: true, `{"tasks":null}`: false, `{"tasks":[{}]}`: false, `{"tasks":[],"new":1}`: false} {
		if err := s.validate(operation("POST /v1/pull")+"/responses/200", body); (err == nil) != right {
			t.Errorf("%s: %v", body, err)
		}
	}
}

func TestManualHasEveryErrorCode(t *testing.T) {
	s, err := loadSpec()
	check(t, err)
	manual, err := os.ReadFile("../../../docs/api.md")
	check(t, err)
	for _, code := range s.find("#/components/schemas/Error/properties/code")["enum"].([]any) {
		if !strings.Contains(string(manual), fmt.Sprintf("| `%s` |", code)) {
			t.Errorf("docs/api.md lacks the code %s", code)
		}
	}
	_, example, _ := strings.Cut(string(manual), "```json\n")
	example, _, _ = strings.Cut(example, "```")
	if !json.Valid([]byte(example)) || s.validate(operation("POST /v1/pull")+"/responses/200", example) != nil {
		t.Errorf("the first example in docs/api.md is not a pull's reply: %s", example)
	}
}

func sameSet(t *testing.T, served, described []string) {
	t.Helper()
	if a, b := slices.Sorted(slices.Values(served)), slices.Sorted(slices.Values(described)); !slices.Equal(a, b) {
		t.Errorf("the server has %q, but docs/openapi.yaml has %q", a, b)
	}
}
