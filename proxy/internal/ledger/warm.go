package ledger

import (
	"runtime"

	"github.com/keyfan/keyfan/proxy/internal/block"
)

// Behind a backlog, records and lanes have long left the CPU's cache when their turn
// comes. Fetching many at once takes little longer than one. Nothing here changes a result.

// warmAtOnce is how many are fetched together.
const warmAtOnce = 32

// warmTurns fetches the next records of the lanes in turn, and returns how many.
func (s *Stream) warmTurns() (count int) {
	var lists [warmAtOnce]*block.List
	for n := range s.ready.All() {
		if lists[count], count = &n.Waiting, count+1; count == len(lists) {
			break
		}
	}
	block.Warm(lists[:count])
	return count
}

// warmRest fetches the lanes of the tasks that the horizon passes next, and returns how many.
func (s *Stream) warmRest() (count int) {
	var hashes [warmAtOnce]uint64
	for t := range s.Rest.All() {
		if hashes[count], count = t.Hash(), count+1; count == len(hashes) {
			break
		}
	}
	var lanes [warmAtOnce]*Lane
	for i, hash := range hashes[:count] {
		lanes[i] = s.lanes.Get(hash)
	}
	for _, n := range lanes[:count] {
		runtime.KeepAlive(*n) // which copies it
	}
	return count
}
