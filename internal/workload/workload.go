// Package workload makes the sample traffic of the topic "kubernetes", whose
// keys are task types: two that are quick and frequent, and one that is slow
// and rare.
package workload

import "fmt"

// The topic and its keys.
const (
	Topic         = "kubernetes"
	AnalyzeNodes  = "kubernetes.analyze-nodes"
	ProcessEvents = "kubernetes.process-events"
	CleanupNodes  = "kubernetes.cleanup-nodes"
)

// Record returns the nth record, counted from 0. The first is a cleanup, as is
// one in every cleanupEvery after it.
func Record(n, cleanupEvery int) (key string, value []byte) {
	switch {
	case n%cleanupEvery == 0:
		return CleanupNodes, fmt.Appendf(nil, `{"n":%d,"pool":"pool-%d","older_than":"720h"}`, n, n/cleanupEvery%3)
	case n%4 == 0:
		return AnalyzeNodes, fmt.Appendf(nil, `{"n":%d,"node":"node-%d"}`, n, n/4%50)
	}
	reasons := [...]string{"Scheduled", "Pulled", "Started", "BackOff", "Killing"}
	return ProcessEvents, fmt.Appendf(nil, `{"n":%d,"pod":"web-%d","reason":%q}`, n, n%200, reasons[n%len(reasons)])
}
