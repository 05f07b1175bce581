import { createTopic, deleteTopic, uniqueName, viewCluster } from '../test/support/kafka/admin.ts'
import { startKafka } from '../test/support/kafka/start.ts'
import { until } from '../test/support/kafka/until.ts'
import { bundle } from './bundle.ts'
import { sumOfEndOffsets } from './end-offsets.ts'
import { startSink } from './sink/sink.ts'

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

export async function openSink(nodePath: string, delayMs: number): Promise<Broker> {
  const sink = await startSink(nodePath, await bundle('sink/server.ts'), { delayMs })
  return {
    description: delayMs > 0 ? `acknowledges after ${delayMs} ms` : 'acknowledges at once',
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

/** One real broker on loopback, which frees a deleted topic's disk space at once. */
export async function openKafka(): Promise<Broker> {
  const cluster = await startKafka({
    jvmFlags: ['-Xms1g', '-Xmx1g', '-XX:+UseG1GC', '-XX:MaxGCPauseMillis=20'],
    properties: {
      'log.segment.delete.delay.ms': 0,
      'log.initial.task.delay.ms': 0,
      'auto.create.topics.enable': false,
    },
  })
  const broker = await openCluster(cluster.brokers)
  return {
    ...broker,
    description: `${cluster.version}, one broker on this machine`,
    close: () => cluster.stop(),
  }
}
