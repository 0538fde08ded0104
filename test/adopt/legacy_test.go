//go:build kafka

package adopt

import (
	"bufio"
	"encoding/json"
	"syscall"
)

// startLegacy runs the old group: Kafka's own Java consumer.
func (g *guide) startLegacy(tr *traffic) (stop func()) {
	g.t.Helper()
	cmd := g.kafka.ToolCommand(g.t, "VerifiableConsumer", "--topic", g.topic, "--group-id", "legacy"+g.suffix, "--reset-policy", "earliest", "--verbose")
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		g.t.Fatal(err)
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			var event struct {
				Name      string
				Partition int32
				Offset    int64
			}
			if json.Unmarshal(lines.Bytes(), &event) == nil && event.Name == "record_data" {
				tr.note("legacy", place{event.Partition, event.Offset})
			}
		}
		_ = cmd.Wait() // the JVM reports the signal
	}()
	return func() {
		g.t.Helper()
		if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
			g.t.Fatal(err)
		}
		<-ended
		args := g.args("kafka-consumer-groups.sh --bootstrap-server kafka:9092 --describe --state --group legacy")
		requireText(g.t, g.kafka.Tool(g.t, "consumer.group.ConsumerGroupCommand", args[2:]...), g.says("Empty"))
	}
}
