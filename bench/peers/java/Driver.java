import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Kafka's Java producer under the harness. bench/drivers/driver.ts describes what a driver does. */
public final class Driver {
  private static final String TOPIC = System.getenv("BENCH_TOPIC");
  private static final String MODE = System.getenv("BENCH_MODE");
  private static final boolean IS_JSON = System.getenv("BENCH_SHAPE").equals("json");
  private static final boolean IS_FROM_SCHEDULE = System.getenv("BENCH_TIMED_FROM").equals("schedule");
  private static final long AMOUNT = Long.parseLong(System.getenv("BENCH_AMOUNT"));
  private static final byte[] SOURCE = "bench".getBytes(StandardCharsets.UTF_8);
  private static final byte[] CONTENT_TYPE = "application/json".getBytes(StandardCharsets.UTF_8);
  private static final Callback EXIT_ON_FAILURE = (metadata, error) -> {
    if (error == null) return;
    System.err.println(error);
    Runtime.getRuntime().halt(1);
  };

  private final List<Object> keys = new ArrayList<>();
  private final List<Object> values = new ArrayList<>();
  private final List<Long> latenciesUs = Collections.synchronizedList(new ArrayList<>());
  private final KafkaProducer<Object, Object> producer = new KafkaProducer<>(properties());
  private int cursor;

  private static Properties properties() {
    String serializer = "org.apache.kafka.common.serialization." + (IS_JSON ? "String" : "ByteArray") + "Serializer";
    Properties properties = new Properties();
    properties.put("bootstrap.servers", System.getenv("BENCH_BROKERS"));
    properties.put("key.serializer", serializer);
    properties.put("value.serializer", serializer);
    properties.put("acks", "all");
    properties.put("enable.idempotence", "true");
    properties.put("compression.type", System.getenv("BENCH_CODEC"));
    properties.put("linger.ms", System.getenv("BENCH_LINGER_MS"));
    // Each partition takes a whole batch from the 32 MiB buffer, so many partitions need small ones.
    properties.put("batch.size", Integer.parseInt(System.getenv("BENCH_PARTITIONS")) > 100 ? "16384" : "262144");
    properties.put("send.buffer.bytes", "-1");
    if (MODE.equals("transactions")) {
      properties.put("transactional.id", TOPIC + "-java");
      properties.put("retry.backoff.ms", "1");
    }
    for (String pair : System.getenv("BENCH_SETTINGS").split(",")) {
      if (pair.isEmpty()) continue;
      String[] parts = pair.split("=");
      // The producer would only log a name that it does not know.
      if (!ProducerConfig.configNames().contains(parts[0])) throw new IllegalArgumentException("No setting " + parts[0]);
      properties.put(parts[0], parts[1]);
    }
    return properties;
  }

  private static Object readField(ByteBuffer corpus) {
    int length = corpus.getInt();
    if (length < 0) return null;
    byte[] bytes = new byte[length];
    corpus.get(bytes);
    return IS_JSON ? new String(bytes, StandardCharsets.UTF_8) : bytes;
  }

  private ProducerRecord<Object, Object> next(Integer partition) {
    if (cursor == values.size()) cursor = 0;
    var record = new ProducerRecord<>(TOPIC, partition, keys.get(cursor), values.get(cursor++));
    if (IS_JSON) record.headers().add("source", SOURCE).add("content-type", CONTENT_TYPE);
    return record;
  }

  private void noteLatency(long startNs) {
    latenciesUs.add((System.nanoTime() - startNs) / 1000);
  }

  private long paced(long durationMs) {
    long total = Math.max(1, durationMs * AMOUNT / 1000);
    long startNs = System.nanoTime();
    for (long sent = 0; sent < total; ) {
      LockSupport.parkNanos(1_000_000);
      long due = Math.min(total, (System.nanoTime() - startNs) / 1_000_000 * AMOUNT / 1000);
      for (; sent < due; sent++) {
        long dueNs = startNs + ((sent + 1) * 1000 + AMOUNT - 1) / AMOUNT * 1_000_000;
        long sentNs = IS_FROM_SCHEDULE ? dueNs : System.nanoTime();
        producer.send(next(null), (metadata, error) -> {
          EXIT_ON_FAILURE.onCompletion(metadata, error);
          noteLatency(sentNs);
        });
      }
    }
    return total;
  }

  /** Does the smallest unit of this mode's work, and gives the number of records in it. */
  private long step() throws Exception {
    if (MODE.equals("stream")) {
      for (int i = 0; i < 64; i++) producer.send(next(null), EXIT_ON_FAILURE);
      return 64;
    }
    long startNs = System.nanoTime();
    if (MODE.equals("serial")) {
      producer.send(next(null)).get();
      noteLatency(startNs);
      return 1;
    }
    producer.beginTransaction();
    for (int i = 0; i < AMOUNT; i++) producer.send(next(0), EXIT_ON_FAILURE);
    producer.commitTransaction();
    noteLatency(startNs);
    return AMOUNT;
  }

  private void measure(long durationMs) throws Exception {
    var system = (com.sun.management.OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();
    latenciesUs.clear();
    long cpuBeforeNs = system.getProcessCpuTime();
    long startNs = System.nanoTime();
    long records = 0;
    if (MODE.equals("paced")) records = paced(durationMs);
    else do records += step(); while (System.nanoTime() - startNs < durationMs * 1_000_000);
    producer.flush();
    double seconds = (System.nanoTime() - startNs) / 1e9;
    double cpuSeconds = (system.getProcessCpuTime() - cpuBeforeNs) / 1e9;
    System.out.println("{\"records\":" + records + ",\"seconds\":" + seconds + ",\"cpuSeconds\":" + cpuSeconds
        + ",\"latenciesUs\":" + latenciesUs + "}");
  }

  public static void main(String[] args) throws Exception {
    Driver driver = new Driver();
    ByteBuffer corpus = ByteBuffer.wrap(Files.readAllBytes(Path.of(System.getenv("BENCH_CORPUS"))));
    while (corpus.hasRemaining()) {
      driver.keys.add(readField(corpus));
      driver.values.add(readField(corpus));
    }
    if (MODE.equals("transactions")) driver.producer.initTransactions();
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) driver.measure(Long.parseLong(line));
    driver.producer.close();
  }
}
