//go:build kafka

package main

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/keyfan/keyfan/internal/kafkatest"
)

func TestCheckNamesMissingACLs(t *testing.T) {
	k := kafkatest.Start(t, kafkatest.Options{Properties: map[string]string{
		"authorizer.class.name":          "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"allow.everyone.if.no.acl.found": "true",
	}})
	open, closed := k.Topic(t, 1), k.Topic(t, 1)
	o := operator{T: t, flags: []string{"--brokers", strings.Join(k.Brokers, ",")}}
	o.run(0, "check"+groupFile(t, closed, "closed", ""), "ok")

	acls := kadm.NewACLs().Topics(closed).Groups("closed").Allow("User:ANONYMOUS").AllowHosts().
		Operations(kadm.OpDescribe).ResourcePatternType(kadm.ACLPatternLiteral)
	if _, err := k.Admin(t).CreateACLs(t.Context(), acls); err != nil {
		t.Fatal(err)
	}
	both := strings.Fields("check" + groupFile(t, closed, "closed", "") + " " + strings.Join(o.flags, " "))
	kafkatest.Eventually(t, "both ACLs to apply", func() bool {
		var out strings.Builder
		execute(t.Context(), both, strings.NewReader(""), &out, &out)
		return strings.Contains(out.String(), "2 problems")
	})
	t.Log(o.run(1, "check"+groupFile(t, closed, "open", ""), "Read", closed, "1 problem", "topic not read"))
	t.Log(o.run(1, "check"+groupFile(t, open, "closed", ""), "Read", `"closed"`, "1 problem", "records read"))
}
