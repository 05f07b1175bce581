import java.io.*;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.apache.kafka.common.*;
import org.apache.kafka.common.acl.*;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.quota.*;
import org.apache.kafka.common.resource.*;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Kafka's own clients, serving java.ts. A request is a line of tab-separated words. Its answer is any number of DATA
 * frames and then DONE or FAILED; a frame is an int32 length, a kind and a payload.
 */
public class Tools {
  static final int DATA = 0, DONE = 1, FAILED = 2;
  static final long PATIENCE_MS = 60_000;
  static final DataOutputStream out =
      new DataOutputStream(new BufferedOutputStream(new FileOutputStream(FileDescriptor.out), 1 << 16));
  static final ByteArrayOutputStream payload = new ByteArrayOutputStream();
  static final DataOutputStream fields = new DataOutputStream(payload);

  public static void main(String[] ignored) throws IOException {
    System.setOut(System.err);
    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = in.readLine()) != null; out.flush()) {
      var words = new ArrayDeque<>(List.of(line.split("\t", -1)));
      try {
        switch (words.pop()) {
          case "read" -> read(words.pop(), words.pop(), words.pop());
          case "committed" -> committed(words.pop(), words.pop(), new TopicPartition(words.pop(), Integer.parseInt(words.pop())));
          case "join" -> join(words.pop(), words.pop(), words.pop(), words.pop());
          case "partition" -> partition(Integer.parseInt(words.pop()), words);
          case "lead" -> lead(words.pop(), new TopicPartition(words.pop(), Integer.parseInt(words.pop())), words);
          case "allow" -> allow(words.pop(), words.pop(), words);
          case "secure" -> secure(words.pop(), words.pop(), words.pop(), words);
          default -> throw new IllegalArgumentException(line);
        }
        frame(DONE);
      } catch (Throwable error) {
        payload.reset();
        error.printStackTrace(new PrintStream(payload, true, StandardCharsets.UTF_8));
        frame(FAILED);
      }
    }
  }

  static void read(String brokers, String topic, String isolation) throws IOException {
    Map<String, Object> settings = Map.of(
        "bootstrap.servers", brokers,
        "isolation.level", isolation,
        "allow.auto.create.topics", false,
        "enable.metrics.push", false,
        "auto.offset.reset", "earliest",
        "fetch.max.wait.ms", 10,
        "max.poll.records", 10_000);
    try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
      var partitions = consumer.partitionsFor(topic).stream().map(p -> new TopicPartition(topic, p.partition())).toList();
      if (partitions.isEmpty()) throw new IllegalArgumentException("No topic " + topic);
      consumer.assign(partitions);
      var ends = consumer.endOffsets(partitions);
      long lastProgressMs = System.currentTimeMillis();
      while (partitions.stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
        var records = consumer.poll(Duration.ofMillis(50));
        for (var record : records) write(record);
        if (!records.isEmpty()) lastProgressMs = System.currentTimeMillis();
        if (System.currentTimeMillis() - lastProgressMs > PATIENCE_MS) throw new IOException("Stuck before " + ends);
      }
    }
  }

  static void write(ConsumerRecord<byte[], byte[]> record) throws IOException {
    fields.writeInt(record.partition());
    fields.writeLong(record.offset());
    fields.writeLong(record.timestamp());
    write(record.key());
    write(record.value());
    Header[] headers = record.headers().toArray();
    fields.writeInt(headers.length);
    for (Header header : headers) {
      write(header.key().getBytes(StandardCharsets.UTF_8));
      write(header.value());
    }
    frame(DATA);
  }

  static void write(byte[] bytes) throws IOException {
    fields.writeInt(bytes == null ? -1 : bytes.length);
    if (bytes != null) fields.write(bytes);
  }

  static KafkaConsumer<byte[], byte[]> member(String brokers, String group, Map<String, Object> more) {
    var settings = new HashMap<String, Object>(more);
    settings.putAll(Map.of("bootstrap.servers", brokers, "group.id", group, "enable.auto.commit", false, "enable.metrics.push", false));
    return new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
  }

  static void committed(String brokers, String group, TopicPartition partition) throws IOException {
    try (var consumer = member(brokers, group, Map.of())) {
      var committed = consumer.committed(Set.of(partition)).get(partition);
      if (committed == null) return;
      fields.writeLong(committed.offset());
      write(committed.metadata().getBytes(StandardCharsets.UTF_8));
      frame(DATA);
    }
  }

  /** A static member does not leave its group when it closes. */
  static void join(String brokers, String group, String topic, String instance) throws Exception {
    try (var consumer = member(brokers, group, Map.of("group.instance.id", instance, "session.timeout.ms", 300_000))) {
      consumer.subscribe(List.of(topic));
      until("an assignment", () -> consumer.poll(Duration.ofMillis(50)) != null && !consumer.assignment().isEmpty());
      fields.writeInt(consumer.groupMetadata().generationId());
      write(consumer.groupMetadata().memberId().getBytes(StandardCharsets.UTF_8));
      frame(DATA);
    }
  }

  /** The method that KafkaProducer calls for a record with a key. */
  static void partition(int count, Collection<String> keys) throws IOException {
    for (String key : keys) fields.writeInt(BuiltInPartitioner.partitionForKey(Base64.getDecoder().decode(key), count));
    frame(DATA);
  }

  static void lead(String brokers, TopicPartition partition, Collection<String> order) throws Exception {
    var replicas = order.stream().map(Integer::valueOf).toList();
    try (var admin = admin(brokers)) {
      admin.alterPartitionReassignments(Map.of(partition, Optional.of(new NewPartitionReassignment(replicas)))).all().get();
      until("the leader to move", () -> {
        admin.electLeaders(ElectionType.PREFERRED, Set.of(partition)).partitions().get();
        var topic = admin.describeTopics(List.of(partition.topic())).allTopicNames().get().get(partition.topic());
        Node leader = topic.partitions().get(partition.partition()).leader();
        return leader != null && leader.id() == replicas.get(0);
      });
    }
  }

  static void secure(String brokers, String deniedTopic, String slowClient, Deque<String> users) throws Exception {
    try (var admin = admin(brokers)) {
      while (!users.isEmpty()) {
        String name = users.pop(), password = users.pop();
        for (var mechanism : List.of(ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512)) {
          var credential = new UserScramCredentialUpsertion(name, new ScramCredentialInfo(mechanism, 4096), password);
          admin.alterUserScramCredentials(List.of(credential)).all().get();
        }
      }
      var client = new ClientQuotaEntity(Map.of(ClientQuotaEntity.CLIENT_ID, slowClient));
      var rate = new ClientQuotaAlteration.Op("producer_byte_rate", 10_000.0);
      admin.alterClientQuotas(List.of(new ClientQuotaAlteration(client, List.of(rate)))).all().get();
      var topic = new ResourcePattern(ResourceType.TOPIC, deniedTopic, PatternType.LITERAL);
      var denial = new AccessControlEntry("User:*", "*", AclOperation.ALL, AclPermissionType.DENY);
      admin.createAcls(List.of(new AclBinding(topic, denial))).all().get();
      // A broker applies changes in order, so with the last it has them all.
      until("the ACL to apply", () -> !admin.describeAcls(AclBindingFilter.ANY).values().get().isEmpty());
    }
  }

  static void allow(String brokers, String user, Deque<String> rights) throws Exception {
    var bindings = new ArrayList<AclBinding>();
    for (var right : rights) {
      var words = right.split(" ");
      var resource = new ResourcePattern(ResourceType.valueOf(words[0]), words[1], PatternType.LITERAL);
      bindings.add(new AclBinding(resource, new AccessControlEntry("User:" + user, "*", AclOperation.valueOf(words[2]), AclPermissionType.ALLOW)));
    }
    try (var admin = admin(brokers)) {
      admin.createAcls(bindings).all().get();
      until("the ACLs to apply", () -> admin.describeAcls(AclBindingFilter.ANY).values().get().containsAll(bindings));
    }
  }

  static Admin admin(String brokers) {
    return Admin.create(Map.of("bootstrap.servers", brokers, "default.api.timeout.ms", 30_000));
  }

  static void until(String what, Callable<Boolean> done) throws Exception {
    Exception last = null;
    for (long startMs = System.currentTimeMillis(); System.currentTimeMillis() - startMs < PATIENCE_MS; Thread.sleep(25)) {
      try {
        if (done.call()) return;
      } catch (ExecutionException error) {
        last = error;
      }
    }
    throw new IOException("Gave up waiting for " + what, last);
  }

  static void frame(int kind) throws IOException {
    out.writeInt(payload.size());
    out.writeByte(kind);
    payload.writeTo(out);
    payload.reset();
  }
}
