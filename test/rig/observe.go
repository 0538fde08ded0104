package rig

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/keyfan/keyfan/internal/status"
	"github.com/keyfan/keyfan/test/kafkatest"
)

// Status is the group as this sidecar sees it.
func (s *Sidecar) Status() status.Group {
	s.t.Helper()
	var group status.Group
	check(s.t, s.Call(http.MethodGet, "/v1/status", nil, &group))
	return group
}

// Self is this sidecar's own part of Status.
func (s *Sidecar) Self() status.Member {
	s.t.Helper()
	return s.Status().Members[0]
}

// Get fetches a path of the admin port.
func (s *Sidecar) Get(path string) (code int, body string) {
	s.t.Helper()
	client := http.Client{Timeout: kafkatest.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Get("http://" + s.Admin + path)
	check(s.t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	check(s.t, err)
	return resp.StatusCode, string(data)
}

// Series scrapes the values of a metric's series that have all the given
// labels, each written as in the exposition: `stream="default"`.
func (s *Sidecar) Series(name string, labels ...string) []float64 {
	s.t.Helper()
	code, body := s.Get("/metrics")
	if code != http.StatusOK {
		s.t.Fatalf("/metrics answered %d: %s", code, body)
	}
	var values []float64
	for line := range strings.Lines(body) {
		if !strings.HasPrefix(line, name+"{") && !strings.HasPrefix(line, name+" ") ||
			slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) }) {
			continue
		}
		fields := strings.Fields(line)
		value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
		check(s.t, err)
		values = append(values, value)
	}
	return values
}

// Metric is the sum of Series, and fails the test where there is none.
func (s *Sidecar) Metric(name string, labels ...string) float64 {
	s.t.Helper()
	values := s.Series(name, labels...)
	if len(values) == 0 {
		s.t.Fatalf("no series %s%v", name, labels)
	}
	return sum(values)
}

// WaitMetric waits until there are such series and their sum is want.
func (s *Sidecar) WaitMetric(want float64, name string, labels ...string) {
	s.t.Helper()
	var values []float64
	reached := false
	defer func() {
		if !reached {
			s.t.Logf("%s%v was last %v", name, labels, values)
		}
	}()
	s.await(fmt.Sprintf("%s%v to be %v", name, labels, want), func() bool {
		values = s.Series(name, labels...)
		reached = len(values) > 0 && sum(values) == want
		return reached
	})
}

// WaitSettled waits until each of the sidecars knows the others and no more,
// and they own the topic's partitions in even shares.
func (g *Group) WaitSettled(partitions int, sidecars ...*Sidecar) {
	g.t.Helper()
	Eventually(g.t, "the group to settle", func() bool {
		total := 0
		for _, s := range sidecars {
			members := s.Status().Members
			owned := 0
			for _, p := range members[0].Partitions {
				if p.Topic == g.Topic {
					owned++
				}
			}
			if members[0].State != status.Joined || len(members) != len(sidecars) || owned < partitions/len(sidecars) {
				return false
			}
			total += owned
		}
		return total == partitions
	})
}

func sum(values []float64) (total float64) {
	for _, v := range values {
		total += v
	}
	return total
}
