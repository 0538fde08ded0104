package api

import (
	"slices"
	"sync"

	"github.com/keyfan/keyfan/proxy/internal/work"
)

// call is the memory of one request, until its reply is written. Connections
// share it, so that one which waits has none.
type call struct {
	reply   body
	ids     []work.ID // room for the ids in the request
	granted []work.ID // the tasks in the reply
}

var calls = sync.Pool{New: func() any { return new(call) }}

// current returns the call under way, and begins one if there is none.
func (c *conn) current() *call {
	if c.call == nil {
		c.call = calls.Get().(*call)
	}
	return c.call
}

// endCall forgets the last reply, and gives back its memory.
func (c *conn) endCall() {
	if c.call == nil {
		return
	}
	c.call.reply.free()
	c.call.granted = c.call.granted[:0]
	calls.Put(c.call)
	c.call = nil
	c.share.Release()
}

// idRoom returns an empty list, never nil, with room for all ids in a request.
func (c *call) idRoom(request []byte) []work.ID {
	c.ids = slices.Grow(c.ids, min(len(request)/(work.IDLength+len(`"",`))+1, maxTasks))
	return c.ids
}
