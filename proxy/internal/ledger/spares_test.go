package ledger

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/keyfan/keyfan/proxy/internal/work"
)

// A reply may still be reading a record when its lease ends in any way but its own ack.
func TestARecordKeepsItsBytesUntilItsOwnLeaseIsAcked(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	w := newWorld(t, 1<<20, Policy{Lease: time.Minute})
	var unacked []Grant
	reused, seen := 0, map[*byte]int64{}
	for range 20_000 {
		switch at := random.IntN(len(unacked) + 1); {
		case random.IntN(500) == 0:
			w.wait(time.Hour)
		case at < len(unacked) && random.IntN(2) == 0:
			g := unacked[at]
			if !bytes.Equal(g.Value, w.log[g.Offset].Value) {
				t.Fatalf("the record at %d changed under attempt %d", g.Offset, g.Attempt)
			}
			w.say(work.Ack, idOf(g))
			unacked = append(unacked[:at], unacked[at+1:]...)
		default:
			w.produce(string(rune('a'+random.IntN(3))), 1+random.IntN(40))
			for i := range w.log[w.end-1].Value {
				w.log[w.end-1].Value[i] = byte(random.Uint32())
			}
			w.pump()
			g, _ := w.Take(w.now, &Pull{})
			unacked = append(unacked, g)
			if offset, ok := seen[&g.Key[0]]; ok && offset != g.Offset {
				reused++
			}
			seen[&g.Key[0]] = g.Offset
		}
	}
	if reused == 0 {
		t.Error("no memory was reused")
	}
}

func TestSparesGiveWayToRecordsOfAnotherSize(t *testing.T) {
	w := newWorld(t, 1<<20, usual)
	for range 2000 {
		w.produce("small", 200)
	}
	w.pump()
	for range 1900 {
		id, _ := w.take(0)
		w.say(work.Ack, id)
	}
	if w.buffer.spare.bytes == 0 {
		t.Fatal("nothing was kept")
	}
	for range 2000 {
		w.produce("large", 1000)
	}
	if w.scan(2000, false); w.buffer.spare.bytes > 0 {
		t.Errorf("%d spare bytes beside a buffer with %d in use", w.buffer.spare.bytes, w.buffer.Used())
	}
}

func TestASizeClassHasOneSizeThatFits(t *testing.T) {
	sizes := map[int]int{}
	for size := range maxSpareData + 1 {
		class, rounded := sizeClass(size)
		if known, ok := sizes[class]; ok && known != rounded || rounded < size || rounded > size+max(15, size/8) {
			t.Fatalf("%d bytes get %d in class %d, which had %d", size, rounded, class, known)
		}
		sizes[class] = rounded
	}
}
