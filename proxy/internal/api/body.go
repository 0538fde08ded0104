package api

import (
	"io"
	"sync"

	"github.com/go-faster/jx"
)

const pageSize = 64 << 10

type page [pageSize]byte

var (
	pages   = sync.Pool{New: func() any { return new(page) }}
	writers = sync.Pool{New: func() any { return new(jx.Writer) }}
)

// body is the JSON of a reply. It is kept in pages of one size, so that a reply
// takes little more than its length, and the next can use the same memory.
type body struct {
	// text is what has yet to move into pages. It is nil unless the body is being made.
	text  *jx.Writer
	pages []*page
	paged int // bytes in pages
	read  int // of those
}

// begin empties the body, and returns where to write it.
func (b *body) begin() *jx.Writer {
	b.free()
	b.text = writers.Get().(*jx.Writer)
	return b.text
}

func (b *body) size() int { return b.paged + len(b.text.Buf) }

// flush moves the text so far into pages.
func (b *body) flush() {
	for text := b.text.Buf; len(text) > 0; {
		if b.paged == len(b.pages)*pageSize {
			b.pages = append(b.pages, pages.Get().(*page))
		}
		n := copy(b.pages[len(b.pages)-1][b.paged%pageSize:], text)
		text, b.paged = text[n:], b.paged+n
	}
	b.text.Reset()
}

// end makes the body ready to be read.
func (b *body) end() {
	b.flush()
	writers.Put(b.text)
	b.text = nil
}

// free gives up the body's pages.
func (b *body) free() {
	for _, p := range b.pages {
		pages.Put(p)
	}
	clear(b.pages)
	*b = body{pages: b.pages[:0]}
}

// unread is the rest of the page that is being read.
func (b *body) unread() []byte {
	if b.read == b.paged {
		return nil
	}
	rest := b.pages[b.read/pageSize][b.read%pageSize:]
	return rest[:min(len(rest), b.paged-b.read)]
}

func (b *body) Read(p []byte) (int, error) {
	if b.read == b.paged {
		return 0, io.EOF
	}
	n := copy(p, b.unread())
	b.read += n
	return n, nil
}

// WriteTo spares fasthttp a copy through its own small buffer.
func (b *body) WriteTo(w io.Writer) (written int64, err error) {
	for b.read < b.paged && err == nil {
		var n int
		n, err = w.Write(b.unread())
		b.read, written = b.read+n, written+int64(n)
	}
	return written, err
}
