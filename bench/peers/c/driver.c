/* librdkafka under the harness. bench/drivers/driver.ts describes what a driver does. */
#include <arpa/inet.h>
#include <librdkafka/rdkafka.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MAX_ENTRIES 65536
#define MAX_LATENCIES (1 << 22)

typedef struct {
  char *bytes;
  size_t length;
} field;

static field keys[MAX_ENTRIES], values[MAX_ENTRIES];
static size_t entry_count, cursor;
static int32_t latencies_us[MAX_LATENCIES];
static size_t latency_count;
static int64_t pending;
static int is_json;
static rd_kafka_t *producer;
static rd_kafka_topic_t *topic;

static void fail(const char *message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static int64_t clock_us(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (int64_t)time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static int64_t now_us(void) { return clock_us(CLOCK_MONOTONIC); }

static int read_field(FILE *corpus, field *into) {
  uint32_t prefix;
  if (fread(&prefix, sizeof prefix, 1, corpus) != 1) return 0;
  if ((int32_t)ntohl(prefix) < 0) return 1;
  into->length = ntohl(prefix);
  into->bytes = malloc(into->length);
  return fread(into->bytes, 1, into->length, corpus) == into->length;
}

static void on_delivery(rd_kafka_t *client, const rd_kafka_message_t *message, void *opaque) {
  if (message->err) fail(rd_kafka_err2str(message->err));
  int64_t sent_us = (intptr_t)message->_private;
  if (sent_us && latency_count < MAX_LATENCIES) latencies_us[latency_count++] = now_us() - sent_us;
  pending--;
}

/* The corpus outlives every record, so librdkafka need not copy values. A `sent_us` of 0 leaves a record untimed. */
static void produce(int64_t sent_us) {
  if (cursor == entry_count) cursor = 0;
  field key = keys[cursor], value = values[cursor++];
  for (;;) {
    rd_kafka_resp_err_t error = RD_KAFKA_RESP_ERR_NO_ERROR;
    if (is_json) {
      error = rd_kafka_producev(producer, RD_KAFKA_V_RKT(topic), RD_KAFKA_V_KEY(key.bytes, key.length),
                                RD_KAFKA_V_VALUE(value.bytes, value.length), RD_KAFKA_V_HEADER("source", "bench", 5),
                                RD_KAFKA_V_HEADER("content-type", "application/json", 16),
                                RD_KAFKA_V_OPAQUE((void *)(intptr_t)sent_us), RD_KAFKA_V_END);
    } else if (rd_kafka_produce(topic, RD_KAFKA_PARTITION_UA, 0, value.bytes, value.length, NULL, 0,
                                (void *)(intptr_t)sent_us)) {
      error = rd_kafka_last_error();
    }
    if (!error) break;
    if (error != RD_KAFKA_RESP_ERR__QUEUE_FULL) fail(rd_kafka_err2str(error));
    rd_kafka_poll(producer, 10);
  }
  pending++;
}

static void await_all(void) {
  while (pending) rd_kafka_poll(producer, 10);
}

static int64_t paced(int64_t duration_ms) {
  int64_t rate = atoll(getenv("BENCH_AMOUNT")), start_us = now_us(), total = duration_ms * rate / 1000;
  int is_from_schedule = !strcmp(getenv("BENCH_TIMED_FROM"), "schedule");
  if (total < 1) total = 1;
  for (int64_t sent = 0; sent < total;) {
    rd_kafka_poll(producer, 1);
    int64_t due = (now_us() - start_us) / 1000 * rate / 1000;
    for (; sent < due && sent < total; sent++) {
      produce(is_from_schedule ? start_us + ((sent + 1) * 1000 + rate - 1) / rate * 1000 : now_us());
    }
  }
  return total;
}

static int64_t run(const char *mode, int64_t duration_ms) {
  if (!strcmp(mode, "paced")) return paced(duration_ms);
  int is_serial = !strcmp(mode, "serial");
  int64_t records = 0, deadline_us = now_us() + duration_ms * 1000;
  do {
    if (is_serial) {
      produce(now_us());
      await_all();
      records++;
    } else {
      for (int i = 0; i < 64; i++) produce(0);
      rd_kafka_poll(producer, 0);
      records += 64;
    }
  } while (now_us() < deadline_us);
  return records;
}

static void connect_producer(void) {
  const char *settings[][2] = {
      {"bootstrap.servers", getenv("BENCH_BROKERS")},
      {"acks", "all"},
      {"enable.idempotence", "true"},
      {"compression.codec", getenv("BENCH_CODEC")},
      {"linger.ms", getenv("BENCH_LINGER_MS")},
      {"socket.nagle.disable", "true"},
      {"queue.buffering.max.kbytes", "32768"},
      {"queue.buffering.max.messages", "1000000"},
  };
  char error[512];
  rd_kafka_conf_t *conf = rd_kafka_conf_new();
  for (size_t i = 0; i < sizeof settings / sizeof settings[0]; i++) {
    if (rd_kafka_conf_set(conf, settings[i][0], settings[i][1], error, sizeof error)) fail(error);
  }
  for (char *name = strtok(strdup(getenv("BENCH_SETTINGS")), "="); name; name = strtok(NULL, "=")) {
    if (rd_kafka_conf_set(conf, name, strtok(NULL, ","), error, sizeof error)) fail(error);
  }
  rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
  producer = rd_kafka_new(RD_KAFKA_PRODUCER, conf, error, sizeof error);
  if (!producer) fail(error);
  topic = rd_kafka_topic_new(producer, getenv("BENCH_TOPIC"), NULL);
}

int main(void) {
  FILE *corpus = fopen(getenv("BENCH_CORPUS"), "rb");
  if (!corpus) fail("cannot open the corpus");
  while (entry_count < MAX_ENTRIES && read_field(corpus, &keys[entry_count]) &&
         read_field(corpus, &values[entry_count])) {
    entry_count++;
  }
  is_json = !strcmp(getenv("BENCH_SHAPE"), "json");
  connect_producer();

  for (long duration_ms; scanf("%ld", &duration_ms) == 1;) {
    latency_count = 0;
    int64_t cpu_before_us = clock_us(CLOCK_PROCESS_CPUTIME_ID), start_us = now_us();
    long long records = run(getenv("BENCH_MODE"), duration_ms);
    rd_kafka_flush(producer, -1);
    await_all();
    printf("{\"records\":%lld,\"seconds\":%f,\"cpuSeconds\":%f,\"latenciesUs\":[", records, (now_us() - start_us) / 1e6,
           (clock_us(CLOCK_PROCESS_CPUTIME_ID) - cpu_before_us) / 1e6);
    for (size_t i = 0; i < latency_count; i++) printf(i ? ",%d" : "%d", latencies_us[i]);
    puts("]}");
    fflush(stdout);
  }
  return 0;
}
