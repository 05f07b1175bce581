import { loadOptionalPeer } from '../sasl/optional-peer.ts'
import { CompressionCodecs, CompressionTypes } from './compression.ts'
import * as errors from './errors.ts'
import { type Client, joinLibrary, type Library, throughWrappers } from './library.ts'
import { createLogger, type Logger, logLevel } from './logger.ts'
import { Partitioners } from './partitioners.ts'
import type { Admin, AdminConfig, Consumer, ConsumerConfig } from './peer-types.ts'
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
  /** kafkajs's own, if it is installed. It opens nothing by itself. */
  readonly #client: Client | undefined

  constructor(config: KafkaConfig) {
    this.#config = { ...config }
    const library = installedLibrary()
    this.#client = library && new library.Kafka(config)
    this.#logger = this.#client?.logger() ?? createLogger(config.logLevel, config.logCreator)
  }

  /** A new producer. It opens nothing until `connect`. */
  producer(config: ProducerConfig = {}): Producer {
    const producer = createProducer(this.#config, config, this.#logger)
    return this.#client ? throughWrappers(this.#client.producer, this.#client, config, producer) : producer
  }

  /** kafkajs's own consumer. Throws unless kafkajs is installed. */
  consumer(config?: ConsumerConfig): Consumer {
    return this.#clientFor('consumer').consumer(config) as Consumer
  }

  /** kafkajs's own admin client. Throws unless kafkajs is installed. */
  admin(config?: AdminConfig): Admin {
    return this.#clientFor('admin').admin(config) as Admin
  }

  /** The client's logger. */
  logger(): Logger {
    return this.#logger
  }

  #clientFor(method: string): Client {
    if (this.#client) return this.#client
    throw new errors.KafkaJSNotImplemented(
      `millrace/kafkajs only produces, and needs kafkajs for ${method}(). Install kafkajs. ` +
        'In a bundle, keep importing kafkajs, and import millrace/kafkajs/register before it.',
    )
  }
}

/** `null` once it is known to be absent. */
let installed: Library | null | undefined

function installedLibrary(): Library | undefined {
  if (installed === undefined) {
    const found = loadOptionalPeer('kafkajs') as Library | undefined
    // A program may have made the name kafkajs stand for this module.
    installed = found !== undefined && 'AssignerProtocol' in found ? found : null
    if (installed !== null) joinLibrary(installed)
  }
  return installed ?? undefined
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
export type * from './peer-types.ts'
export type * from './types.ts'
export { CompressionCodecs, CompressionTypes, logLevel, Partitioners }

/** Everything at once, as `import kafkajs from 'kafkajs'` gives it. */
export default { Kafka, CompressionCodecs, CompressionTypes, logLevel, Partitioners, ...errors }
