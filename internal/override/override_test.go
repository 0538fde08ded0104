package override

import (
	"math"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
)

var then = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func golden(t testing.TB) string {
	data, err := os.ReadFile("testdata/v1.json")
	check(t, err)
	return strings.TrimSpace(string(data))
}

func TestStoredFormat(t *testing.T) {
	want := []Override{
		{Pattern: "kubernetes.cleanup-*", Pause: true, Reason: "node pool upgrade", Requester: "oncall", Expires: then.Add(time.Hour)},
		{
			Stream: "rest", Rate: 50, KeyRate: 0.5, Concurrency: 1, MaxInFlight: 20,
			Reason: "database is slow", Requester: "oncall", Expires: then.Add(2 * time.Hour),
		},
	}
	d, err := decode("", then)
	check(t, err)
	for _, o := range want {
		_, err := d.set(o)
		check(t, err)
	}
	if got, err := d.encode(); err != nil || got != golden(t) {
		t.Errorf("the stored format changed (%v):\n%s", err, got)
	}
	for hours := range 3 {
		d, err := decode(golden(t), then.Add(time.Duration(hours)*time.Hour))
		check(t, err)
		if got := append([]Override{}, d.overrides()...); !reflect.DeepEqual(got, want[hours:]) {
			t.Errorf("after %d hours: %+v", hours, got)
		}
	}
	if got := want[1].Status().Effect; got != "rate 50/s, key_rate 30/m, concurrency 1, max_in_flight 20" {
		t.Errorf("effect %q", got)
	}
}

func TestALaterReleasesFieldsSurvive(t *testing.T) {
	const known = `{"stream":"a","rate":1,"burst":9007199254740993,"expires":"2027-01-01T00:00:00Z"}`
	const unknown = `{"stream":"b","weight":2,"expires":"2027-01-01T00:00:00Z"}`
	d, err := decode(`{"keyfan":1,"note":[1],"overrides":[`+known+`,`+unknown+`]}`, then)
	check(t, err)
	if got := d.overrides(); len(got) != 1 || got[0].Stream != "a" {
		t.Errorf("in force: %+v", got)
	}
	_, err = d.set(Override{Stream: "a", Pause: true})
	check(t, err)
	got, err := d.encode()
	check(t, err)
	for _, want := range []string{known, unknown, `"note":[1]`, `"pause":true`} {
		if !strings.Contains(got, want) {
			t.Errorf("%s lacks %s", got, want)
		}
	}
	if _, err := decode(`{"keyfan":2}`, then); err == nil || !strings.Contains(err.Error(), "later release") {
		t.Errorf("version 2: %v", err)
	}
}

func TestValidate(t *testing.T) {
	for want, spoil := range map[string]func(*Override){
		"either":        func(o *Override) { o.Pattern = "a" },
		"or --stream":   func(o *Override) { o.Stream = "" },
		"re:(":          func(o *Override) { o.Stream, o.Pattern = "", "re:(" },
		"hex:":          func(o *Override) { o.Stream, o.Pattern = "", "\xff" },
		"no limit":      func(o *Override) { o.Pause = false },
		"above 0":       func(o *Override) { o.Concurrency = -1 },
		"a number":      func(o *Override) { o.Rate = math.NaN() },
		"give --reason": func(o *Override) { o.Reason = " " },
		"to 200":        func(o *Override) { o.Reason = strings.Repeat("x", 201) },
		"--requester":   func(o *Override) { o.Requester = "" },
		"ended already": func(o *Override) { o.Expires = then },
		"six days":      func(o *Override) { o.Expires = o.Expires.Add(1) },
	} {
		o := Override{Stream: "s", Pause: true, Reason: "r", Requester: "q", Expires: then.Add(MaxDuration)}
		check(t, o.Validate(then))
		spoil(&o)
		if err := o.Validate(then); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{golden(f), "", "null", `{"keyfan":1,"overrides":[null]}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, metadata string) {
		d, err := decode(metadata, then)
		if err != nil {
			return
		}
		text, err := d.encode()
		check(t, err)
		again, err := decode(text, then)
		if err != nil || len(again.overrides()) != len(d.overrides()) {
			t.Errorf("%q was written back as %q: %v", metadata, text, err)
		}
	})
}
