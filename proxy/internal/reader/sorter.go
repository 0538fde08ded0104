package reader

import (
	"github.com/keyfan/keyfan/filter"
	"github.com/keyfan/keyfan/internal/kafka/batch"
)

// sorter names the stream and the lane of whole records, for one goroutine.
type sorter struct {
	filter *filter.Filter
	view   batch.View
	keys   []byte // the order keys of one chunk, end to end
}

func (s *sorter) stream(r *batch.Record) int { return s.filter.MatchRecord(s.view.Of(r)) }

// ordered fills in a chunk's order keys, which are valid until the next call.
func (s *sorter) ordered(c batch.Chunk) batch.Chunk {
	s.keys = s.keys[:0]
	for i := range c.Matches {
		if m := &c.Matches[i]; s.byField(m.Stream) {
			m.OrderKey = s.orderKey(&m.Record, m.Stream)
		}
	}
	return c
}

func (s *sorter) byField(stream int) bool { return stream >= 0 && !s.filter.Order(stream).ByKey() }

// orderKey returns a batch.Match's OrderKey.
func (s *sorter) orderKey(r *batch.Record, stream int) []byte {
	if !s.byField(stream) {
		return nil
	}
	key := s.filter.Order(stream).Key(s.view.Of(r))
	if len(key) == 0 {
		return key // which may be nil, or empty
	}
	start := len(s.keys)
	s.keys = append(s.keys, key...)
	return s.keys[start:len(s.keys):len(s.keys)]
}
