package main

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/keyfan/keyfan/test/kafkatest"
)

const quotaPolicy = `
cluster_id: c
defaults: {user: {consumer_byte_rate: 1MB/s}}
protected: [admin]
tenants:
  search:
    users: [search]
    limits: {consumer_byte_rate: {cluster: 30MB/s}}
    clients: {indexer: {consumer_byte_rate: 2MB/s}}
`

func quotaOperator(t *testing.T) (operator, *kafkatest.Cluster) {
	k := kafkatest.Embedded(t, kfake.ClusterID("c"))
	return operator{T: t, flags: []string{"--brokers", k.Brokers[0]}, stdin: quotaPolicy}, k
}

func TestQuotaPlanApplyAndExplain(t *testing.T) {
	o, k := quotaOperator(t)
	o.run(0, "quota sweep", "Nothing to restore")
	o.run(0, "quota list", "Cluster c.")
	o.run(3, "quota plan -f -", "10 MB/s", "4 to change", `["admin"]`)
	o.run(0, "quota apply -f -", "4 changed")
	o.run(0, "quota apply -f -", "0 changed")
	o.run(0, "quota plan -f - --json", `"drift": false`)
	o.run(0, "quota list --history", "entries changed: 4", "!\n3 ")

	topic := k.Topic(t, 3)
	for partition, broker := range []int32{0, 0, 1} {
		if err := k.Fake.MoveTopicPartition(topic, int32(partition), broker); err != nil {
			t.Fatal(err)
		}
	}
	o.run(0, "quota explain --user User:search --client-id indexer --topic "+topic,
		"no prefix", `2 MB/s      1      user "search", client "indexer"  in force`, "shadowed", "2 on broker 0, 1 on broker 1", "3 MB/s", "4 MB/s")
	o.run(0, "quota explain --user admin --json", `"value": 1000000000000000`, `"level": 6`)
	o.run(0, "quota export -f -", `tenant="search"`)

	if _, _, err := k.Fake.AddNode(3, 0); err != nil {
		t.Fatal(err)
	}
	o.run(3, "quota plan -f -", "7.5 MB/s", "1 to change", "skewed")
	o.stdin = "cluster_id: other"
	o.run(2, "quota apply -f -", `for the cluster "other"`)
}

func TestQuotaOverrides(t *testing.T) {
	o, _ := quotaOperator(t)
	o.run(0, "quota apply -f -")
	o.run(0, "quota override --user search --consumer-byte-rate unlimited --for 2h --reason \x1b[2Jreindex --requester oncall",
		"Override 3", `client "indexer" shadows this override`)
	o.run(0, "quota list", "live", "unlimited (was 10 MB/s)", "oncall", "reindex", "!\x1b")
	o.run(0, "quota explain --user search", "(override 3)")
	o.run(0, "quota plan -f -", "0 to change")
	o.run(0, "quota revert 3 --reason done", "10 MB/s", "Ended override 3")
	o.run(0, "quota revert 3", "already ended")
	o.run(0, "quota list --history --json", `"state": "reverted"`, `"reason": "done"`)

	const rest = " --for 1h --reason r"
	o.run(0, "quota override --user search --client-id indexer --consumer-byte-rate none"+rest, "2 MB/s  none")
	o.run(0, "quota quarantine --user search --client-id indexer"+rest, "1 kB/s", "request_percentage", "controller_mutation_rate")
	for line, want := range map[string]string{
		"quota quarantine --user admin" + rest:                         "protects",
		"quota override --user admin --producer-byte-rate 1MB" + rest:  "protects",
		"quota override --client-id c --producer-byte-rate 1MB" + rest: "protects",
		"quota quarantine --client-id c" + rest:                        "needs --user",
		"quota quarantine --user <default>" + rest:                     "others share a default",
		"quota quarantine --user search --client-id=" + rest:           "is empty",
		"quota override --user u" + rest:                               "at least one limit",
		"quota override --user u --request-percentage 0" + rest:        "above zero",
		"quota quarantine --user u --reason r":                         "--for",
		"quota quarantine --user u --for 1h":                           "--reason",
		"quota revert 99":                                              "no override 99",
		"quota explain":                                                "--user",
		"quota plan":                                                   "-f FILE",
		"quota report":                                                 "--prometheus",
	} {
		o.run(2, line, want)
	}
}
