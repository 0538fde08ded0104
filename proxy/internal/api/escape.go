package api

import (
	"encoding/binary"
	"slices"

	"github.com/go-faster/jx"
)

// spellings has, for each byte, its form in a JSON string: up to six bytes from
// the low end, and their count in the top byte. The forms are the library's.
var spellings = func() (table [256]uint64) {
	for b := range table {
		var w jx.Writer
		w.ByteStr([]byte{byte(b)})
		var form [8]byte
		form[7] = byte(copy(form[:], w.Buf[1:len(w.Buf)-1]))
		table[b] = binary.LittleEndian.Uint64(form[:])
	}
	return table
}()

// appendText appends UTF-8 as a JSON string. Values are mostly JSON themselves,
// with a quote every few bytes, and there a library's search for the next byte
// to escape took half of a task's time. This loop never branches on the data.
func appendText(dst, text []byte) []byte {
	dst = append(dst, '"')
	for len(text) > 0 {
		piece := text[:min(len(text), 256)] // so that the room made for the worst case stays small
		text = text[len(piece):]
		dst = slices.Grow(dst, 6*len(piece)+2)
		room, n := dst[:cap(dst)], len(dst)
		for _, b := range piece {
			form := spellings[b]
			binary.LittleEndian.PutUint64(room[n:n+8:n+8], form)
			n += int(form >> 56)
		}
		dst = room[:n]
	}
	return append(dst, '"')
}
