//go:build kafka

package main

import (
	"encoding/json"
	"encoding/xml"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/keyfan/keyfan/test/kafkatest"
)

// The figures mean nothing at this size. Each run checks its own counts.
func TestEachKindOfRunCompletes(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -race") // so that the peers share this build's cache
	}
	cluster := kafkatest.Shared(t)
	o := options{
		brokers: strings.Join(cluster.Brokers, ","), keyfan: kafkatest.Binary(t), peersOff: true,
		rows: []string{"lz4", "deliver", "strict", "latency", "idle", "memory"}, runs: 1, records: leastRecords,
		chart: filepath.Join(t.TempDir(), "chart.svg"),
	}
	var out strings.Builder
	if err := run(t.Context(), o, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	if got := strings.Count(out.String(), "| met |") + strings.Count(out.String(), "| **missed** |"); got != 7 {
		t.Errorf("%d targets were judged, want 7:\n%s", got, &out)
	}
	svg, err := os.ReadFile(o.chart)
	if err == nil {
		err = xml.Unmarshal(svg, new(struct{}))
	}
	if err != nil || strings.Contains(string(svg), "%!") {
		t.Errorf("the chart is malformed: %v\n%s", err, svg)
	}
}

func TestValuesAreJSONOfTheStatedSize(t *testing.T) {
	for _, size := range []int{100, 200, 10 << 10} {
		if v := value(rand.New(rand.NewPCG(1, 1)), size); len(v) != size || !json.Valid(v) {
			t.Errorf("size %d gave %d bytes: %s", size, len(v), v)
		}
	}
}
