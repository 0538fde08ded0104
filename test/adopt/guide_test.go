//go:build kafka

package adopt

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

const (
	partitions = 3
	guideTime  = "2027-03-01T09:00:00Z"
)

var (
	yamlBlock = regexp.MustCompile("(?s)```yaml\n# (\\S+)\n(.*?)```")
	indent    = regexp.MustCompile(`(?m)^   `)
	named     = regexp.MustCompile(`((?:--topic |--group |topic: |group: ?)[\w-]+)`)
)

func TestMain(m *testing.M) {
	kafkatest.RunAtOnce(16)
	m.Run()
}

// guide follows the migration guide. It takes files and commands from the page,
// and changes only the brokers, the time, and the ends of topics' and groups' names.
type guide struct {
	kafka *kafkatest.Cluster
	topic string
	time  time.Time // stands for guideTime

	t       *testing.T
	dir     string
	suffix  string
	section string
}

func newGuide(t *testing.T) *guide {
	kafkatest.Binary(t) // built before any traffic flows
	g := &guide{
		kafka: kafkatest.Shared(t), time: time.Now().Add(10 * time.Minute).Truncate(time.Second),
		t: t, dir: t.TempDir(), suffix: kafkatest.Name(""),
	}
	g.topic = "kubernetes" + g.suffix
	g.kafka.CreateTopic(t, g.topic, partitions)
	return g
}

// turnTo goes to the section with the given heading.
func (g *guide) turnTo(heading string) {
	g.t.Helper()
	page, err := os.ReadFile("../../docs/migration.md")
	if err != nil {
		g.t.Fatal(err)
	}
	_, rest, found := strings.Cut(string(page), "\n## "+heading+"\n")
	if !found {
		g.t.Fatalf("the guide has no section %q", heading)
	}
	section, _, _ := strings.Cut(rest, "\n## ")
	g.section = indent.ReplaceAllString(section, "")
}

// says requires that the section has the text, and returns it.
func (g *guide) says(text string) string {
	g.t.Helper()
	if !strings.Contains(g.section, text) {
		g.t.Fatalf("the guide does not say %q", text)
	}
	return text
}

func (g *guide) adapt(text string) string {
	return strings.NewReplacer("kafka:9092", g.kafka.Brokers[0], guideTime, g.time.UTC().Format(time.RFC3339)).
		Replace(named.ReplaceAllString(text, "${1}"+g.suffix))
}

// saveFiles saves the section's files. Edits are pairs of a text and its replacement.
func (g *guide) saveFiles(edits ...string) {
	g.t.Helper()
	for _, block := range yamlBlock.FindAllStringSubmatch(g.section, -1) {
		text := g.adapt(strings.NewReplacer(edits...).Replace(block[2]))
		if err := os.WriteFile(filepath.Join(g.dir, block[1]), []byte(text), 0o600); err != nil {
			g.t.Fatal(err)
		}
	}
}

// args returns the arguments of a command line that the section has.
func (g *guide) args(line string) []string {
	g.t.Helper()
	g.says("\n" + line + "\n")
	args := strings.Fields(g.adapt(line))[1:]
	for i, arg := range args {
		if strings.HasSuffix(arg, ".yaml") {
			args[i] = filepath.Join(g.dir, arg)
		}
	}
	return args
}

func (g *guide) run(line string) rig.Result {
	g.t.Helper()
	return rig.Run(g.t, rig.Command{Args: g.args(line)})
}

// launch starts a `keyfan run` line, and waits for nothing.
func (g *guide) launch(line string, env ...string) *rig.Sidecar {
	g.t.Helper()
	return rig.Launch(g.t, rig.Options{Args: g.args(line)[1:], Env: env})
}

// awaitEnd waits until a group has committed the end of every partition.
func (g *guide) awaitEnd(group string) {
	g.t.Helper()
	ends, err := g.kafka.Admin(g.t).ListEndOffsets(g.t.Context(), g.topic)
	if err != nil {
		g.t.Fatal(err)
	}
	rig.Eventually(g.t, "group "+group+" to commit the end", func() bool {
		commits := g.kafka.Committed(g.t, group+g.suffix, g.topic)
		for p, end := range ends[g.topic] {
			if commits[p].At != end.Offset {
				return false
			}
		}
		return true
	})
}

func requireText(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}
