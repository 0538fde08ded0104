package ledger_test

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/internal/unfinished"
	"github.com/keyfan/keyfan/proxy/internal/checkpoint"
	"github.com/keyfan/keyfan/proxy/internal/ledger"
	"github.com/keyfan/keyfan/proxy/internal/report"
	"github.com/keyfan/keyfan/proxy/internal/work"
)

// TestScripts runs the scenarios in testdata, whose README.md lists the commands.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata/scripts", func(t *testing.T, file string) {
		s := &script{}
		datadriven.RunTest(t, file, func(t *testing.T, d *datadriven.TestData) string {
			s.t, s.line, s.out = t, parseArgs(t, d, d.CmdArgs), nil
			if s.world != nil {
				s.TB = t
			}
			run, ok := commands[d.Cmd]
			if !ok {
				d.Fatalf(t, "unknown command %q", d.Cmd)
			}
			run(s)
			s.effects()
			s.audit()
			s.line.done()
			return cmp.Or(strings.Join(s.out, "\n"), "ok")
		})
	})
}

var commands = map[string]func(*script){
	"open":               (*script).begin,
	"produce":            (*script).produceKeys,
	"read":               func(s *script) { s.pump() },
	"wait":               func(s *script) { s.wait(s.line.duration("for", 0)) },
	"pull":               (*script).pull,
	"drain":              (*script).drainStream,
	"ack":                func(s *script) { s.settle(work.Ack) },
	"nack":               func(s *script) { s.settle(work.Nack) },
	"release":            func(s *script) { s.settle(work.Release) },
	"extend":             func(s *script) { s.settle(work.Extend) },
	"write-dead-letters": (*script).writeDead,
	"commit":             (*script).printCommit,
	"restart":            (*script).reopen,
	"status":             (*script).printStatus,
	"keys":               (*script).printKeys,
	"losses":             (*script).printLosses,
	"retry":              (*script).retryTasks,
	"skip":               (*script).skipTasks,
	"delete":             func(s *script) { s.expire(s.line.number("below", 0)) },
	"compact":            (*script).compactRecord,
	"truncate":           func(s *script) { s.truncate(s.line.number("from", 0)) },
}

// script is the state of one scenario.
type script struct {
	*world
	t    *testing.T
	line *args
	out  []string

	streamNames []string
	keyNames    map[uint64]string // by hash
	ids         []work.ID         // the lease t1 is ids[0]
}

func (s *script) printf(format string, a ...any) { s.out = append(s.out, fmt.Sprintf(format, a...)) }

// begin starts a scenario with an empty log.
func (s *script) begin() {
	s.world = newWorld(s.t, s.line.number("buffer-kib", 1024)<<10, usual)
	s.metadataLimit, s.cfg.DeadLetters = int(s.line.number("metadata", 4096)), s.line.flag("dead-letters")
	s.version = int(s.line.number("version", 2))
	s.keyNames, s.ids = map[uint64]string{}, nil
	s.setStreams(cmp.Or(s.line.data.Input, "main"))
	s.restart()
}

// setStreams reads one stream from each line. A key goes to the first that matches it.
func (s *script) setStreams(lines string) {
	var patterns [][]string
	s.streamNames, s.cfg.Streams = nil, nil
	for line := range strings.SplitSeq(lines, "\n") {
		name, list, err := datadriven.ParseLine(line)
		a := parseArgs(s.t, s.line.data, list)
		a.check(err)
		s.streamNames = append(s.streamNames, name)
		patterns = append(patterns, strings.Split(a.text("keys", "*"), ","))
		s.cfg.Streams = append(s.cfg.Streams, ledger.Policy{
			Lease: a.duration("lease", time.Minute), MaxRun: a.duration("max-run", 0),
			Backoff: a.duration("backoff", 10*time.Second), MaxBackoff: a.duration("max-backoff", time.Hour),
			Concurrency: int(a.number("concurrency", 1)), MaxAttempts: int(a.number("max-attempts", 3)),
			Order: map[bool]uint32{true: 1}[a.flag("order-by-field")], Sync: a.flag("sync"),
		})
		if p := &s.cfg.Streams[len(s.cfg.Streams)-1]; p.Sync {
			p.Selects = uint32(checkpoint.Hash(fmt.Append(nil, patterns[len(patterns)-1])))
		}
		a.done()
	}
	s.route = func(key []byte) int {
		return slices.IndexFunc(patterns, func(globs []string) bool {
			return slices.ContainsFunc(globs, func(glob string) bool {
				matched, err := path.Match(glob, string(key))
				s.line.check(err)
				return matched
			})
		})
	}
}

func (s *script) reopen() {
	if lines := s.line.data.Input; lines != "" {
		s.setStreams(lines)
		if !s.line.flag("same-patterns") {
			s.cfg.Patterns++
		}
	}
	s.restart()
}

func (s *script) produceKeys() {
	first := s.end
	for _, word := range s.line.words() {
		key, times, repeated := strings.Cut(word, "*")
		count := 1
		if repeated {
			var err error
			count, err = strconv.Atoi(times)
			s.line.check(err)
		}
		for i := range count {
			s.produce(strings.NewReplacer("%", strconv.Itoa(i), `""`, "").Replace(key), 100)
			r := s.log[len(s.log)-1]
			for _, name := range [][]byte{r.Key, r.Headers} {
				s.keyNames[checkpoint.Hash(name)] = keyName(name)
			}
		}
	}
	if s.line.text("read", "yes") == "yes" {
		s.pump()
	}
	if s.end == first+1 {
		s.printf("offset %d", first)
	} else {
		s.printf("offsets %d-%d", first, s.end-1)
	}
}

func keyName(key []byte) string {
	if key == nil {
		return "-"
	}
	return cmp.Or(string(key), `""`)
}

func nameOf(g grant) string {
	if g.OrderKey != nil {
		return keyName(g.Key) + "/" + keyName(g.OrderKey)
	}
	return keyName(g.Key)
}

func (s *script) compactRecord() {
	offset := s.line.number("offset", 0)
	if len(s.remove(func(r batch.Record) bool { return r.Offset == offset })) == 0 {
		s.line.check(fmt.Errorf("the log has no offset %d", offset))
	}
}

// wanted is the pull that the command's arguments describe.
func (s *script) wanted() *pull {
	name := s.line.text("stream", s.streamNames[0])
	p := &pull{Pull: ledger.Pull{Lease: s.line.duration("lease", 0), PerKey: int(s.line.number("per-key", 1))}, stream: slices.Index(s.streamNames, name)}
	p.Key, p.ByOrder = s.line.key()
	if p.stream < 0 {
		s.line.check(fmt.Errorf("unknown stream %q", name))
	}
	return p
}

// next takes a task as a pull that waits for all reads would.
func (s *script) next(p *pull) (grant, bool) {
	s.pump()
	if g, ok := s.takeBy(p); ok {
		return g, true
	}
	s.pump() // a pull that finds nothing may start a read
	return s.takeBy(p)
}

func (s *script) pull() {
	p := s.wanted()
	for range s.line.number("max", 1) {
		g, ok := s.next(p)
		if !ok {
			s.printf("nothing")
			return
		}
		var offsets []int64
		for _, each := range append([]grant{g}, p.rest...) {
			s.ids, offsets = append(s.ids, idOf(each)), append(offsets, each.Offset)
		}
		if last := len(s.ids); len(p.rest) == 0 {
			s.printf("t%d: key %s, offset %d, attempt %d", last, nameOf(g), g.Offset, g.Attempt)
		} else {
			s.printf("t%d-%d: key %s, offsets %s, attempt %d", last-len(p.rest), last, nameOf(g), runs(offsets), g.Attempt)
		}
	}
}

// drainStream prints no order among keys, since that depends on what is in memory.
func (s *script) drainStream() {
	p, byKey := s.wanted(), map[string][]int64{}
	for range s.line.number("max", 2*s.end+1) {
		g, ok := s.next(p)
		if !ok {
			break
		}
		if verdict := s.say(work.Ack, idOf(g)); verdict != work.Applied {
			s.printf("the ack of offset %d: %s", g.Offset, verdicts[verdict])
		}
		byKey[nameOf(g)] = append(byKey[nameOf(g)], g.Offset)
	}
	if len(byKey) == 0 {
		s.printf("nothing")
	}
	var all []int64
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		if all = append(all, byKey[key]...); len(byKey) <= fewKeys || !slices.IsSorted(byKey[key]) {
			s.printf("key %s: %s", key, runs(byKey[key]))
		}
	}
	if slices.Sort(all); len(byKey) > fewKeys {
		s.printf("%d keys: %s", len(byKey), runs(all))
	}
}

// fewKeys is how many keys get a line each.
const fewKeys = 8

// runs writes 1 2 3 7 as "1-3 7".
func runs(offsets []int64) string {
	var parts []string
	for len(offsets) > 0 {
		n := 1
		for n < len(offsets) && offsets[n] == offsets[n-1]+1 {
			n++
		}
		part := fmt.Sprint(offsets[0])
		if n > 1 {
			part += fmt.Sprint("-", offsets[n-1])
		}
		parts, offsets = append(parts, part), offsets[n:]
	}
	return strings.Join(parts, " ")
}

var verdicts = map[work.Verdict]string{work.Applied: "applied", work.Lost: "lost", work.Later: "ask again"}

func (s *script) settle(verb work.Verb) {
	call := work.Settle{
		Verb: verb, Lease: s.line.duration("lease", 0), Reason: s.line.text("reason", "failed"), Dead: s.line.flag("dead"),
	}
	if delay := s.line.duration("delay", -1); delay >= 0 {
		call.Delay = &delay
	}
	var counts []int
	names := s.line.words()
	for _, name := range names {
		from, to, _ := strings.Cut(strings.TrimPrefix(name, "t"), "-")
		first, _ := strconv.Atoi(from)
		last, _ := strconv.Atoi(cmp.Or(to, from))
		if first < 1 || last < first || last > len(s.ids) {
			s.line.check(fmt.Errorf("no pull has given the lease %q", name))
		}
		call.IDs, counts = append(call.IDs, s.ids[first-1:last]...), append(counts, last-first+1)
	}
	ids := call.IDs
	for i, name := range names {
		var answers []string
		for _, id := range ids[:counts[i]] {
			answer := s.Settle(s.now, id, &call)
			if answers = append(answers, verdicts[answer.Verdict]); answer.Lease > 0 {
				answers[len(answers)-1] += fmt.Sprint(", for ", answer.Lease)
			}
		}
		s.printf("%s: %s", name, strings.Join(slices.Compact(answers), ", then "))
		ids = ids[counts[i]:]
	}
}

func (s *script) writeDead() {
	written := !s.line.flag("fail")
	s.pump()
	var offsets []int64
	for d, ok := s.TakeDead(); ok; d, ok = s.TakeDead() {
		s.printf("key %s, offset %d, attempts %d, reason %q", keyName(d.Key), d.Offset, d.Attempts, d.Reason)
		offsets = append(offsets, d.Offset)
	}
	if len(offsets) == 0 {
		s.printf("nothing")
	}
	for _, offset := range offsets {
		s.Written(offset, written)
	}
}

// printCommit prints what Kafka has stored, and so what the next owner will know.
func (s *script) printCommit() {
	s.commit()
	if s.printf("committed offset %d", s.offset); s.line.flag("brief") {
		return
	}
	if s.metadata == "" {
		s.printf("no checkpoint")
		return
	}
	c, err := checkpoint.Decode(s.offset, s.metadata)
	s.line.check(err)
	slices.SortStableFunc(c.Entries, func(a, b checkpoint.Entry) int { return cmp.Compare(a.Offset, b.Offset) })
	for _, e := range c.Entries {
		key, which := s.keyNames[e.Hash], fmt.Sprint(e.Offset)
		if e.Through != 0 {
			which = fmt.Sprintf("%d to %d", e.Offset, e.Through)
		}
		switch {
		case e.Ahead:
			s.printf("key %s: only from %d", key, e.Offset)
		case e.State == checkpoint.Tail:
			s.printf("key %s: all from %d", key, e.Offset)
		case e.State == checkpoint.Leased:
			s.printf("key %s: %s leased for %v, attempts %d", key, which, cmp.Or(e.Left, e.Lease), e.Attempts)
		default:
			s.printf("key %s: %s %s, attempts %d", key, which, states[e.State], e.Attempts)
		}
	}
	for i, stream := range c.Streams {
		if stream.Tail != checkpoint.None {
			s.printf("stream %s: all from %d", s.streamNames[i], stream.Tail)
		}
	}
	s.printf("frontier %d", c.Frontier)
}

var states = map[checkpoint.State]string{checkpoint.Ready: "ready", checkpoint.Retrying: "retrying", checkpoint.Dying: "dying"}

func (s *script) printStatus() {
	for i, name := range s.streamNames {
		r := s.report(i)
		line := fmt.Sprintf("%s: backlog %d, running %d, retrying %d", name, r.Backlog, r.Running, r.Retrying)
		if r.Parked > 0 {
			line += ", some parked"
		}
		s.printf("%s", line)
	}
}

func (s *script) printKeys() {
	for i := range s.streamNames {
		for _, k := range report.Keys(s.now, s.Streams[i], nil, false, fewKeys) {
			line := fmt.Sprintf("key %s: backlog %d from offset %d, %s", keyName(k.Lane()), k.Backlog, k.Offset, k.Waiting)
			if k.Reason != "" {
				line += fmt.Sprintf(", reason %q", k.Reason)
			}
			s.printf("%s", line)
		}
	}
}

func (s *script) printLosses() {
	lost := s.losses()
	s.printf("offsets lost %d, tasks unmatched %d", lost.Offsets, lost.Unmatched)
}

func (s *script) selection() *unfinished.Selection {
	sel := &unfinished.Selection{
		Offset: s.line.number("offset", -1),
		Dead:   s.line.flag("dead"), Reason: s.line.text("reason", ""), DryRun: s.line.flag("dry-run"),
	}
	sel.Key, sel.ByOrder = s.line.key()
	sel.One = sel.Offset >= 0
	if before := s.line.number("before", -1); before >= 0 {
		at := slices.IndexFunc(s.log, func(r batch.Record) bool { return r.Offset == before })
		sel.Before = time.UnixMilli(s.log[at].Timestamp)
	}
	return sel
}

func (s *script) retryTasks() { s.printf("tasks %d", s.requests.Retry(s.selection()).Tasks) }

func (s *script) skipTasks() {
	switch done, err := s.requests.Skip(s.selection(), s.end); {
	case err != nil:
		s.printf("refused: %v", err)
	case done.Estimated:
		s.printf("tasks estimated, running %d", done.Running)
	default:
		s.printf("tasks %d, running %d", done.Tasks, done.Running)
	}
}

// args are a line's arguments. Reading one uses it up, so that a misspelt one is noticed.
type args struct {
	t    *testing.T
	data *datadriven.TestData
	left []datadriven.CmdArg
}

func parseArgs(t *testing.T, d *datadriven.TestData, list []datadriven.CmdArg) *args {
	return &args{t, d, slices.Clone(list)}
}

func (a *args) check(err error) {
	if err != nil {
		a.data.Fatalf(a.t, "%v", err)
	}
}

func (a *args) done() {
	if len(a.left) > 0 {
		a.check(fmt.Errorf("unknown arguments %v", a.left))
	}
}

func (a *args) take(name string) (value string, found bool) {
	i := slices.IndexFunc(a.left, func(arg datadriven.CmdArg) bool { return arg.Key == name })
	if i < 0 {
		return "", false
	}
	value = strings.Join(a.left[i].Vals, ",")
	a.left = slices.Delete(a.left, i, i+1)
	return value, true
}

func (a *args) flag(name string) bool {
	_, found := a.take(name)
	return found
}

func (a *args) text(name, otherwise string) string {
	value, _ := a.take(name)
	return cmp.Or(value, otherwise)
}

func (a *args) key() (key []byte, byOrder bool) {
	for _, name := range []string{"key", "order-key"} {
		if value, found := a.take(name); found {
			return []byte(value), name != "key"
		}
	}
	return nil, false
}

func (a *args) number(name string, otherwise int64) int64 {
	n, err := strconv.ParseInt(a.text(name, fmt.Sprint(otherwise)), 10, 64)
	a.check(err)
	return n
}

func (a *args) duration(name string, otherwise time.Duration) time.Duration {
	d, err := time.ParseDuration(a.text(name, otherwise.String()))
	a.check(err)
	return d
}

// words returns the arguments that have no value.
func (a *args) words() (words []string) {
	a.left = slices.DeleteFunc(a.left, func(arg datadriven.CmdArg) bool {
		if len(arg.Vals) == 0 {
			words = append(words, arg.Key)
		}
		return len(arg.Vals) == 0
	})
	return words
}
