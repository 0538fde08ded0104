// Package partitioner says on which partition Kafka's common clients put a key.
package partitioner

import (
	"fmt"
	"strings"

	"github.com/segmentio/kafka-go"
)

// Kind is one client's default partitioner. Its number is kept in checkpoints.
type Kind uint8

// The kinds. The zero Kind is none.
const (
	Murmur2 Kind = 1
	CRC32   Kind = 2
	FNV1a   Kind = 3
)

// SpotShare is how many bytes a group leaves unread for each that it fetches to check its partitioner.
const SpotShare = 100

// Kinds lists them all.
var Kinds = []Kind{Murmur2, CRC32, FNV1a}

var kinds = [...]struct {
	name, client, hash string
	balancer           kafka.Balancer
}{
	Murmur2: {"murmur2", "java", "murmur2", kafka.Murmur2Balancer{}},
	CRC32:   {"crc32", "librdkafka", "CRC-32", kafka.CRC32Balancer{}},
	FNV1a:   {"fnv1a", "sarama", "FNV-1a", &kafka.Hash{}},
}

// Parse takes a partitioner's name or its client's, in either case.
func Parse(name string) (Kind, error) {
	for _, k := range Kinds {
		if strings.EqualFold(name, k.String()) || strings.EqualFold(name, k.Client()) {
			return k, nil
		}
	}
	return 0, fmt.Errorf("partitioner %.80q is unknown: write murmur2 or java, crc32 or librdkafka, fnv1a or sarama; `keyfan keys` says which fits a topic", name)
}

func (k Kind) String() string { return kinds[k].name }

// Client names the client whose default this is.
func (k Kind) Client() string { return kinds[k].client }

// Hash is the usual spelling of the hash function's name.
func (k Kind) Hash() string { return kinds[k].hash }

// Layout is a partitioner on a topic of a certain size. It is safe for concurrent use.
type Layout struct {
	balancer   kafka.Balancer
	partitions []int
}

// On returns the layout of a topic with at least one partition.
func (k Kind) On(partitions int) Layout {
	l := Layout{kinds[k].balancer, make([]int, partitions)}
	for i := range l.partitions {
		l.partitions[i] = i
	}
	return l
}

// Size is the number of partitions.
func (l Layout) Size() int { return len(l.partitions) }

// Place returns a key's partition, and allocates nothing. The key must not be
// empty: some clients place those at random.
func (l Layout) Place(key []byte) int32 {
	return int32(l.balancer.Balance(kafka.Message{Key: key}, l.partitions...))
}
