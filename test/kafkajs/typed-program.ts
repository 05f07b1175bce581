// Never run. types.test.ts compiles it as it is, and again with only the module's name changed.
import { connect } from 'node:net'
import {
  type AuthenticationProviderArgs,
  CompressionCodecs,
  CompressionTypes,
  type ICustomPartitioner,
  type IHeaders,
  type InstrumentationEvent,
  type ISocketFactory,
  Kafka,
  type KafkaConfig,
  KafkaJSConnectionError,
  KafkaJSError,
  KafkaJSNonRetriableError,
  KafkaJSNumberOfRetriesExceeded,
  KafkaJSProtocolError,
  KafkaJSRequestTimeoutError,
  type LogEntry,
  type Logger,
  type logCreator,
  logLevel,
  type Mechanism,
  type Message,
  Partitioners,
  type Producer,
  type ProducerBatch,
  type ProducerConfig,
  type ProducerEvents,
  type ProducerRecord,
  type RecordMetadata,
  type RemoveInstrumentationEventListener,
  type RequestEvent,
  type RetryOptions,
  type SASLMechanism,
  type SASLOptions,
  type TopicMessages,
  type Transaction,
} from 'kafkajs'

function levelName(level: logLevel): string {
  switch (level) {
    case logLevel.NOTHING:
    case logLevel.ERROR:
      return 'error'
    case logLevel.WARN:
      return 'warn'
    case logLevel.INFO:
    case logLevel.DEBUG:
      return 'info'
  }
}

const logging: logCreator =
  () =>
  ({ namespace, level, log }: LogEntry) => {
    const { message, timestamp, ...extra } = log
    console.log(levelName(level), namespace.length, message.trim(), timestamp.trim(), extra, log.broker)
  }

const own: Mechanism = {
  mechanism: 'own',
  authenticationProvider: ({ host, port, logger, saslAuthenticate }: AuthenticationProviderArgs) => ({
    async authenticate() {
      const request = { encode: async () => Buffer.from(`${host}:${port}`) }
      const reply = await saslAuthenticate({
        request,
        response: { decode: (raw) => raw, parse: (data) => data.length },
      })
      logger.info('Logged in', { reply })
    },
  }),
}

export const logins: (SASLOptions | Mechanism)[] = [
  { mechanism: 'plain', username: 'alice', password: 'secret' },
  { mechanism: 'scram-sha-512', username: 'alice', password: 'secret' },
  { mechanism: 'oauthbearer', oauthBearerProvider: async () => ({ value: 'token' }) },
  { mechanism: 'aws', authorizationIdentity: 'id', accessKeyId: 'key', secretAccessKey: 'secret' },
  own,
]
export const mechanism: SASLMechanism = 'scram-sha-256'
export const quiet: logLevel.NOTHING = logLevel.NOTHING
export const zipped: CompressionTypes.GZIP = CompressionTypes.GZIP

const socketFactory: ISocketFactory = ({ host, port, ssl, onConnect }) => connect(port, ssl.host ?? host, onConnect)
const retry: RetryOptions = { retries: 8, initialRetryTime: 100, restartOnFailure: async () => true }
const config: KafkaConfig = {
  brokers: async () => ['localhost:9092'],
  ssl: { rejectUnauthorized: true },
  sasl: logins[0],
  logLevel: logLevel.WARN,
  logCreator: logging,
  reauthenticationThreshold: 1,
  socketFactory,
  retry,
}
const byLength: ICustomPartitioner =
  () =>
  ({ partitionMetadata, message }) =>
    partitionMetadata[(message.key?.length ?? 0) % partitionMetadata.length].partitionId
const options: ProducerConfig = { createPartitioner: Math.random() ? byLength : Partitioners.LegacyPartitioner, retry }

CompressionCodecs[CompressionTypes.Snappy] = () => ({ compress: async () => Buffer.alloc(0) })

export class OutboxError extends KafkaJSNonRetriableError {
  constructor() {
    super('the outbox is closed')
  }
}

export async function run(compression: CompressionTypes): Promise<string | number | boolean | undefined> {
  const kafka = new Kafka(config)
  const logger: Logger = kafka.logger().namespace('billing', logLevel.DEBUG)
  const producer: Producer = kafka.producer(options)
  const headers: IHeaders = { trace: ['a', Buffer.from('b')], absent: undefined }
  const messages: Message[] = [{ key: null, value: Buffer.from('paid'), headers, partition: 0, timestamp: '1' }]
  const record: ProducerRecord = { topic: 'orders', messages, acks: -1, timeout: 1, compression }
  const lists: TopicMessages[] = [{ topic: 'orders', messages }]
  const batch: ProducerBatch = { topicMessages: lists, compression: CompressionTypes.None }
  const remove: RemoveInstrumentationEventListener<ProducerEvents['REQUEST']> = producer.on(
    producer.events.REQUEST,
    ({ payload }: RequestEvent) => logger.debug(payload.apiName, { ms: payload.duration + payload.size }),
  )
  producer.on('producer.network.request_queue_size', ({ payload }) => payload.queueSize.toFixed())
  for (const name of Object.values(producer.events))
    producer.on(name, (event: InstrumentationEvent<unknown>) => event.id)
  try {
    await producer.connect()
    const results: RecordMetadata[] = [...(await producer.send(record)), ...(await producer.sendBatch(batch))]
    const transaction: Transaction = await producer.transaction()
    await transaction.sendOffsets({
      consumerGroupId: 'g',
      topics: [{ topic: 't', partitions: [{ partition: 0, offset: '1' }] }],
    })
    await (transaction.isActive() ? transaction.commit() : transaction.abort())
    return results[0].baseOffset ?? results[0].offset
  } catch (error) {
    if (error instanceof KafkaJSProtocolError) return error.type + error.code.toFixed()
    if (error instanceof KafkaJSNumberOfRetriesExceeded) return error.retryCount + error.stack.length
    if (error instanceof KafkaJSRequestTimeoutError) return error.sentAt + error.broker.length
    if (error instanceof KafkaJSConnectionError) return error.broker.trim()
    if (error instanceof KafkaJSError) return error.cause?.message ?? error.helpUrl ?? error.retriable
    throw new KafkaJSError('failed', { retriable: false, topic: 'orders', partitionId: 0 })
  } finally {
    remove()
    await producer.disconnect()
  }
}
