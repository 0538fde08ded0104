//go:build kafka

package adopt

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyfan/keyfan/internal/workload"
	"github.com/keyfan/keyfan/test/rig"
)

const (
	cutoverSection = "From one consumer group to two"
	checkBoth      = "keyfan check cleanup.yaml rest.yaml"
	runCleanup     = "keyfan run --config cleanup.yaml"
	runRest        = "keyfan run --config rest.yaml"
)

func groupOf(r *kgo.Record) string {
	if string(r.Key) == workload.CleanupNodes {
		return "cleanup"
	}
	return "rest"
}

func TestTwoGroupsTakeOverFromAPlainConsumer(t *testing.T) {
	t.Parallel()
	g := newGuide(t)
	tr := g.traffic()
	tr.produce(200, nil)
	stopProducer := tr.keepProducing()
	g.turnTo(cutoverSection)
	stopLegacy := g.startLegacy(tr)
	tr.await("legacy", 200)
	rig.Eventually(t, "a commit of the old group", func() bool { return len(g.kafka.Committed(t, "legacy"+g.suffix, g.topic)) > 0 })

	survey := g.run("keyfan keys --brokers kafka:9092 --topic kubernetes").OK()
	requireText(t, survey, workload.CleanupNodes, workload.AnalyzeNodes, workload.ProcessEvents)
	g.saveFiles()
	g.run(checkBoth).OK()
	stopLegacy()
	handedOver := g.kafka.Committed(t, "legacy"+g.suffix, g.topic)
	tr.produce(100, nil) // so that both groups are sure to begin with a backlog
	cleanup, rest := g.launch(runCleanup), g.launch(runRest)
	tr.work("cleanup", cleanup)
	tr.work("rest", rest)
	tr.await("cleanup", 10)

	cleanup.Restart() // with start still in its file
	tr.await("cleanup", tr.count("cleanup")+2)
	stopProducer()
	g.awaitEnd("cleanup")
	g.awaitEnd("rest")
	tr.requireOnce(func(r *kgo.Record) string {
		if r.Offset < handedOver[r.Partition].At {
			return "legacy"
		}
		return groupOf(r)
	})
}

func TestKeyMovesWhileOneGroupIsFarBehind(t *testing.T) {
	t.Parallel()
	for behind, ahead := range map[string]string{"rest": "cleanup", "cleanup": "rest"} {
		t.Run(behind+" is behind", func(t *testing.T) {
			t.Parallel()
			g := newGuide(t)
			tr := g.traffic()
			const backlog = 2000
			tr.produce(backlog, nil)
			g.turnTo(cutoverSection)
			g.saveFiles("group:legacy", "earliest")
			sidecars := map[string]*rig.Sidecar{
				ahead:  g.launch("keyfan run --config " + ahead + ".yaml"),
				behind: g.launch("keyfan run --config "+behind+".yaml", "KEYFAN_FETCH_RATE=1kB/s"),
			}
			for group, s := range sidecars {
				tr.work(group, s)
				tr.await(group, 1)
			}
			g.awaitEnd(ahead)
			stopProducer := tr.keepProducing()

			g.turnTo("Move a key to another group")
			g.saveFiles()
			g.run(checkBoth).OK()
			changed := g.says("the group's patterns have changed")
			for _, s := range sidecars {
				if strings.Contains(s.Log(), changed) {
					t.Errorf("%q before they did", changed)
				}
				s.Restart()
				s.WaitLog(changed)
			}
			stopProducer()
			tr.produce(400, around(g.time))
			g.awaitEnd(ahead)
			var scanned int64
			for _, p := range sidecars[behind].Self().Partitions {
				scanned += p.Position
			}
			if scanned > backlog/2 {
				t.Fatalf("group %s has scanned %d records, so it is not far behind", behind, scanned)
			}
			sidecars[behind].Options.Env = nil
			sidecars[behind].Restart()
			g.awaitEnd(behind)

			for _, s := range sidecars {
				requireText(t, s.Run(g.args("keyfan status")...).OK(), g.says("UNREAD"), g.says("OLDEST"))
			}
			entry := regexp.MustCompile(`\{pattern: (\S+), since: .*\}`).FindStringSubmatch(g.section)
			g.saveFiles(entry[0], entry[1])
			g.run(checkBoth).OK()
			for group, s := range sidecars {
				s.Restart()
				tr.produce(50, around(g.time.Add(time.Second)))
				g.awaitEnd(group)
			}
			g.awaitEnd("cleanup")
			g.awaitEnd("rest")
			tr.requireOnce(func(r *kgo.Record) string {
				if string(r.Key) == workload.AnalyzeNodes && !r.Timestamp.Before(g.time) {
					return "cleanup"
				}
				return groupOf(r)
			})
		})
	}
}
