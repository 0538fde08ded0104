package survey

import "github.com/segmentio/kafka-go"

// Fit says how well a producer's default partitioner explains where the keys are.
type Fit struct {
	Partitioner string `json:"partitioner"` // java, librdkafka or sarama
	Hash        string `json:"hash"`
	// Share is the part of the pairs of key and partition that it gives. A
	// wrong partitioner still gets about one in as many as there are partitions.
	Share float64 `json:"share"`
}

// placement tries each partitioner on each pair of key and partition.
type placement struct {
	partitions []int
	candidates []candidate
	pairs      int
}

type candidate struct {
	name, hash string
	balancer   kafka.Balancer
	fits       int
}

func newPlacement(partitions int) placement {
	p := placement{candidates: []candidate{
		{name: "java", hash: "murmur2", balancer: kafka.Murmur2Balancer{}},
		{name: "librdkafka", hash: "CRC-32", balancer: kafka.CRC32Balancer{}},
		{name: "sarama", hash: "FNV-1a", balancer: &kafka.Hash{}},
	}}
	for i := range partitions {
		p.partitions = append(p.partitions, i)
	}
	return p
}

func (p *placement) add(key []byte, partition int32) {
	if len(key) == 0 {
		return // these are placed at random
	}
	p.pairs++
	for i := range p.candidates {
		if c := &p.candidates[i]; c.balancer.Balance(kafka.Message{Key: key}, p.partitions...) == int(partition) {
			c.fits++
		}
	}
}

// fits is empty where there is nothing to go by.
func (p *placement) fits() []Fit {
	fits := []Fit{}
	if p.pairs > 0 && len(p.partitions) > 1 {
		for _, c := range p.candidates {
			fits = append(fits, Fit{c.name, c.hash, float64(c.fits) / float64(p.pairs)})
		}
	}
	return fits
}
