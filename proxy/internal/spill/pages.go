package spill

import (
	"math"
	"math/bits"
)

// run is a stretch of adjacent pages.
type run struct{ first, count uint32 }

func (r run) offset() int64 { return int64(r.first) * pageSize }
func (r run) size() int     { return int(r.count) * pageSize }

// pages says which pages of the file are taken. The lowest free ones go first,
// so the file is never longer than the most that it has held at once.
type pages struct {
	taken []uint64 // a bit for each page; pages past its end are free
	full  int      // no word of taken below this one has a free page
	used  int      // the number of bits set
}

// take returns the lowest count free pages, in order, as few runs as they make.
func (p *pages) take(count int) []run {
	var runs []run
	for range count {
		runs = extend(runs, run{p.takeOne(), 1})
	}
	return runs
}

// extend appends runs, and makes one of those that adjoin.
func extend(runs []run, more ...run) []run {
	for _, r := range more {
		if last := len(runs) - 1; last >= 0 && runs[last].first+runs[last].count == r.first {
			runs[last].count += r.count
		} else {
			runs = append(runs, r)
		}
	}
	return runs
}

func (p *pages) takeOne() uint32 {
	for p.full < len(p.taken) && p.taken[p.full] == math.MaxUint64 {
		p.full++
	}
	if p.full == len(p.taken) {
		p.taken = append(p.taken, 0)
	}
	bit := bits.TrailingZeros64(^p.taken[p.full])
	p.taken[p.full] |= 1 << bit
	p.used++
	return uint32(p.full*64 + bit)
}

func (p *pages) give(runs []run) {
	for _, r := range runs {
		for page := r.first; page < r.first+r.count; page++ {
			p.taken[page/64] &^= 1 << (page % 64)
		}
		p.used -= int(r.count)
		p.full = min(p.full, int(r.first/64))
	}
}
