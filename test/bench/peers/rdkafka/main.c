// Reads a topic with librdkafka and a key check, through its fastest interface:
// callbacks on one queue, with no group. See ../peer for the command line.
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *key;
static size_t key_len;
static long records, matched;

static void fail(const char *why) {
	fprintf(stderr, "rdkafka: %s\n", why);
	exit(1);
}

static void set(rd_kafka_conf_t *conf, const char *name, const char *value) {
	char why[256];
	if (rd_kafka_conf_set(conf, name, value, why, sizeof why) != RD_KAFKA_CONF_OK)
		fail(why);
}

static void consume(rd_kafka_message_t *m, void *unused) {
	if (m->err)
		fail(rd_kafka_message_errstr(m));
	records++;
	matched += m->key_len == key_len && memcmp(m->key, key, key_len) == 0;
}

int main(int argc, char **argv) {
	if (argc != 6)
		fail("usage: rdkafka BROKERS TOPIC PARTITIONS RECORDS KEY");
	key = argv[5];
	key_len = strlen(key);

	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	set(conf, "bootstrap.servers", argv[1]);
	set(conf, "check.crcs", "true");
	set(conf, "isolation.level", "read_committed");
	set(conf, "enable.auto.commit", "false");
	set(conf, "enable.auto.offset.store", "false");
	// A queue that fills stops fetching for up to a second.
	set(conf, "queued.min.messages", "1000000");
	set(conf, "queued.max.messages.kbytes", "262144");
	char why[256];
	rd_kafka_t *client = rd_kafka_new(RD_KAFKA_CONSUMER, conf, why, sizeof why);
	if (!client)
		fail(why);

	rd_kafka_topic_t *topic = rd_kafka_topic_new(client, argv[2], NULL);
	rd_kafka_queue_t *queue = rd_kafka_queue_new(client);
	for (int partition = 0; partition < atoi(argv[3]); partition++)
		if (rd_kafka_consume_start_queue(topic, partition, 0, queue) != 0)
			fail(rd_kafka_err2str(rd_kafka_last_error()));
	while (records < atol(argv[4]))
		rd_kafka_consume_callback_queue(queue, 100, consume, NULL);

	printf("%ld\n", matched);
	fflush(stdout);
	while (getchar() != EOF) {
	}
	_Exit(0);
}
