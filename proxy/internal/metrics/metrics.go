// Package metrics derives a sidecar's Prometheus metrics from its status. They
// are computed at each scrape, so a partition's series vanish when it moves.
package metrics

import (
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/keyfan/keyfan/internal/status"
)

// NewRegistry returns the metrics of one sidecar, with those of the Go runtime
// and the process. It calls self once for each scrape.
func NewRegistry(group, topic string, self func() status.Member) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collector{self: self, families: families(group, topic)},
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return registry
}

// family is one metric: a counter if its name ends in _total, else a gauge.
type family struct {
	desc    *prometheus.Desc
	kind    prometheus.ValueType
	samples func(*status.Member, emit)
}

// emit reports one sample, with a value for each of its family's labels.
type emit func(value float64, labels ...string)

func newFamily(name, help string, labels []string, samples func(*status.Member, emit)) family {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	return family{prometheus.NewDesc("keyfan_"+name, help, labels, nil), kind, samples}
}

func perMember(name, help string, value func(*status.Member) int64) family {
	return newFamily(name, help, nil, func(m *status.Member, emit emit) { emit(float64(value(m))) })
}

func perStream[N int64 | float64](name, help string, value func(status.Stream) N) family {
	return newFamily(name, help, []string{"stream"}, func(m *status.Member, emit emit) {
		for _, s := range m.Streams {
			emit(float64(value(s)), s.Name)
		}
	})
}

func perBroker(name, help string, value func(status.Broker) float64) family {
	return newFamily(name, help, []string{"broker"}, func(m *status.Member, emit emit) {
		for _, b := range m.Brokers {
			emit(value(b), strconv.Itoa(int(b.ID)))
		}
	})
}

// perPartition leaves out a negative value, which is one not known yet.
func perPartition(name, help string, value func(status.Partition) int64) family {
	return newFamily(name, help, []string{"topic", "partition"}, func(m *status.Member, emit emit) {
		for _, p := range m.Partitions {
			if v := value(p); v >= 0 {
				emit(float64(v), p.Topic, strconv.Itoa(int(p.Partition)))
			}
		}
	})
}

type collector struct {
	self     func() status.Member
	families []family
}

func (c collector) Describe(out chan<- *prometheus.Desc) {
	for _, f := range c.families {
		out <- f.desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	self := c.self()
	for _, f := range c.families {
		f.samples(&self, func(value float64, labels ...string) {
			for i, label := range labels {
				labels[i] = strings.ToValidUTF8(label, "\ufffd") // Prometheus takes nothing else
			}
			out <- prometheus.MustNewConstMetric(f.desc, f.kind, value, labels...)
		})
	}
}
