//go:build kafka

package reading

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyfan/keyfan/test/kafkatest"
)

// tap stands between a sidecar and a lone broker, where a test can see and
// change its fetches.
type tap struct {
	// onFetch is called before a fetch goes on to the broker.
	onFetch func(*kmsg.FetchRequest)
	// noEpochs hides the leader epochs, as some Kafka-compatible services have none.
	noEpochs bool

	broker string
	port   int32
}

// start returns the flag that sends a sidecar through the tap.
func (tp tap) start(t *testing.T, k *kafkatest.Cluster) string {
	t.Helper()
	if len(k.Brokers) != 1 {
		t.Fatalf("a tap needs one broker, and there are %d", len(k.Brokers))
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	tp.broker, tp.port = k.Brokers[0], int32(listener.Addr().(*net.TCPAddr).Port)
	var conns sync.WaitGroup
	conns.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			conns.Go(func() { tp.forward(t, near) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		conns.Wait()
	})
	return "--brokers=" + listener.Addr().String()
}

// forward serves one connection, on which keyfan has one request at a time.
func (tp tap) forward(t *testing.T, near net.Conn) {
	defer near.Close()
	far, err := net.Dial("tcp", tp.broker)
	if err != nil {
		t.Error(err)
		return
	}
	defer far.Close()
	defer context.AfterFunc(t.Context(), func() { _, _ = near.Close(), far.Close() })()
	for {
		frame, ok := readFrame(near)
		if !ok {
			return
		}
		req := kmsg.RequestForKey(int16(binary.BigEndian.Uint16(frame)))
		req.SetVersion(int16(binary.BigEndian.Uint16(frame[2:])))
		tags := 0
		if req.IsFlexible() {
			tags = 1
		}
		if fetch, ok := req.(*kmsg.FetchRequest); ok {
			clientID := int(binary.BigEndian.Uint16(frame[8:]))
			frame = rewrite(t, frame, 10+clientID+tags, fetch, func() { tp.onFetch(fetch) })
		}
		writeFrame(far, frame)
		if frame, ok = readFrame(far); !ok {
			return
		}
		switch resp := req.ResponseKind().(type) {
		case *kmsg.FindCoordinatorResponse:
			frame = rewrite(t, frame, 4+tags, resp, func() { resp.Port = tp.port })
		case *kmsg.MetadataResponse:
			frame = rewrite(t, frame, 4+tags, resp, func() { tp.editMetadata(resp) })
		}
		writeFrame(near, frame)
	}
}

func (tp tap) editMetadata(resp *kmsg.MetadataResponse) {
	for i := range resp.Brokers {
		resp.Brokers[i].Port = tp.port
	}
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			if tp.noEpochs {
				topic.Partitions[i].LeaderEpoch = -1
			}
		}
	}
}

type message interface {
	ReadFrom([]byte) error
	AppendTo([]byte) []byte
}

// rewrite decodes what follows a frame's header into m, and encodes it again after edit.
func rewrite(t *testing.T, frame []byte, header int, m message, edit func()) []byte {
	if err := m.ReadFrom(frame[header:]); err != nil {
		t.Errorf("decode a %T: %v", m, err)
		return frame
	}
	edit()
	return m.AppendTo(slices.Clone(frame[:header]))
}

func readFrame(r io.Reader) (frame []byte, ok bool) {
	var size uint32
	if binary.Read(r, binary.BigEndian, &size) != nil {
		return nil, false
	}
	frame = make([]byte, size)
	_, err := io.ReadFull(r, frame)
	return frame, err == nil
}

func writeFrame(w io.Writer, frame []byte) {
	// The next read fails too.
	_, _ = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
}
