package block

// PageSize is the unit in which the spill's file is used.
const PageSize = 4096

// An extent is closed once it has leastExtent bytes, or up to mostExtent where much
// is spilled at once. extentCost is the memory that remembering one takes.
const (
	leastExtent = 32 << 10
	mostExtent  = 256 << 10
	extentCost  = 176
)

// Extent is some tasks that are written to the spill, and read back, as one.
// Its data is that of Ref followed by Pieces.
type Extent struct {
	Ref    any      // what the disk's owner needs to read the part that is written, or nil
	Pieces [][]byte // the part that is not
	Owner  any      // whatever was passed when it was spilled

	Busy    bool // the disk's owner is working on it, so it takes no more tasks
	Dropped bool // its tasks are no longer in the spill

	tasks, bytes, unwritten int32
	first, last, stamp      int64 // offsets, both inclusive, and the first timestamp
	account                 *Account
}

// Bytes is the size of its tasks.
func (e *Extent) Bytes() int64 { return int64(e.bytes) }

// First is the offset of its first task.
func (e *Extent) First() int64 { return e.first }

func pages(bytes int32) int64 { return (int64(bytes) + PageSize - 1) / PageSize * PageSize }

func (a *Account) newExtent(t Task, owner any) *Extent {
	a.remember(extentCost)
	a.store.Index += extentCost
	return &Extent{Owner: owner, first: t.Offset(), stamp: t.Timestamp(), account: a}
}

// add copies nothing: a block's bytes never change, and Pieces keeps them alive.
func (e *Extent) add(t Task) {
	s, data := e.account.store, t.bytes()
	if e.Pieces == nil {
		s.Unwritten = append(s.Unwritten, e)
	}
	if n := len(e.Pieces) - 1; n >= 0 && len(e.Pieces[n]) < cap(e.Pieces[n]) && &e.Pieces[n][:len(e.Pieces[n])+1][len(e.Pieces[n])] == &data[0] {
		e.Pieces[n] = e.Pieces[n][:len(e.Pieces[n])+len(data)] // it follows on in the same block
	} else {
		e.Pieces = append(e.Pieces, data)
	}
	size := int32(len(data))
	s.OnDisk += pages(e.bytes+size) - pages(e.bytes)
	s.Writing += int64(size)
	e.tasks, e.bytes, e.unwritten, e.last = e.tasks+1, e.bytes+size, e.unwritten+size, t.Offset()
}

// Written notes that ref now has all of the extent's data.
func (e *Extent) Written(ref any) {
	s := e.account.store
	s.Writing -= int64(e.unwritten)
	if e.Ref, e.Pieces, e.unwritten, e.Busy = ref, nil, 0, false; e.Dropped {
		e.free()
	}
}

// Read notes that the disk's owner has read the extent, and written none of it.
func (e *Extent) Read() {
	if e.Busy = false; e.Dropped {
		e.free()
	} else if s := e.account.store; e.Pieces != nil {
		s.Unwritten = append(s.Unwritten, e) // in case that it stays
	}
}

// Drop gives an extent up. That of a list goes only through the list.
func (e *Extent) Drop() {
	s := e.account.store
	e.account.remember(-extentCost)
	s.Index -= extentCost
	s.OnDisk -= pages(e.bytes)
	s.Writing -= int64(e.unwritten)
	if e.Pieces, e.unwritten, e.Dropped = nil, 0, true; !e.Busy {
		e.free()
	}
}

func (e *Extent) free() {
	if s := e.account.store; e.Ref != nil {
		s.Unused, e.Ref = append(s.Unused, e.Ref), nil
	}
}

// load turns the data of an extent into a block, and drops the extent.
func (e *Extent) load(data []byte) span {
	b := &block{data: data, store: e.account.store, stream: e.account.stream, own: true}
	b.use(len(data))
	e.Drop()
	return span{b, 0, int32(len(data))}
}

// Spill moves a task that is in no list to an extent of its own.
func (a *Account) Spill(t *Task, owner any) *Extent {
	e := a.newExtent(*t, owner)
	e.add(*t)
	t.Release()
	return e
}

// Task undoes Account.Spill, given the extent's data.
func (e *Extent) Task(data []byte) Task { return Task{e.load(data)} }
