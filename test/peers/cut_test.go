//go:build kafka

package peers

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/keyfan/keyfan/internal/control"
	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/linktest"
	"github.com/keyfan/keyfan/test/rig"
)

func TestPeerPortGivesNothingWithoutAListedCertificate(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	port := fmt.Sprint("127.0.0.1:", kafkatest.FreePort(t))
	owner := g.Start("--peer-listen", port)
	member := g.Start()
	g.WaitSettled(1, owner, member)
	g.Send(0, "key", "value")
	owner.WaitMetric(1, "keyfan_backlog_tasks")

	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	if err != nil {
		t.Fatal(err)
	}
	for name, certificates := range map[string][]tls.Certificate{
		"no certificate":       nil,
		"unlisted certificate": {{Certificate: [][]byte{der}, PrivateKey: private}},
	} {
		client := http.Client{Timeout: kafkatest.Patience, Transport: &http.Transport{
			ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true, Certificates: certificates},
		}}
		if resp, err := client.Post("https://"+port+"/v1/take", "", strings.NewReader(`{"claim":"c","max":1}`)); err == nil {
			body, _ := io.ReadAll(resp.Body)
			resp.Body.Close()
			t.Errorf("%s: got %s %s", name, resp.Status, body)
		}
	}
	if task := member.Next(rig.Pull{}); task.Attempt != 1 {
		t.Errorf("the member got %v", task)
	}
}

func TestCutOffPeersLoseNothingAndConfirmNothing(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 2)
	a, toA := startLinked(t, g)
	b, toB := startLinked(t, g)
	g.WaitSettled(2, a, b)
	ofA, ofB := owned(a)[0], owned(b)[0]
	g.Send(ofB, "running", "value")
	running := a.Next(rig.Pull{Lease: "3s"})

	toA.Set(linktest.Cut)
	toB.Set(linktest.Cut)
	extended := make(chan error, 1)
	go func() {
		extended <- a.Call(http.MethodPost, "/v1/extend", rig.Fields{"ids": []string{running.ID}}, nil)
	}()

	g.Send(ofA, "a", numbers(10)...)
	g.Send(ofB, "b", numbers(10)...)
	a.Finish(10, rig.Pull{})
	b.Finish(10, rig.Pull{Key: "b"})
	again := b.Next(rig.Pull{})
	if again.Key != "running" || again.Attempt != 2 {
		t.Errorf("the owner's worker got %v", again)
	}
	a.WaitMetric(1, "keyfan_peers_unreachable")
	a.WaitLog("a peer is cut off")
	if refusal, ok := errors.AsType[*control.Error](<-extended); !ok || refusal.Status != http.StatusServiceUnavailable {
		t.Errorf("an extend over the cut link got %v, want 503", refusal)
	}

	toA.Set(linktest.Up)
	toB.Set(linktest.Up)
	if lost := a.Settle("extend", nil, running); len(lost) != 1 {
		t.Error("the old lease could be extended")
	}
	b.Ack(again)
	a.WaitMetric(0, "keyfan_peers_unreachable")
	g.WaitCommit(ofA, 10)
	g.WaitCommit(ofB, 11)
}

func TestWithPeersOffAMovedTaskRunsAgain(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 2)
	a := g.Start("--peer-listen=off")
	g.Send(0, "key", "value")
	g.Send(1, "key", "value")
	tasks := a.Take(2, rig.Pull{Lease: "5s"})
	b := g.Start("--peer-listen=off")
	g.WaitSettled(2, a, b)
	moved, stayed := tasks[0], tasks[1]
	if moved.Partition != owned(b)[0] {
		moved, stayed = stayed, moved
	}

	if lost := a.Settle("extend", nil, moved); len(lost) != 1 {
		t.Error("a lease was extended without its owner")
	}
	a.Ack(stayed)
	again := b.Next(rig.Pull{})
	if again.Partition != moved.Partition || again.Attempt != 2 {
		t.Errorf("the new owner's worker got %v", again)
	}
	b.Ack(again)
	g.WaitCommit(0, 1)
	g.WaitCommit(1, 1)
	a.WaitMetric(1, "keyfan_peers_unreachable")
}

func TestWithPeersOffADrainKeepsItsPartitionUntilTheAck(t *testing.T) {
	t.Parallel()
	g := rig.New(t, 1)
	a := g.Start("--peer-listen=off")
	b := g.Start("--peer-listen=off")
	g.WaitSettled(1, a, b)
	g.Send(0, "key", "first", "second")
	task := a.Next(rig.Pull{})
	drain(t, a)
	b.None(3*time.Second, rig.Pull{})
	a.Ack(task)
	a.Run("drain", "--wait").OK()
	if next := b.Next(rig.Pull{}); next.Value != "second" {
		t.Errorf("the new owner's worker got %v", next)
	}
}
