// Produces or consumes 100-byte records with librdkafka, as ringwake.rs does with Ringwake's
// client. It gets its cheapest paths: reports only for failures, and the callback consumer.

#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { VALUE_BYTES = 100 };

static void fail(const char *cause) {
    fprintf(stderr, "error: %s\n", cause);
    exit(1);
}

static void set(rd_kafka_conf_t *conf, const char *name, const char *value) {
    char error[256];
    if (rd_kafka_conf_set(conf, name, value, error, sizeof error) != RD_KAFKA_CONF_OK) fail(error);
}

static rd_kafka_t *start(rd_kafka_type_t type, rd_kafka_conf_t *conf) {
    char error[256];
    rd_kafka_t *client = rd_kafka_new(type, conf, error, sizeof error);
    if (!client) fail(error);
    return client;
}

static void on_failed_delivery(rd_kafka_t *, const rd_kafka_message_t *message, void *) {
    fail(rd_kafka_err2str(message->err));
}

static void produce(rd_kafka_conf_t *conf, const char *name, int partitions, long records) {
    set(conf, "acks", "all");
    set(conf, "enable.idempotence", "true");
    set(conf, "linger.ms", "5");
    set(conf, "batch.size", "262144");
    set(conf, "queue.buffering.max.kbytes", "65536");
    // Only the limits in bytes should apply.
    set(conf, "batch.num.messages", "1000000");
    set(conf, "queue.buffering.max.messages", "10000000");
    set(conf, "socket.nagle.disable", "true");
    set(conf, "delivery.report.only.error", "true");
    rd_kafka_conf_set_dr_msg_cb(conf, on_failed_delivery);
    rd_kafka_t *client = start(RD_KAFKA_PRODUCER, conf);
    rd_kafka_topic_t *topic = rd_kafka_topic_new(client, name, NULL);

    // Without this, a whole buffer of records would be queued twice while the topic is looked up.
    const struct rd_kafka_metadata *metadata;
    if (rd_kafka_metadata(client, 0, topic, &metadata, 30000)) fail("no metadata");
    rd_kafka_metadata_destroy(metadata);

    char value[VALUE_BYTES];
    memset(value, 'v', sizeof value);
    for (long sent = 0; sent < records;) {
        int partition = sent % partitions;
        if (!rd_kafka_produce(topic, partition, RD_KAFKA_MSG_F_COPY, value, sizeof value, NULL, 0,
                              NULL)) {
            sent++;
        } else if (rd_kafka_last_error() == RD_KAFKA_RESP_ERR__QUEUE_FULL) {
            rd_kafka_poll(client, 10);
        } else {
            fail(rd_kafka_err2str(rd_kafka_last_error()));
        }
    }
    while (rd_kafka_outq_len(client) > 0) rd_kafka_poll(client, 10);
}

static void on_record(rd_kafka_message_t *message, void *count) {
    if (message->err) fail(rd_kafka_message_errstr(message));
    if (message->len != VALUE_BYTES) fail("a record has the wrong length");
    ++*(long *)count;
}

static void consume(rd_kafka_conf_t *conf, const char *name, int partitions, long records) {
    set(conf, "check.crcs", "true");
    set(conf, "fetch.max.bytes", "16777216");
    set(conf, "max.partition.fetch.bytes", "1048576");
    set(conf, "queued.max.messages.kbytes", "32768");
    set(conf, "queued.min.messages", "10000000");
    rd_kafka_t *client = start(RD_KAFKA_CONSUMER, conf);
    rd_kafka_topic_t *topic = rd_kafka_topic_new(client, name, NULL);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client);
    for (int partition = 0; partition < partitions; partition++) {
        if (rd_kafka_consume_start_queue(topic, partition, RD_KAFKA_OFFSET_BEGINNING, queue))
            fail(rd_kafka_err2str(rd_kafka_last_error()));
    }
    for (long count = 0; count < records;)
        rd_kafka_consume_callback_queue(queue, 100, on_record, &count);
}

int main(int count, char **arguments) {
    const char *usage = "usage: PROGRAM produce|consume HOST:PORT TOPIC PARTITIONS RECORDS";
    if (count == 2 && !strcmp(arguments[1], "version")) {
        puts(rd_kafka_version_str());
        return 0;
    }
    if (count != 6 || atoi(arguments[4]) < 1) fail(usage);
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    set(conf, "bootstrap.servers", arguments[2]);
    if (!strcmp(arguments[1], "produce")) {
        produce(conf, arguments[3], atoi(arguments[4]), atol(arguments[5]));
    } else if (!strcmp(arguments[1], "consume")) {
        consume(conf, arguments[3], atoi(arguments[4]), atol(arguments[5]));
    } else {
        fail(usage);
    }
}
