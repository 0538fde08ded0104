package wire_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/keyfan/keyfan/internal/kafka/batch"
	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/test/kafkatest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func ctx(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), kafkatest.Patience)
	t.Cleanup(cancel)
	return ctx
}

// must stops the test binary with the error and the line that met it.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func says(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func open(t testing.TB, cfg wire.Config) *wire.Client {
	c := must(wire.New(cfg))
	t.Cleanup(c.Close)
	return c
}

func ping(t testing.TB, c *wire.Client) error {
	_, err := c.Cluster(ctx(t))
	return err
}

func values(t testing.TB, c *wire.Client, topic string, from int64) string {
	t.Helper()
	var got []string
	check(t, c.Read(ctx(t), topic, 0, from, math.MaxInt64, func(r *batch.Record) error {
		got = append(got, string(r.Value))
		return nil
	}))
	return strings.Join(got, " ")
}

func one(value string) []wire.Message { return []wire.Message{{Value: []byte(value)}} }

func fetchOf(t wire.Topic) *kmsg.FetchRequest {
	p := kmsg.NewFetchRequestTopicPartition()
	p.PartitionMaxBytes = 8 << 20
	req := kmsg.NewPtrFetchRequest()
	req.Topics = []kmsg.FetchRequestTopic{{Topic: t.Name, TopicID: t.ID, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	return req
}

// fake is an embedded broker with the topic "t" and no other client, so that
// its connections can be counted.
type fake struct {
	*kfake.Cluster
	mu    sync.Mutex
	conns []net.Conn
}

func newFake(t testing.TB, opts ...kfake.Opt) *fake {
	f := new(fake)
	listen := func(network, address string) (net.Listener, error) {
		l, err := net.Listen(network, address)
		return counting{l, f}, err
	}
	defaults := []kfake.Opt{kfake.NumBrokers(1), kfake.SeedTopics(1, "t"), kfake.ListenFn(listen)}
	f.Cluster = must(kfake.NewCluster(append(defaults, opts...)...))
	t.Cleanup(f.Close)
	return f
}

func (f *fake) config() wire.Config { return wire.Config{Brokers: f.ListenAddrs()} }

func (f *fake) dials() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.conns)
}

func (f *fake) hangUp() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range f.conns {
		c.Close()
	}
}

type counting struct {
	net.Listener
	fake *fake
}

func (l counting) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err == nil {
		l.fake.mu.Lock()
		defer l.fake.mu.Unlock()
		l.fake.conns = append(l.fake.conns, c)
	}
	return c, err
}

func file(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	rewrite(t, path, content)
	return path
}

func rewrite(t testing.TB, path, content string) {
	check(t, os.WriteFile(path, []byte(content), 0o600))
}

// identity is a self-signed certificate and its key, as PEM.
type identity struct{ cert, key string }

func newIdentity(ips ...net.IP) identity {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IPAddresses: ips,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return identity{
		cert: encode("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))),
		key:  encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))),
	}
}

// serving is the TLS of a broker that insists on the given client.
func (id identity) serving(client identity) kfake.Opt {
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM([]byte(client.cert))
	return kfake.TLS(&tls.Config{
		Certificates: []tls.Certificate{must(tls.X509KeyPair([]byte(id.cert), []byte(id.key)))},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: trusted,
	})
}

var loopback = net.IPv4(127, 0, 0, 1)
