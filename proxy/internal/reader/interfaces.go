package reader

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/proxy/internal/feed"
)

// Partition is the owner of one partition's tasks, which the reader feeds. Each
// call may take the dispatcher's lock, and none may call the reader back.
type Partition interface {
	Scan
	CatchUp
	LogEvents
}

// Scan takes a partition's new records.
type Scan interface {
	// Frontier returns where to scan from, and whether to scan at all.
	Frontier() (from feed.Position, wanted bool)
	// Follows reports whether the records of a scan that begins at from would be taken.
	Follows(from feed.Position) bool
	// Append offers the next records of a scan that began at from. It may be
	// offered records below the frontier again, and leaves those out.
	Append(from feed.Position, c batch.Chunk) (outcome feed.Outcome, frontier int64)
}

// CatchUp takes the records of parked tasks, which are read a second time.
type CatchUp interface {
	// NotifyCatchUp names the channel to signal when WantsCatchUp may be true.
	NotifyCatchUp(chan<- struct{})
	// WantsCatchUp reports whether BeginCatchUp may have a read.
	WantsCatchUp() bool
	// BeginCatchUp returns the next read, which EndCatchUp must end.
	BeginCatchUp() (read feed.CatchUp, ok bool)
	// Refill offers the read's next records, and reports whether more are wanted.
	Refill(from feed.Position, c batch.Chunk) (more bool)
	// EndCatchUp returns how far the read came (exclusive), and the bytes of memory that it filled.
	EndCatchUp(from feed.Position) (to, took int64)
}

// LogEvents is told what the reader learns about a partition's log.
type LogEvents interface {
	// SetEnd gives the last stable offset.
	SetEnd(end int64)
	// SetStopped says why the partition cannot be read, or with "" that it can.
	SetStopped(reason string)
	// Fence makes void the reads under way, because the leader has changed.
	Fence()
	// Truncate says that the log was cut back to an offset.
	Truncate(to int64)
	// Deleted says that Kafka no longer has anything below start.
	Deleted(start int64)
	// Lose counts a redriven task whose record Kafka no longer has.
	Lose()
}

// Fetcher is a wire.Client that is kept for fetches, since a throttle mutes its connections.
type Fetcher interface {
	Fetch(ctx context.Context, broker int32, req *kmsg.FetchRequest, buf *[]byte) (*kmsg.FetchResponse, error)
	Redial(broker int32)
}

// Control is a wire.Client that answers questions about a log.
type Control interface {
	Topic(ctx context.Context, name string) (wire.Topic, error)
	Cluster(ctx context.Context) (wire.Cluster, error)
	wire.OffsetFinder
	Do(ctx context.Context, broker int32, req kmsg.Request) (kmsg.Response, error)
}
