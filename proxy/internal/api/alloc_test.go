//go:build !race

package api

import (
	"bytes"
	"context"
	"fmt"
	"testing"

	"github.com/keyfan/keyfan/proxy/internal/work"
	"github.com/keyfan/keyfan/proxy/internal/work/worktest"
)

// acking is a sidecar that allocates nothing.
type acking struct{ *worktest.Sidecar }

func (acking) Settle(context.Context, work.Settle) ([]work.ID, error) { return nil, nil }

// The race detector makes pools drop what they are given, so it has no part in this.
func TestDeliveringAllocatesNothing(t *testing.T) {
	for _, n := range []int{1, 500, 1500} {
		tasks, body := benchTasks(n)
		c := connect(t, acking{serving(tasks...)})
		request := fmt.Appendf(nil, "POST /v1/pull HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
		reply := make([]byte, maxReply)
		allocations := testing.AllocsPerRun(50, func() {
			_, err := c.Write(request)
			for got := 0; err == nil && !bytes.HasSuffix(reply[:got], []byte(`60}],"lost":[]}`+"\n")); {
				var more int
				more, err = c.Read(reply[got:])
				got += more
			}
			check(t, err)
		})
		if allocations > 0 {
			t.Errorf("a pull that acks and delivers %d tasks allocates %v times", n, allocations)
		}
	}
}
