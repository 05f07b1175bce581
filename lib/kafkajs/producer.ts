import type { Producer as MillraceProducer } from '../index.ts'
import { CODECS } from './compression.ts'
import { KafkaJSError, KafkaJSNonRetriableError } from './errors.ts'
import { EVENTS, Instrumentation } from './events.ts'
import type { Logger } from './logger.ts'
import { Partitioners, placesKeysAsJava } from './partitioners.ts'
import { RetryPolicy } from './retry.ts'
import { createSender, type SenderSettings } from './sender.ts'
import { Session } from './session.ts'
import { DEFAULT_CLIENT_ID, toOptions } from './settings.ts'
import { wrapTransaction } from './transaction.ts'
import { translateError } from './translate-error.ts'
import type { KafkaConfig, Producer, ProducerConfig, Transaction } from './types.ts'
import type { Call } from './validate.ts'
import { loginName } from './wording.ts'

/** The members are closures, as in kafkajs, so a program may take them off the object. */
export function createProducer(client: KafkaConfig, config: ProducerConfig, rootLogger: Logger): Producer {
  const { transactionalId, millrace } = config
  const isIdempotent = Boolean(config.idempotent)
  const retry = new RetryPolicy({ ...client.retry, ...config.retry })
  if (isIdempotent && retry.retries < 1) {
    throw new KafkaJSNonRetriableError('Idempotent producer must allow retries to protect against transient errors')
  }
  const logger = rootLogger.namespace('Producer')
  const instrumentation = new Instrumentation(logger, client.clientId ?? DEFAULT_CLIENT_ID)
  const createPartitioner = config.createPartitioner ?? Partitioners.DefaultPartitioner
  const settings: SenderSettings = {
    isIdempotent,
    retry,
    loginName: loginName(client.sasl),
    partitioner: createPartitioner(),
    placesKeysAsJava: placesKeysAsJava(createPartitioner),
  }
  let session: Session | null = null
  let connecting: Promise<void> | null = null
  let disconnecting: Promise<void> | null = null
  let disconnectCount = 0
  let isConnected = false
  let latestTransaction: Transaction | 'beginning' | null = null
  let hasWarnedOfCompression = false

  function adopt(producer: MillraceProducer): void {
    instrumentation.watch(producer)
    millrace?.onProducer?.(producer)
  }

  function requireSession(): Session {
    if (disconnecting !== null) {
      throw new KafkaJSNonRetriableError(
        "The producer is disconnecting; therefore, it can't safely accept messages anymore",
      )
    }
    if (session === null || !isConnected) throw new KafkaJSError('The producer is disconnected')
    return session
  }

  async function open(): Promise<void> {
    const disconnectsBefore = disconnectCount
    const requireWanted = (): void => {
      if (disconnectCount !== disconnectsBefore) throw new KafkaJSError('The producer is disconnected')
    }
    await disconnecting?.catch(() => {})
    try {
      requireWanted()
      session = new Session({ ...toOptions(client, config, retry, logger), idempotent: isIdempotent }, retry, adopt)
      await session.connect()
      requireWanted()
      isConnected = true
    } catch (thrown) {
      if (disconnectCount === disconnectsBefore) {
        connecting = null
        // Left open, it would probe the cluster for ever.
        await close()
      }
      throw translateError(thrown, settings)
    }
  }

  async function connect(): Promise<void> {
    connecting ??= open()
    await connecting
    instrumentation.emit(EVENTS.CONNECT)
  }

  async function close(): Promise<void> {
    const closing = session
    session = null
    isConnected = false
    await closing?.close()
  }

  async function disconnect(): Promise<void> {
    disconnectCount++
    connecting = null
    disconnecting ??= close().finally(() => {
      disconnecting = null
    })
    await disconnecting.catch((thrown) => Promise.reject(translateError(thrown, settings)))
    instrumentation.emit(EVENTS.DISCONNECT)
  }

  function admitToTransaction({ compression }: Call): void {
    requireSession()
    if (!compression || hasWarnedOfCompression || millrace?.compression !== undefined) return
    hasWarnedOfCompression = true
    const remedy = `Give kafka.producer the option millrace: { compression: '${CODECS[compression]}' }.`
    logger.warn(`A call's compression does not apply in a transaction, so its messages go uncompressed. ${remedy}`)
  }

  async function transaction(): Promise<Transaction> {
    if (!transactionalId) throw new KafkaJSNonRetriableError('Must provide transactional id for transactional producer')
    if (latestTransaction === 'beginning' || latestTransaction?.isActive()) {
      throw new KafkaJSNonRetriableError(
        'There is already an ongoing transaction for this producer. Please end the transaction before beginning another.',
      )
    }
    const current = requireSession()
    latestTransaction = 'beginning'
    try {
      const producer = current.transactional(transactionalId)
      const scope = await producer.beginTransaction()
      latestTransaction = wrapTransaction({ producer, scope, topics: current.topics }, settings, admitToTransaction)
      return latestTransaction
    } catch (thrown) {
      latestTransaction = null
      throw translateError(thrown, settings)
    }
  }

  return {
    ...createSender(settings, (call) => {
      const current = requireSession()
      const producer = current.producerFor(call)
      return { producer, scope: producer, topics: current.topics }
    }),
    connect,
    disconnect,
    transaction,
    isIdempotent: () => isIdempotent,
    events: EVENTS,
    on: (name, listener) => instrumentation.on(name, listener),
    logger: () => logger,
  }
}
