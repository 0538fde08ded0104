package proxy

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/keyfan/keyfan/filter"
)

func leastConfig() Config {
	c := DefaultConfig()
	c.Topic, c.Group, c.Socket = "t", "g", "keyfan.sock"
	return c
}

func namedStreams(c *Config, names ...string) {
	for i, name := range names {
		c.Streams = append(c.Streams, Stream{Name: name, Keys: []filter.Pattern{{Text: fmt.Sprint("k", i)}}, Limits: c.Limits})
	}
}

func TestValidateNamesTheProblem(t *testing.T) {
	noon := time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)
	for want, spoil := range map[string]func(*Config){
		"topic is not set":                           func(c *Config) { c.Topic = "" },
		"group is not set":                           func(c *Config) { c.Group = "" },
		`topic "a,b" is not a topic's name`:          func(c *Config) { c.Topic = "a,b" },
		`group "a\nb" must be printable`:             func(c *Config) { c.Group = "a\nb" },
		"ends in .overrides":                         func(c *Config) { c.Group = "g.overrides" },
		"other than {pod}":                           func(c *Config) { c.ClientID = "x-{host}" },
		`dead-letter-topic and topic are both "t"`:   func(c *Config) { c.DeadLetterTopic = "t" },
		`"kafka" is not HOST:PORT`:                   func(c *Config) { c.Brokers = []string{"kafka"} },
		"lease is 99ms":                              func(c *Config) { c.Lease = 99 * time.Millisecond },
		"stream a: lease is 25h":                     func(c *Config) { namedStreams(c, "a"); c.Streams[0].Lease = 25 * time.Hour },
		"max-backoff (5m0s) is shorter than backoff": func(c *Config) { c.Backoff = time.Hour },
		"max-run is -1s":                             func(c *Config) { c.MaxRun = -time.Second },
		"max-attempts is 0":                          func(c *Config) { c.MaxAttempts = 0 },
		"concurrency is -1":                          func(c *Config) { c.Concurrency = -1 },
		"key-rate is NaN":                            func(c *Config) { c.KeyRate = math.NaN() },
		"limit of 64":                                func(c *Config) { namedStreams(c, make([]string, 65)...) },
		`stream name "a b"`:                          func(c *Config) { namedStreams(c, "a b") },
		`two streams are named "a"`:                  func(c *Config) { namedStreams(c, "a", "a") },
		"keys would have no effect":                  func(c *Config) { namedStreams(c, "a"); c.Keys = []filter.Pattern{{Text: "x"}} },
		`pattern "re:("`:                             func(c *Config) { c.Exclude = []filter.Pattern{{Text: "re:("}} },
		"start has more than one":                    func(c *Config) { c.Start = Start{Latest: true, Age: time.Hour} },
		`start and group both name "g"`:              func(c *Config) { c.Start.Group = "g" },
		"is not before until":                        func(c *Config) { c.Start.Time, c.Until.Time = noon, noon },
		"start is latest and until is now":           func(c *Config) { c.Start.Latest, c.Until.Now = true, true },
		"token-file is not set":                      func(c *Config) { c.Listen = ":8080" },
		`admin "9467" is not an address`:             func(c *Config) { c.Admin = "9467" },
		"listen and admin are both":                  func(c *Config) { c.Listen = c.Admin },
		"but peer-listen is off":                     func(c *Config) { c.PeerListen, c.PeerAdvertise = "off", "a:1" },
		"socket and listen are both off":             func(c *Config) { c.Socket = "" },
		"103 bytes":                                  func(c *Config) { c.Socket = strings.Repeat("s", 104) },
		"socket-mode is 0432":                        func(c *Config) { c.SocketMode = 0o432 },
		"buffer is 64 B":                             func(c *Config) { c.Buffer = 64 },
		"spill is 4 B":                               func(c *Config) { c.Spill = 4 },
		"rack has 300 bytes":                         func(c *Config) { c.Rack = strings.Repeat("r", 300) },
		"fetch-rate is 5 bytes":                      func(c *Config) { c.FetchRate = 5 },
		"session-timeout is 999ms":                   func(c *Config) { c.SessionTimeout = 999 * time.Millisecond },
	} {
		c := leastConfig()
		spoil(&c)
		if err := c.Validate(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want one problem with %q", err, want)
		}
	}
}

func TestAPartitionerNeedsExactKeys(t *testing.T) {
	config := func(keys ...string) Config {
		c := leastConfig()
		c.Partitioner, c.Exclude = "java", []filter.Pattern{{Text: "re:z+"}}
		for _, key := range keys {
			c.Keys = append(c.Keys, filter.Pattern{Text: key})
		}
		return c
	}
	if rules, err := config("a", "hex:00ff").placement(); err != nil || fmt.Sprintf("%x", rules.Keys) != "[61 00ff]" {
		t.Errorf("got %x, %v", rules.Keys, err)
	}
	unknown, short := config("a"), config("a")
	unknown.Partitioner, short.PartitionerTrail = "sticky", time.Millisecond
	for want, c := range map[string]Config{
		`stream "default" has no keys`:    config(),
		`pattern "b.*" of stream`:         config("a", "b.*"),
		`pattern "re:a" of stream`:        config("re:a"),
		`partitioner "sticky" is unknown`: unknown,
		"partitioner-trail is 1ms":        short,
	} {
		if err := c.Validate(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want one problem with %q", err, want)
		}
	}
}

func TestValidateTakesTheLimitsThemselves(t *testing.T) {
	c := leastConfig()
	c.Buffer, c.Lease, c.SessionTimeout, c.Listen, c.MaxRun = 1<<20, 100*time.Millisecond, time.Second, "[::1]:0", time.Hour
	for i := range 64 {
		c.Streams = append(c.Streams, Stream{Name: fmt.Sprint(i), Keys: []filter.Pattern{{Text: fmt.Sprint(i)}}, Limits: c.Limits})
	}
	c.Streams[0].Lease = 24 * time.Hour
	if err := c.Validate(); err != nil {
		t.Error(err)
	}
}

func TestAStreamWithoutKeysTakesTheTopLevels(t *testing.T) {
	c := leastConfig()
	namedStreams(&c, "own", "inherits")
	c.Streams[1].Keys, c.Keys, c.Exclude = nil, []filter.Pattern{{Text: "k*"}}, []filter.Pattern{{Text: "k9"}}
	f, err := c.Filter()
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]int{"k0": 0, "k1": 1, "k9": -1, "other": -1} {
		if got := f.Match([]byte(key), 0); got != want {
			t.Errorf("%s goes to stream %d, want %d", key, got, want)
		}
	}
}

func TestClientID(t *testing.T) {
	for given, want := range map[string]string{"": "keyfan-g", "team": "team", "team-{pod}": "team-web-0"} {
		c := leastConfig()
		c.ClientID, c.Name = given, "web-0"
		if got := c.kafka().ClientID; got != want {
			t.Errorf("%q became %q, want %q", given, got, want)
		}
	}
}
