//go:build kafka

package secure

import (
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/keyfan/keyfan/test/kafkatest"
	"github.com/keyfan/keyfan/test/rig"
)

// The parts share one broker, which the last one restarts.
func TestASecuredCluster(t *testing.T) {
	b := startBroker(t)
	t.Run("mechanisms", b.testMechanisms)
	t.Run("missing ACLs", b.testMissingACLs)
	t.Run("features", b.testFeatures)
	t.Run("messages", b.testMessages)
	t.Run("a password put right", b.testLatePassword)
	t.Run("swapped certificates", b.testSwappedCertificates)
}

// A mechanism gives a user's flags, and perhaps a way to change the secret so
// that the old one opens no new session. That returns the user from then on.
type mechanism func(t *testing.T, user string) (flags []string, rotate func() string)

func (b *broker) scram(kind kadm.ScramMechanism) mechanism {
	return func(t *testing.T, user string) ([]string, func() string) {
		b.setPassword(t, user, kind, password)
		path := file(t, password+"\n")
		return b.via(login, "--sasl-mechanism", kind.String(), "--sasl-username", user, "--sasl-password-file", path), func() string {
			b.setPassword(t, user, kind, "new-"+password)
			save(t, path, "new-"+password+"\r\n")
			return user
		}
	}
}

func (b *broker) testMechanisms(t *testing.T) {
	for user, prepare := range map[string]mechanism{
		// This listener has no principal, so ACLs play no part.
		"tls": func(*testing.T, string) ([]string, func() string) { return b.via(oneWay), nil },
		"mutual-tls": func(t *testing.T, user string) ([]string, func() string) {
			own := issue(t, b.authority, user)
			return b.via(mutual, "--tls-cert-file", file(t, own.cert), "--tls-key-file", file(t, own.key)), nil
		},
		"plain": func(_ *testing.T, user string) ([]string, func() string) {
			return b.via(login, "--sasl-mechanism=plain", "--sasl-username", user, "--sasl-password", password), nil
		},
		"scram-256": b.scram(kadm.ScramSha256),
		"scram-512": b.scram(kadm.ScramSha512),
		"token-file": func(t *testing.T, user string) ([]string, func() string) {
			path := file(t, token(user, time.Hour))
			return b.via(login, "--sasl-mechanism=oauthbearer", "--sasl-token-file", path), func() string {
				save(t, path, token(user+"-next", time.Hour)+"\n")
				return user + "-next"
			}
		},
		"client-credentials": func(t *testing.T, user string) ([]string, func() string) {
			issuer, path := newIssuer(t, user, password), file(t, password)
			return b.via(login, "--sasl-mechanism=oauthbearer", "--sasl-token-url", issuer.url, "--sasl-client-id", user,
					"--sasl-client-secret-file", path, "--sasl-scopes=kafka"), func() string {
					issuer.secret.Store("new-" + password)
					save(t, path, "new-"+password)
					return user
				}
		},
	} {
		t.Run(user, func(t *testing.T) {
			t.Parallel()
			n := b.tenant(t, user)
			acls := n.documented("sidecar", "overrides")
			n.allow(user, acls...)
			n.allow(user+"-next", acls...)
			flags, rotate := prepare(t, user)
			s := n.launch(flags)
			n.delivers(s)
			if refusal := regexp.MustCompile(`(WARN|ERROR).*not authorized.*`).FindString(s.Log()); refusal != "" {
				t.Errorf("a sidecar with the documented ACLs complains: %s", refusal)
			}

			if rotate != nil {
				n.Send(0, "held", "value")
				held, before, next := s.Next(rig.Pull{Lease: "10m"}), s.Self(), rotate()
				for end := time.Now().Add(session * 3 / 2); time.Now().Before(end); time.Sleep(session / 8) {
					n.delivers(s)
				}
				if next != user { // every session of the old token has ended
					n.revoke(user, acls...)
					n.delivers(s)
				}
				s.AckSync(held)
				if after := s.Self(); after.ID != before.ID || after.Rebalances != before.Rebalances {
					t.Errorf("the member was %s after %d rebalances, and is %s after %d", before.ID, before.Rebalances, after.ID, after.Rebalances)
				}
			}
			s.Stop()
			if strings.Contains(s.Log(), password) {
				t.Error("the log has the password")
			}
		})
	}
}

func (b *broker) testMessages(t *testing.T) {
	n := b.tenant(t, "nobody")
	b.setPassword(t, "scram", kadm.ScramSha512, password)
	stranger, issuer := issue(t, nil, "stranger"), newIssuer(t, "client", password)
	_, port, _ := net.SplitHostPort(b.Listener(oneWay)[0])
	const wrong = "wr0ng-h0rse"
	plain := []string{"--sasl-mechanism=plain", "--sasl-username=plain", "--sasl-password", wrong}
	for _, c := range []struct {
		want  string
		flags []string
	}{
		{"it expects TLS", []string{"--brokers", b.Listener(oneWay)[0]}},
		{"may not use TLS on this port", []string{"--tls"}},
		{"certificate is not trusted", []string{"--brokers", b.Listener(oneWay)[0], "--tls"}},
		{"certificate is for another name", []string{"--brokers=localhost:" + port, "--tls-ca-file", b.caFile}},
		{"client certificate", b.via(mutual)},
		{"client certificate", b.via(mutual, "--tls-cert-file", file(t, stranger.cert), "--tls-key-file", file(t, stranger.key))},
		{"may expect a login", b.via(login)},
		{"does not use SASL", b.via(oneWay, plain...)},
		{"does not accept", b.via(narrow, plain...)},
		{"check the password", b.via(login, plain...)},
		{"check the password", b.via(login, "--sasl-mechanism=scram-sha-512", "--sasl-username=scram", "--sasl-password", wrong)},
		{"check that the token", b.via(login, "--sasl-mechanism=oauthbearer", "--sasl-token-file", file(t, token("late", -time.Hour)))},
		{"--sasl-token-url answered", b.via(login, "--sasl-mechanism=oauthbearer", "--sasl-token-url", issuer.url, "--sasl-client-id=client", "--sasl-client-secret", wrong)},
		{"not authorized", b.as(t, n.user)},
	} {
		t.Run(c.want, func(t *testing.T) {
			t.Parallel()
			if !strings.Contains(manual(t), "| `"+c.want+"` |") {
				t.Error("docs/security.md lacks this message")
			}
			r := rig.Run(t, rig.Command{Env: n.Env(), Args: slices.Concat([]string{"resume", "key"}, c.flags)})
			if r.Code != 1 || !strings.Contains(r.Stderr, c.want) || strings.Contains(r.Stderr, wrong) {
				t.Errorf("exit code %d: %s", r.Code, r.Stderr)
			}
			t.Log(r.Stderr)
			awaitProblem(t, rig.Start(t, rig.Options{Env: n.Env(), Args: c.flags}), c.want)
		})
	}
}

func (b *broker) testLatePassword(t *testing.T) {
	n, path := b.tenant(t, "late"), file(t, "wrong")
	n.allow(n.user, n.documented("sidecar", "overrides")...)
	s := n.launch(b.via(login, "--sasl-mechanism=plain", "--sasl-username", n.user, "--sasl-password-file", path))
	awaitProblem(t, s, "check the password")
	save(t, path, password)
	n.delivers(s)
}

// After the restart, which drops every connection, neither side trusts the
// other's old certificate.
func (b *broker) testSwappedCertificates(t *testing.T) {
	n := b.tenant(t, kafkatest.Name("user"))
	n.allow(n.user, n.documented("sidecar", "overrides")...)
	own := issue(t, b.authority, n.user)
	cert, key := file(t, own.cert), file(t, own.key)
	s := n.launch(b.via(mutual, "--tls-cert-file", cert, "--tls-key-file", key))
	n.Send(0, "held", "value")
	held, before := s.Next(rig.Pull{Lease: "10m"}), s.Self()

	b.newAuthority(t)
	own = issue(t, b.authority, n.user)
	save(t, cert, own.cert)
	save(t, key, own.key)
	b.Restart(t, 0)

	s.Extend(held)
	s.AckSync(held)
	n.delivers(s)
	if after := s.Self(); after.ID != before.ID || after.Rebalances != before.Rebalances {
		t.Errorf("the member was %s after %d rebalances, and is %s after %d", before.ID, before.Rebalances, after.ID, after.Rebalances)
	}
}
