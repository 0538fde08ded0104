//go:build kafka

package wire_test

import (
	"encoding/base64"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/keyfan/keyfan/internal/kafka/wire"
	"github.com/keyfan/keyfan/test/kafkatest"
)

func TestListenersOfRealKafka(t *testing.T) {
	t.Parallel()
	const security, session = "org.apache.kafka.common.security.", 2 * time.Second
	server, client := newIdentity(loopback), newIdentity()
	k := kafkatest.Start(t, kafkatest.Options{
		Listeners: map[string]string{"LOGIN": "SASL_PLAINTEXT", "MUTUAL": "SSL", "BOTH": "SASL_SSL"},
		Properties: map[string]string{
			"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",

			"ssl.keystore.type":                    "PEM",
			"ssl.keystore.key":                     server.key,
			"ssl.keystore.certificate.chain":       server.cert,
			"ssl.truststore.type":                  "PEM",
			"ssl.truststore.certificates":          client.cert,
			"listener.name.mutual.ssl.client.auth": "required",

			"listener.name.login.sasl.enabled.mechanisms":        "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
			"listener.name.login.plain.sasl.jaas.config":         security + `plain.PlainLoginModule required user_ann="right";`,
			"listener.name.login.scram-sha-256.sasl.jaas.config": security + "scram.ScramLoginModule required;",
			"listener.name.login.scram-sha-512.sasl.jaas.config": security + "scram.ScramLoginModule required;",
			"listener.name.login.oauthbearer.sasl.jaas.config":   security + `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,

			"listener.name.both.sasl.enabled.mechanisms":   "PLAIN",
			"listener.name.both.plain.sasl.jaas.config":    security + `plain.PlainLoginModule required user_ann="right";`,
			"listener.name.both.connections.max.reauth.ms": fmt.Sprint(session.Milliseconds()),
		},
	})
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		altered := must(k.Admin(t).AlterUserSCRAMs(ctx(t), nil, []kadm.UpsertSCRAM{{User: "ann", Mechanism: mechanism, Iterations: 4096, Password: "right"}}))
		check(t, altered.Error())
	}
	topic := k.Topic(t, 1) // once the broker has it, it has the users too
	ann := wire.SASL{Mechanism: "plain", Username: "ann", Password: "right"}
	both := wire.Config{Brokers: k.Listener("BOTH"), TLS: wire.TLS{CAFile: file(t, server.cert)}, SASL: ann}

	t.Run("TLS", func(t *testing.T) { expectTLS(t, k.Listener("MUTUAL"), server, client) })
	t.Run("passwords", func(t *testing.T) { expectPasswords(t, k.Listener("LOGIN")) })
	t.Run("tokens", func(t *testing.T) {
		expectTokens(t, k.Listener("LOGIN"), unsignedToken(time.Hour), unsignedToken(-time.Hour))
	})
	t.Run("ACLs", func(t *testing.T) {
		expectRefusals(t, open(t, wire.Config{Brokers: k.Listener("LOGIN"), SASL: ann}), topic)
	})
	t.Run("mismatches", func(t *testing.T) {
		says(t, ping(t, open(t, wire.Config{Brokers: k.Brokers, SASL: ann})), "does not use SASL")
		says(t, ping(t, open(t, wire.Config{Brokers: k.Brokers, TLS: both.TLS})), "may not use TLS")
		other := both
		other.SASL.Mechanism = "scram-sha-256"
		says(t, ping(t, open(t, other)), `one of ["PLAIN"]`)
	})
	t.Run("expiring session", func(t *testing.T) {
		c := open(t, both)
		for start := time.Now(); time.Since(start) < 2*session; time.Sleep(20 * time.Millisecond) {
			check(t, ping(t, c))
		}
	})
}

// unsignedToken is what Kafka's default OAUTHBEARER validator accepts.
func unsignedToken(life time.Duration) string {
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(fmt.Appendf(nil, `{"sub":"app","exp":%d}`, time.Now().Add(life).Unix())) + "."
}
