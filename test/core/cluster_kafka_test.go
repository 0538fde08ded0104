//go:build kafka

package core

import (
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

func newOwnCluster(t *testing.T) *ownCluster {
	k := &ownCluster{Cluster: kafkatest.Start(t, kafkatest.Options{
		Brokers: 2, Properties: map[string]string{"offset.metadata.max.bytes": strconv.Itoa(smallMetadata)},
	})}
	k.moveLeader = func(t *testing.T, topic string) {
		leader := func() int32 {
			metadata, err := k.Admin(t).Metadata(t.Context(), topic)
			check(t, err)
			return metadata.Topics[topic].Partitions[0].Leader
		}
		next := 1 - leader()
		var move kadm.AlterPartitionAssignmentsReq
		move.Assign(topic, 0, []int32{next})
		moved, err := k.Admin(t).AlterPartitionAssignments(t.Context(), move)
		check(t, err)
		check(t, moved.Error())
		rig.Eventually(t, "the new leader", func() bool { return leader() == next })
	}
	k.stop = func(*testing.T) { k.Kill(0); k.Kill(1) }
	k.start = func(t *testing.T) { k.Restart(t, 0, 1) }
	return k
}
