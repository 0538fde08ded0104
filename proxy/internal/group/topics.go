package group

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/internal/wake"
)

// topicInterval is how often topics, and a group of other consumers, are looked at.
const topicInterval = 2 * time.Second

// topicSizes tracks how many partitions topics have. A missing topic has none.
type topicSizes struct {
	client *wire.Client
	last   sync.Map // topic to the size last seen

	mu    sync.Mutex
	basis map[string]int // what this member assigned by; nil unless it leads
}

// size looks a topic up, and falls back on the last answer.
func (s *topicSizes) size(ctx context.Context, name string) (size int, known bool, err error) {
	topic, err := s.client.Topic(ctx, name)
	if err == nil || errors.Is(err, wire.UnknownTopicOrPartition) {
		s.last.Store(name, len(topic.Partitions))
	}
	last, known := s.last.Load(name)
	size, _ = last.(int)
	return size, known, err
}

func (s *topicSizes) assigned(basis map[string]int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.basis = basis
}

func (s *topicSizes) assignedBy() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.basis
}

// watchTopics reports a topic that cannot be read. In the leader, it starts a
// rebalance when a topic appears, grows or goes.
func (m *Member) watchTopics(t *term) {
	for live := true; live; live = wake.After(t.ctx, topicInterval) {
		ctx, cancel := context.WithTimeout(t.ctx, requestTimeout)
		at, basis := t.standing(), m.topics.assignedBy()
		own, ownKnown, err := m.topics.size(ctx, m.cfg.Topic)
		if t.ctx.Err() == nil {
			m.cfg.Trouble.Await("topic", err)
		}
		for topic, assigned := range basis {
			size, known := own, ownKnown
			if topic != m.cfg.Topic {
				size, known, _ = m.topics.size(ctx, topic) // whoever uses it reports on it
			}
			if known && size != assigned && !at.joining && t.standing() == at {
				m.cfg.Log.Info("the number of partitions changed", "topic", topic, "from", assigned, "to", size)
				t.rejoin()
			}
		}
		cancel()
	}
}
