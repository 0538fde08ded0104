//go:build tools

package page

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/keyfan/keyfan/test/kafkatest"
)

type params = map[string]any

// browser is one tab of Chromium, driven by the DevTools protocol over a pipe.
type browser struct {
	t        *testing.T
	to, from *os.File
	replies  *bufio.Reader
	session  string
	calls    int

	requests []string // the URLs that the page asked for
	troubles []string // its uncaught exceptions and logged errors
}

func openBrowser(t *testing.T) *browser {
	t.Helper()
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--hide-scrollbars", "--remote-debugging-pipe", "--user-data-dir=" + t.TempDir(),
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it does not start as root otherwise
	}
	commands, to, err := os.Pipe()
	must(t, err)
	from, replies, err := os.Pipe()
	must(t, err)
	var stderr strings.Builder
	cmd := exec.Command("chromium", args...)
	cmd.ExtraFiles, cmd.Stderr, cmd.SysProcAttr = []*os.File{commands, replies}, &stderr, &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = 10 * time.Second
	must(t, cmd.Start())
	commands.Close()
	replies.Close()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // its whole group, which may have gone
		_ = cmd.Wait()                                      // reports the kill
		to.Close()
		from.Close()
		if t.Failed() {
			t.Logf("chromium's log:\n%s", &stderr)
		}
	})

	b := &browser{t: t, to: to, from: from, replies: bufio.NewReader(from)}
	var tab struct{ TargetID, SessionID string }
	b.call("Target.createTarget", params{"url": "about:blank"}, &tab)
	b.call("Target.attachToTarget", params{"targetId": tab.TargetID, "flatten": true}, &tab)
	b.session = tab.SessionID
	for _, domain := range []string{"Runtime", "Log", "Network"} {
		b.call(domain+".enable", params{}, nil)
	}
	b.resize(900)
	return b
}

// call sends a command, and takes note of events until its reply comes.
func (b *browser) call(method string, in params, out any) {
	b.t.Helper()
	b.calls++
	message := params{"id": b.calls, "method": method, "params": in}
	if b.session != "" {
		message["sessionId"] = b.session
	}
	data, err := json.Marshal(message)
	must(b.t, err)
	_, err = b.to.Write(append(data, 0))
	must(b.t, err)
	must(b.t, b.from.SetReadDeadline(time.Now().Add(kafkatest.Patience)))
	for {
		data, err := b.replies.ReadBytes(0)
		must(b.t, err)
		data = data[:len(data)-1]
		var reply struct {
			ID            int
			Method        string
			Result, Error json.RawMessage
			Params        struct {
				Request struct{ URL string }
				Entry   struct{ Level string }
			}
		}
		must(b.t, json.Unmarshal(data, &reply))
		switch {
		case reply.Method == "Network.requestWillBeSent":
			b.requests = append(b.requests, reply.Params.Request.URL)
		case reply.Method == "Runtime.exceptionThrown" || reply.Params.Entry.Level == "error":
			b.troubles = append(b.troubles, string(data))
		case reply.ID != b.calls:
		case reply.Error != nil:
			b.t.Fatalf("%s: %s", method, reply.Error)
		case out == nil:
			return
		default:
			must(b.t, json.Unmarshal(reply.Result, out))
			return
		}
	}
}

func (b *browser) visit(url string) {
	b.t.Helper()
	b.call("Page.navigate", params{"url": url}, nil)
}

func (b *browser) resize(height int) {
	b.t.Helper()
	b.call("Emulation.setDeviceMetricsOverride", params{"width": 1200, "height": height, "deviceScaleFactor": 1, "mobile": false}, nil)
}

// prefer chooses the colour scheme: light or dark.
func (b *browser) prefer(scheme string) {
	b.t.Helper()
	b.call("Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": scheme}}}, nil)
}

func evaluate[T any](b *browser, expression string) T {
	b.t.Helper()
	var reply struct {
		Result           struct{ Value T }
		ExceptionDetails json.RawMessage
	}
	b.call("Runtime.evaluate", params{"expression": expression, "returnByValue": true}, &reply)
	if reply.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s", expression, reply.ExceptionDetails)
	}
	return reply.Result.Value
}

// texts returns the text of each visible element that a selector finds.
func (b *browser) texts(selector string) []string {
	b.t.Helper()
	return evaluate[[]string](b, "[...document.querySelectorAll('"+selector+"')].filter(e => e.checkVisibility()).map(e => e.innerText)")
}

// await waits until the elements of a selector show all the given texts.
func (b *browser) await(selector string, wanted ...string) {
	b.t.Helper()
	for _, want := range wanted {
		for deadline := time.Now().Add(kafkatest.Patience); ; time.Sleep(100 * time.Millisecond) {
			shown := strings.Join(b.texts(selector), "\n")
			if strings.Contains(shown, want) {
				break
			}
			if time.Now().After(deadline) {
				b.t.Fatalf("%s does not show %q, but:\n%s", selector, want, shown)
			}
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
