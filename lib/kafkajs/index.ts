import { CompressionCodecs, CompressionTypes } from './compression.ts'
import * as errors from './errors.ts'
import { createLogger, type Logger, logLevel } from './logger.ts'
import { Partitioners } from './partitioners.ts'
import { createProducer } from './producer.ts'
import type { KafkaConfig, Producer, ProducerConfig } from './types.ts'

/**
 * kafkajs 2.2.4's client, with Millrace behind its producers.
 *
 * ```js
 * const producer = new Kafka({ brokers: ['localhost:9092'] }).producer()
 * await producer.connect()
 * await producer.send({ topic: 'orders', messages: [{ key: 'o-17', value: 'paid' }] })
 * await producer.disconnect()
 * ```
 */
export class Kafka {
  readonly #config: KafkaConfig
  readonly #logger: Logger

  constructor(config: KafkaConfig) {
    this.#config = { ...config }
    this.#logger = createLogger(config.logLevel, config.logCreator)
  }

  /** A new producer. It opens nothing until `connect`. */
  producer(config: ProducerConfig = {}): Producer {
    return createProducer(this.#config, config, this.#logger)
  }

  /** Throws: keep kafkajs for consumers. */
  consumer(_config?: unknown): never {
    throw keepKafkaJs('consumer')
  }

  /** Throws: keep kafkajs for administration. */
  admin(_config?: unknown): never {
    throw keepKafkaJs('admin')
  }

  /** The client's logger. */
  logger(): Logger {
    return this.#logger
  }
}

function keepKafkaJs(method: string): Error {
  return new errors.KafkaJSNotImplemented(
    `millrace/kafkajs only produces. For ${method}(), keep kafkajs: give its Kafka class the same configuration.`,
  )
}

export * from './errors.ts'
export type {
  ConnectEvent,
  DisconnectEvent,
  InstrumentationEvent,
  ProducerEventMap,
  ProducerEvents,
  RequestEvent,
  RequestQueueSizeEvent,
  RequestTimeoutEvent,
} from './events.ts'
export type { LogEntry, Logger, LoggerEntryContent, logCreator } from './logger.ts'
export type * from './types.ts'
export { CompressionCodecs, CompressionTypes, logLevel, Partitioners }

/** Everything at once, as `import kafkajs from 'kafkajs'` gives it. */
export default { Kafka, CompressionCodecs, CompressionTypes, logLevel, Partitioners, ...errors }
