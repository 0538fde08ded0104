//go:build !kafka

package core

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyfan/keyfan/test/kafkatest"
)

func newOwnCluster(t *testing.T) *ownCluster {
	opts := []kfake.Opt{kfake.Ports(kafkatest.FreePort(t), kafkatest.FreePort(t)), kfake.DataDir(t.TempDir())}
	k := &ownCluster{Cluster: kafkatest.Embedded(t, opts...)}
	k.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.OffsetMetadataTooLarge, Count: -1, When: func(r kmsg.Request) bool {
		for _, topic := range r.(*kmsg.OffsetCommitRequest).Topics {
			for _, p := range topic.Partitions {
				if p.Metadata != nil && len(*p.Metadata) > smallMetadata {
					return true
				}
			}
		}
		return false
	}})
	k.moveLeader = func(t *testing.T, topic string) {
		check(t, k.Fake.MoveTopicPartition(topic, 0, 1-k.Fake.LeaderFor(topic, 0)))
	}
	k.stop = func(*testing.T) { k.Fake.Close() }
	k.start = func(*testing.T) { *k.Cluster = *kafkatest.Embedded(t, opts...) }
	return k
}
