package api

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sys/unix"

	"github.com/keyfan/keyfan/proxy/internal/work"
	"github.com/keyfan/keyfan/proxy/internal/work/worktest"
)

// benchTasks have 200-byte JSON values. The body is a pull that acks them all.
func benchTasks(n int) (tasks []work.Task, body string) {
	ids := make([]string, n)
	for i := range n {
		value := fmt.Sprintf(`{"id":%d,"type":"cleanup-nodes","cluster":"production-eu-west-1","node":"pool-a-%06d",`+
			`"labels":{"team":"platform","tier":"batch"},"dry_run":false,"note":"`, i, i*7919%1e6)
		value += strings.Repeat("x", 198-len(value)) + `"}`
		task := worktest.Task(int64(1e7+i), []byte("kubernetes.cleanup-nodes"), []byte(value))
		task.Timestamp += int64(i) * 10
		tasks, ids[i] = append(tasks, task), task.ID.String()
	}
	return tasks, fmt.Sprintf(`{"max":%d,"ack":["%s"]}`, n, strings.Join(ids, `","`))
}

// BenchmarkTask is what the API adds to each task at 500 a pull: encoding it and parsing its id.
func BenchmarkTask(b *testing.B) {
	tasks, text := benchTasks(500)
	body := []byte(text)
	var c call
	b.ReportAllocs()
	start := cpuTime(b)
	for b.Loop() {
		r, err := parsePull(body, c.idRoom(body))
		check(b, err)
		c.reply.begin()
		if writeTasks(&c.reply, tasks, false, maxReply) != len(r.ack) {
			b.Fatal("tasks were left out")
		}
		c.reply.end()
	}
	b.ReportMetric(float64(cpuTime(b)-start)/float64(b.N*len(tasks)), "cpu-ns/task")
}

func cpuTime(b *testing.B) time.Duration {
	var usage unix.Rusage
	check(b, unix.Getrusage(unix.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkRoundTrip pulls one task and acks the last, over the socket, from a
// sidecar that does no work. It takes turns with an empty fasthttp handler, so
// that both meet the same noise, and reports the ratio of their round trips.
func BenchmarkRoundTrip(b *testing.B) {
	tasks, body := benchTasks(1)
	pull := connect(b, &worktest.Sidecar{OnPull: func(_ context.Context, p work.Pull) ([]work.Task, error) {
		if p.Gone() {
			return nil, nil
		}
		return tasks, nil
	}})

	ln, err := new(net.ListenConfig).Listen(b.Context(), "unix", socketPath(b))
	check(b, err)
	defer func() { check(b, ln.Close()) }()
	empty := dial(b, ln.Addr())
	accepted, err := ln.Accept()
	check(b, err)
	server := fasthttp.Server{Handler: func(*fasthttp.RequestCtx) {}, NoDefaultDate: true}
	go func() { _ = server.ServeConn(accepted) }()

	request := fmt.Appendf(nil, "POST /v1/pull HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	buf := make([]byte, 4096)
	const turn = 100
	trips := func(c *client, end string) time.Duration {
		check(b, c.SetDeadline(time.Time{}))
		start := time.Now()
		for range turn {
			_, err := c.Write(request)
			n, readErr := c.Read(buf)
			if err != nil || readErr != nil || !bytes.HasSuffix(buf[:n], []byte(end)) {
				b.Fatalf("got %q, %v, %v", buf[:n], err, readErr)
			}
		}
		return time.Since(start)
	}
	var ours, theirs time.Duration
	for b.Loop() {
		ours += trips(pull, `60}],"lost":[]}`+"\n")
		theirs += trips(empty, "\r\n\r\n")
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(ours.Nanoseconds())/float64(b.N*turn), "ns/pull")
	b.ReportMetric(float64(theirs.Nanoseconds())/float64(b.N*turn), "ns/empty")
	b.ReportMetric(100*theirs.Seconds()/ours.Seconds(), "%-of-empty")
}
