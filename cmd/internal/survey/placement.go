package survey

import "github.com/keyfan/keyfan/internal/kafka/partitioner"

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
	partitions int
	candidates []candidate
	pairs      int
}

type candidate struct {
	kind   partitioner.Kind
	layout partitioner.Layout
	fits   int
}

func newPlacement(partitions int) placement {
	p := placement{partitions: partitions}
	for _, kind := range partitioner.Kinds {
		p.candidates = append(p.candidates, candidate{kind: kind, layout: kind.On(partitions)})
	}
	return p
}

func (p *placement) add(key []byte, partition int32) {
	if len(key) == 0 {
		return // these are placed at random
	}
	p.pairs++
	for i := range p.candidates {
		if c := &p.candidates[i]; c.layout.Place(key) == partition {
			c.fits++
		}
	}
}

// fits is empty where there is nothing to go by.
func (p *placement) fits() []Fit {
	fits := []Fit{}
	if p.pairs > 0 && p.partitions > 1 {
		for _, c := range p.candidates {
			fits = append(fits, Fit{c.kind.Client(), c.kind.Hash(), float64(c.fits) / float64(p.pairs)})
		}
	}
	return fits
}

// flag is the value for --partitioner, or "" unless exactly one fits every key.
func (p *placement) flag() (name string) {
	for _, c := range p.candidates {
		if c.fits == p.pairs {
			if name != "" {
				return ""
			}
			name = c.kind.String()
		}
	}
	return name
}

// saving is the share of a topic's bytes that a group saves by reading one partition.
func saving(partition, topic Totals) float64 {
	return (1 - 1.0/partitioner.SpotShare) * (1 - float64(partition.Bytes)/float64(topic.Bytes))
}
