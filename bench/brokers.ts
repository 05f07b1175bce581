import { createTopic, deleteTopic, uniqueName, viewCluster } from '../test/support/kafka/admin.ts'
import { freePort } from '../test/support/kafka/server.ts'
import { type KafkaOptions, startKafka } from '../test/support/kafka/start.ts'
import { until } from '../test/support/kafka/until.ts'
import { BROKER_PLANS, type BrokerKind } from './broker-kinds.ts'
import { bundle } from './bundle.ts'
import { sumOfEndOffsets } from './end-offsets.ts'
import { type Link, startLink } from './link/link.ts'
import { type SinkOptions, startSink } from './sink/sink.ts'

export interface Broker {
  description: string
  /** Addresses with commas between them. */
  address: string
  createTopic(partitions: number): Promise<string>
  /** A count that grows by one for each record, and each transaction marker, that the topic receives. */
  count(topic: string, idempotent: boolean): Promise<number>
  deleteTopic(topic: string): Promise<void>
  close(): Promise<void>
}

const TOPIC_PREFIX = 'millrace-bench'

async function openSink(nodePath: string, description: string, options: SinkOptions): Promise<Broker> {
  const sink = await startSink(nodePath, await bundle('sink/server.ts'), options)
  return {
    description,
    address: sink.address,
    createTopic: async (partitions) => `${uniqueName(TOPIC_PREFIX)}.p${partitions}`,
    async count(_topic, idempotent) {
      const { records, weakRecords } = await sink.tally()
      // Only records sent with the workload's guarantees count, so a client that differs fails the check.
      return idempotent ? records - weakRecords : weakRecords
    },
    deleteTopic: async () => {},
    close: () => sink.close(),
  }
}

/** A cluster that is already running. Only topics made here are written to or deleted. */
export async function openCluster(brokers: string[]): Promise<Broker> {
  const view = await viewCluster(brokers).catch((error) => {
    throw new Error(`No plaintext Kafka broker answers at ${brokers.join()}: ${error.message || error.code}`)
  })
  return {
    description: `a cluster of ${view.brokers.size} at ${brokers.join()}`,
    address: brokers.join(),
    createTopic: (partitions) => createTopic(brokers, { prefix: TOPIC_PREFIX, partitions }),
    async count(topic) {
      const { sum } = await until(`the end offsets of ${topic}`, async () => {
        const sum = await sumOfEndOffsets(brokers, topic)
        return sum !== null && { sum }
      })
      return sum
    },
    deleteTopic: (topic) => deleteTopic(brokers, topic),
    close: async () => {},
  }
}

/** Real Kafka on loopback. It frees the disk space of a full segment and of a deleted topic at once. */
async function openKafka(description: string, options: KafkaOptions = {}): Promise<Broker> {
  const cluster = await startKafka({
    ...options,
    jvmFlags: ['-Xms1g', '-Xmx1g', '-XX:+UseG1GC', '-XX:MaxGCPauseMillis=20'],
    properties: {
      'log.retention.bytes': 1,
      'log.retention.check.interval.ms': 5000,
      'log.segment.delete.delay.ms': 0,
      'log.initial.task.delay.ms': 0,
      'auto.create.topics.enable': false,
      ...options.properties,
    },
  })
  const broker = await openCluster(cluster.directBrokers)
  return { ...broker, description: `${cluster.version}, ${description}`, close: () => cluster.stop() }
}

/** The brokers reach each other by the listener that is advertised behind the link, and clients by the direct one. */
function replicatedOver(link: Link): KafkaOptions {
  return {
    brokers: 3,
    advertisedPort: (_, port) => link.route(port),
    properties: {
      'inter.broker.listener.name': 'PLAINTEXT',
      // The tests' settings favour a quick failover, which a saturated machine would set off.
      'broker.heartbeat.interval.ms': 2000,
      'broker.session.timeout.ms': 30_000,
      'controller.quorum.fetch.timeout.ms': 10_000,
      'replica.fetch.wait.max.ms': 500,
    },
  }
}

/** Opens a broker that needs `link`, and ends the link with it. */
async function withLink(link: Link, open: (link: Link) => Promise<Broker>): Promise<Broker> {
  try {
    const broker = await open(link)
    return { ...broker, close: () => broker.close().finally(link.close) }
  } catch (error) {
    await link.close()
    throw error
  }
}

/** Starts a broker on loopback. `delayMs` is added to each reply of a sink. */
export async function openBroker(kind: BrokerKind, nodePath: string, delayMs = 0): Promise<Broker> {
  const plan = BROKER_PLANS[kind]
  if ('brokers' in plan) {
    if (plan.brokers === 1) return openKafka(plan.description)
    // A follower fetches, so the records travel in replies.
    const link = await startLink(nodePath, { roundTripMs: plan.apartMs, bulk: 'replies' })
    return withLink(link, () => openKafka(plan.description, replicatedOver(link)))
  }
  const description = delayMs > 0 ? `${plan.description}, with ${delayMs} ms added to each reply` : plan.description
  const options = { ...plan.sink, delayMs }
  if (!plan.link) return openSink(nodePath, description, options)
  return withLink(await startLink(nodePath, plan.link), async (link) => {
    const port = await freePort()
    return openSink(nodePath, description, { ...options, port, advertisedPort: await link.route(port) })
  })
}
