import type { Producer as MillraceProducer, RequestEvent as MillraceRequestEvent } from '../index.ts'
import { KafkaJSNonRetriableError } from './errors.ts'
import type { Logger } from './logger.ts'

export const EVENTS = {
  CONNECT: 'producer.connect',
  DISCONNECT: 'producer.disconnect',
  REQUEST: 'producer.network.request',
  REQUEST_TIMEOUT: 'producer.network.request_timeout',
  REQUEST_QUEUE_SIZE: 'producer.network.request_queue_size',
} as const

/** The names of a producer's events. */
export type ProducerEvents = typeof EVENTS

/** What a listener is given. */
export interface InstrumentationEvent<Payload> {
  /** A running number. kafkajs's types call it a string, and so these do. */
  id: string
  /** The event's name. */
  type: string
  /** In epoch milliseconds. */
  timestamp: number
  /** Its details. */
  payload: Payload
}

type RequestFields = Record<'apiName' | 'broker' | 'clientId', string> &
  Record<'apiKey' | 'apiVersion' | 'correlationId' | 'createdAt' | 'sentAt' | 'pendingDuration', number>

/** `connect` has succeeded. */
export type ConnectEvent = InstrumentationEvent<null>
/** `disconnect` has finished. */
export type DisconnectEvent = InstrumentationEvent<null>
/** A request was answered. `size` is the request's. */
export type RequestEvent = InstrumentationEvent<RequestFields & { duration: number; size: number }>
/** A request was not answered within `requestTimeout`. */
export type RequestTimeoutEvent = InstrumentationEvent<RequestFields>
/** A broker has answered a Produce request. `queueSize` is how many batches are still waiting for it, or on their way. */
export type RequestQueueSizeEvent = InstrumentationEvent<{ broker: string; clientId: string; queueSize: number }>

/** Each event's type, by name. */
export interface ProducerEventMap {
  /** `connect` has succeeded. */
  'producer.connect': ConnectEvent
  /** `disconnect` has finished. */
  'producer.disconnect': DisconnectEvent
  /** A request was answered. */
  'producer.network.request': RequestEvent
  /** A request was not answered in time. */
  'producer.network.request_timeout': RequestTimeoutEvent
  /** A broker has answered, and so many batches are left for it. */
  'producer.network.request_queue_size': RequestQueueSizeEvent
}

type EventName = keyof ProducerEventMap

let nextEventId = 0

/** One producer's listeners. */
export class Instrumentation {
  readonly #logger: Logger
  readonly #clientId: string
  readonly #listeners = new Set<{ name: EventName; listener: (event: never) => unknown }>()

  constructor(logger: Logger, clientId: string) {
    this.#logger = logger
    this.#clientId = clientId
  }

  on<Name extends EventName>(name: Name, listener: (event: ProducerEventMap[Name]) => void): () => void {
    if (!Object.values(EVENTS).includes(name)) {
      const names = Object.keys(EVENTS).map((key) => `producer.events.${key}`)
      throw new KafkaJSNonRetriableError(`Event name should be one of ${names.join(', ')}`)
    }
    const entry = { name, listener }
    this.#listeners.add(entry)
    return () => void this.#listeners.delete(entry)
  }

  emit(type: EventName, payload?: object): void {
    const event = { id: nextEventId++, type, timestamp: Date.now(), payload }
    for (const { name, listener } of [...this.#listeners]) {
      if (name !== type) continue
      new Promise((resolve) => resolve(listener(event as never))).catch((error: Error | undefined) => {
        this.#logger.error(`Failed to execute listener: ${error?.message}`, { eventName: type, stack: error?.stack })
      })
    }
  }

  watch(producer: MillraceProducer): void {
    producer.on('request', (request) => {
      if (this.#listeners.size === 0) return
      this.#relay(request)
      if (request.api === 'Produce') this.#tellQueueSize(producer, request.broker)
    })
  }

  #tellQueueSize(producer: MillraceProducer, broker: string): void {
    if (![...this.#listeners].some(({ name }) => name === EVENTS.REQUEST_QUEUE_SIZE)) return
    const { topics, brokers } = producer.stats()
    const queueSize = Object.values(topics)
      .flatMap(({ partitions }) => Object.values(partitions))
      .reduce((sum, { leader, queueDepth }) => sum + (leader === brokers[broker]?.id ? queueDepth : 0), 0)
    this.emit(EVENTS.REQUEST_QUEUE_SIZE, { broker, clientId: this.#clientId, queueSize })
  }

  #relay(request: MillraceRequestEvent): void {
    const { broker, correlationId, apiKey, api: apiName, version: apiVersion } = request
    const duration = Math.round(request.durationMs)
    const sentAt = Date.now() - duration
    const times = { createdAt: sentAt, sentAt, pendingDuration: 0 }
    const fields = { broker, clientId: this.#clientId, correlationId, apiKey, apiName, apiVersion, ...times }
    if (request.error === undefined) this.emit(EVENTS.REQUEST, { ...fields, duration, size: request.bytes })
    else if (request.timedOut) this.emit(EVENTS.REQUEST_TIMEOUT, fields)
  }
}
