//go:build kafka

package main

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/keyfan/keyfan/test/kafkatest"
)

func TestCheckNamesMissingACLs(t *testing.T) {
	t.Parallel()
	k := kafkatest.Start(t, kafkatest.Options{
		Listeners: map[string]string{"LOGIN": "SASL_PLAINTEXT"},
		Properties: map[string]string{
			"authorizer.class.name":                       "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"listener.name.login.sasl.enabled.mechanisms": "PLAIN",
			"listener.name.login.plain.sasl.jaas.config":  `org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="right";`,
		},
	})
	open, listed, hidden := k.Topic(t, 1), k.Topic(t, 1), k.Topic(t, 1)
	for _, acls := range []*kadm.ACLBuilder{
		kadm.NewACLs().Topics(listed).Groups("listed").Operations(kadm.OpDescribe),
		kadm.NewACLs().Topics(open).Groups("open").Operations(kadm.OpRead),
	} {
		created, err := k.Admin(t).CreateACLs(t.Context(), acls.Allow("User:ann").AllowHosts("*").ResourcePatternType(kadm.ACLPatternLiteral))
		if err != nil || created[0].Err != nil || created[1].Err != nil {
			t.Fatal(created, err)
		}
	}
	o := operator{T: t, flags: []string{
		"--brokers", strings.Join(k.Listener("LOGIN"), ","), "--sasl-mechanism", "plain", "--sasl-username", "ann", "--sasl-password", "right",
	}}
	allowed := "check" + groupFile(t, open, "open", "")
	kafkatest.Eventually(t, "the ACLs to apply", func() bool {
		var out strings.Builder
		return execute(t.Context(), append(strings.Fields(allowed), o.flags...), strings.NewReader(""), &out, &out) == 0
	})

	o.run(0, allowed, "warning (access)", "open.overrides")
	for _, topic := range []string{listed, hidden} {
		o.run(1, "check"+groupFile(t, topic, "open", ""), topic+`"`, "ACL", "1 problem", "topic not read")
	}
	for _, group := range []string{"listed", "hidden"} {
		o.run(1, "check"+groupFile(t, open, group, ""), group+`"`, "ACL", "1 problem", "records read")
	}
	o.run(1, "check"+groupFile(t, open, "open", "dead_letter_topic: "+listed), listed, "1 problem")
}
