package buffer

import "time"

// rules is every threshold of this package. Sizes are bytes.
type rules struct {
	// limit is what records and bookkeeping may take together.
	limit int64
	// bookkeeping is what lanes and open tasks may take. Unlike records, they
	// mostly cannot be parked.
	bookkeeping int64
	// reserve is divided among the streams, and each may take its part whatever
	// the others hold, so that none can starve another.
	reserve int64

	// resumeAt is the use at which a waiting scan goes on, and up to which a read
	// that nobody waits for may load. The gap to limit makes each step worth a fetch.
	resumeAt int64
	// shedTo and shedBookkeepingTo are the use that parking aims at, so that it is rare.
	shedTo, shedBookkeepingTo int64
	// longList is the size past which a list gives up tasks before blocked lanes do.
	longList int64
	// compactAt is the waste in blocks that is worth copying their records.
	compactAt int64

	// refills is divided among the parked lists, so that few of them get large refills.
	refills int64
	// leastRead and mostRead bound what one catch-up read should fill: less is not
	// worth a fetch, and more would not fit beside what is loaded.
	leastRead, mostRead int64
	// fairRead is what a read out of turn fills while one pass is filling the spill.
	fairRead int64
	// index is what remembering the spill's extents may take.
	index int64
	// failed is what the open tasks that do not run may take. They cannot be parked.
	failed int64
	// ahead is what the lanes may take that pulls by key have put ahead of their stream.
	ahead int64
}

func rulesFor(limit int64) rules {
	sixteenth := limit / 16
	return rules{
		limit: limit, bookkeeping: 8 * sixteenth, reserve: min(2*sixteenth, 2<<20),
		resumeAt: 14 * sixteenth, shedTo: 12 * sixteenth, shedBookkeepingTo: 6 * sixteenth,
		longList: sixteenth, compactAt: 2 * sixteenth,
		refills: 8 * sixteenth, leastRead: sixteenth, mostRead: 4 * sixteenth, fairRead: sixteenth / 16,
		index: 4 * sixteenth, failed: sixteenth, ahead: sixteenth,
	}
}

// blockSize is small enough that the streams' half-filled blocks hardly count.
func (r *rules) blockSize() int { return int(min(r.limit/64, 32<<10)) }

// A full buffer holds the scan back until a pull finds nothing, or it has been held
// back for too long: a key further on must not wait for the backlog before it.
const (
	// Patience is too long. Waits that follow each other within it count as one.
	Patience = 3 * time.Second
	// Where going on costs a second read and not a write to disk, such a series may last
	// longer, while the scan is on course to reach the log's end within catchUpWithin.
	catchUpWithin = 30 * time.Second
	// failingHold is how long a failing key waits while too many tasks have failed.
	failingHold = time.Second
	// fairEvery says that one read in so many serves whoever has waited longest.
	// Reads that fill the spill serve everybody on their way, and need fewer of those.
	fairEvery, fairEveryWithSpill = 4, 16
	// One in spillReserveParts of the spill is kept for tasks that lie before spilled
	// ones. Parking those would throw the spilled ones away.
	spillReserveParts = 16
	// shedRest follows a Shed that freed too little for the spill's reads. Memory is then
	// full of tasks that workers can take, and looking through all lanes again is no use.
	shedRest = 100 * time.Millisecond
	// diskBatch is about how many bytes are written or read between two looks at
	// what is most urgent.
	diskBatch = 1 << 20
	// A moving list is refilled when it is down to one in lowParts of a refill. A
	// refill that lacks less than one in refillParts is not worth another read.
	lowParts, refillParts = 4, 8
)

// What a lane and an open task take, with their share of maps and slack.
const (
	laneCost = 400
	taskCost = 224
)
