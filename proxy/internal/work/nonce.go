package work

// NewNonce returns an ID's nonce. It has 40 random bits. The rest let a ledger that
// never saw the lease check a claim: 8 for the stream, and 16 of the record's
// timestamp, which tell it from a record that took its offset after the log was cut back.
func NewNonce(random uint64, stream int, timestamp int64) uint64 {
	return max(random>>24, 1)<<24 | uint64(uint8(stream))<<16 | uint64(uint16(timestamp))
}

// Stream is the index of the stream that gave the lease.
func (id ID) Stream() int { return int(uint8(id.Nonce >> 16)) }

// Fits reports whether the lease may be of a record with that timestamp.
func (id ID) Fits(timestamp int64) bool { return uint16(id.Nonce) == uint16(timestamp) }
