package group

import (
	"bytes"
	"compress/zlib"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var (
	samplePeer = Peer{ID: "a", Name: "pod-0", Address: "192.0.2.1:7000", Fingerprint: [32]byte{1, 2, 31: 3}, Draining: true}
	sampleSub  = subscription{samplePeer, []string{"t", "d"}, []Partition{{"t", 1}}, 7}
	samplePlan = plan{
		members: []Peer{samplePeer, {ID: "b"}},
		owners:  map[Partition]string{{"t", 1}: "a", {"d", 0}: "a"},
		stale:   []string{"b"},
		moving:  true,
	}
)

// Version 1, which every release must go on reading.
const (
	goldenPeer = `"name":"pod-0","address":"192.0.2.1:7000","fingerprint":"AQIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAM=","draining":true`
	goldenPlan = `"members":[{"id":"a",` + goldenPeer + `,"owns":{"d":[0],"t":[1]}},{"id":"b","stale":true}],"moving":true`
)

func TestSubscriptionGolden(t *testing.T) {
	data := `{"version":1,` + goldenPeer + `}`
	want := fmt.Sprintf("0002"+"00000002000174000164"+"%08x%x"+"000000010001740000000100000001"+"00000007", len(data), data)
	if got := hex.EncodeToString(sampleSub.encode()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if got, err := decodeSubscription("a", sampleSub.encode()); err != nil || !reflect.DeepEqual(got, sampleSub) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestALaterSubscriptionIsRead(t *testing.T) {
	var meta kmsg.ConsumerMemberMetadata
	if err := meta.ReadFrom(sampleSub.encode()); err != nil {
		t.Fatal(err)
	}
	meta.Version, meta.UserData = 9, []byte(`{"version":2,"zone":["x"],`+goldenPeer+`}`)
	if got, err := decodeSubscription("a", append(meta.AppendTo(nil), "more"...)); err != nil || !reflect.DeepEqual(got, sampleSub) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestPlanGoldenAndLater(t *testing.T) {
	all := [][]byte{samplePlan.encode()[1].MemberAssignment}
	for _, data := range []string{`{"version":1,` + goldenPlan + `}`, `{"version":2,"zones":{},` + goldenPlan + `}`} {
		var packed bytes.Buffer
		w := zlib.NewWriter(&packed)
		fmt.Fprint(w, data)
		w.Close()
		all = append(all, (&kmsg.ConsumerMemberAssignment{UserData: packed.Bytes()}).AppendTo(nil))
	}
	for i, raw := range all {
		if got, err := decodePlan(raw); err != nil || !reflect.DeepEqual(got, samplePlan) {
			t.Errorf("%d: got %+v, %v", i, got, err)
		}
	}
	if _, err := decodePlan(new(kmsg.ConsumerMemberAssignment).AppendTo(nil)); err == nil {
		t.Error("an assignment without user data was taken for keyfan's")
	}
}

// The coordinator stores a group as one record, of 1 MiB at most by default.
func TestAHundredMembersFitOneRecord(t *testing.T) {
	var subs []subscription
	for i := range 100 {
		sum := sha256.Sum256([]byte{byte(i)})
		u := sha256.Sum256(sum[:])
		subs = append(subs, subscription{topics: []string{"kubernetes"}, Peer: Peer{
			ID:          fmt.Sprintf("keyfan-cleanup-%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:16]),
			Name:        fmt.Sprintf("cleanup-worker-7d4b9c6f58-%x", u[16:19]),
			Address:     fmt.Sprintf("10.4.%d.%d:%d", u[20], u[21], 32768+100*int(u[22])),
			Fingerprint: sum,
		}})
	}
	size := 0
	for i, a := range assign(subs, map[string]int{"kubernetes": 128}).encode() {
		size += len(a.MemberAssignment) + len(a.MemberID) + len(subs[i].encode()) + 64
	}
	t.Logf("%d bytes", size)
	if size > 1<<20 {
		t.Error("the group does not fit")
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(sampleSub.encode())
	f.Add(samplePlan.encode()[0].MemberAssignment)
	f.Fuzz(func(t *testing.T, raw []byte) {
		if p, err := decodePlan(raw); err == nil && p.owners == nil {
			t.Error("a plan without an owner map")
		}
		sub, err := decodeSubscription("a", raw)
		if err != nil {
			return
		}
		p := assign([]subscription{sub}, map[string]int{"t": 2})
		if got, err := decodePlan(p.encode()[0].MemberAssignment); err != nil || !reflect.DeepEqual(got.owners, p.owners) {
			t.Errorf("got %+v, %v, want %+v", got, err, p)
		}
	})
}
