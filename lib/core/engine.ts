import { messageOf, ProducerError } from '../api/errors.ts'
import type { Settings } from '../config/settings.ts'
import type { Host } from '../host.ts'
import type { Accumulator } from './accumulator/accumulator.ts'
import type { Topic } from './accumulator/topic.ts'
import { Brokers } from './cluster/brokers.ts'
import { MetadataCache } from './cluster/metadata-cache.ts'
import { MetadataWaiters } from './cluster/metadata-waiters.ts'
import type { EventSink, Runtime } from './runtime.ts'
import { Alarm, NEVER, Scheduler } from './scheduler.ts'
import { Dispatcher } from './sender/dispatcher.ts'

/** A topic that has had no records for this long is forgotten; sooner when there are many. */
const TOPIC_IDLE_MS = 5 * 60_000
const SWEEP_INTERVAL_MS = 60_000
const MANY_TOPICS = 1000
const CROWDED_TOPIC_IDLE_MS = 2000

export interface EngineListener {
  /** A pump has ended. Runs no user code. */
  pumped(): void
}

/** Owns the parts that batch, deliver and follow the cluster. Events change their state; only the pump acts. */
export class Engine implements Runtime {
  readonly host: Host
  readonly settings: Settings
  readonly scheduler: Scheduler
  readonly events: EventSink
  readonly brokers: Brokers
  readonly metadata: MetadataCache
  readonly metadataWaiters: MetadataWaiters
  readonly dispatcher: Dispatcher
  readonly accumulator: Accumulator
  /** Set if the engine hit a bug of its own. It then does nothing more. */
  crash: ProducerError | null = null
  readonly #listener: EngineListener
  readonly #sweepAlarm = new Alarm(() => this.#sweep())
  #calls = 0
  #holdsProcess = false
  #serialAtLastSweep = 0

  constructor(settings: Settings, host: Host, events: EventSink, listener: EngineListener) {
    this.host = host
    this.settings = settings
    this.events = events
    this.#listener = listener
    this.scheduler = new Scheduler(
      host,
      () => this.#pump(),
      (thrown) => this.#crashed(thrown),
    )
    this.brokers = new Brokers(this)
    this.metadata = new MetadataCache(this, this.brokers)
    this.metadataWaiters = new MetadataWaiters(this, this.brokers, this.metadata)
    this.dispatcher = new Dispatcher(this, this.brokers, this.metadata)
    this.accumulator = this.dispatcher.accumulator
  }

  /** Keeps the process alive for a pending call, until the function returned is called. */
  holdProcess(): () => void {
    this.#calls++
    this.scheduler.requestPump()
    return () => {
      this.#calls--
      this.scheduler.requestPump()
    }
  }

  /** Fails all that is pending with `error`, and closes every connection. Safe to repeat. */
  shutDown(error: ProducerError): void {
    this.scheduler.stop()
    try {
      this.metadataWaiters.failAll(error)
      this.dispatcher.transactions?.shutDown(error)
      this.dispatcher.failAll(error)
    } finally {
      this.brokers.closeAll()
      this.accumulator.turnEnded()
      this.accumulator.store.pool.trim()
      this.#listener.pumped()
    }
  }

  #pump(): void {
    const { dispatcher, brokers, metadataWaiters, settings } = this
    const { transactions } = dispatcher
    this.accumulator.turnEnded()
    if (brokers.fatalError !== null) {
      metadataWaiters.failAll(brokers.fatalError)
      transactions?.unreachable(brokers.fatalError)
      dispatcher.refused(brokers.fatalError)
      brokers.fatalError = null
    }
    while (brokers.suspects.length > 0) this.metadata.doubtLeader(brokers.suspects.pop() as number)
    dispatcher.review()
    dispatcher.send()
    metadataWaiters.pump()
    dispatcher.producerIds?.pump(!dispatcher.isDrained || transactions?.hasCalls === true)
    const hasCalls = metadataWaiters.size > 0 || transactions?.hasCalls === true
    this.metadata.pump(hasCalls || !dispatcher.isDrained)
    this.#planSweep()
    this.#listener.pumped()
    const held = hasCalls || this.#calls > 0 || (settings.keepProcessAlive && dispatcher.pendingRecords > 0)
    if (held !== this.#holdsProcess) this.host.holdProcess(held)
    this.#holdsProcess = held
  }

  #planSweep(): void {
    const count = Math.max(this.accumulator.topics.size, this.metadata.topics.size)
    const atMs =
      count === 0 ? NEVER : this.scheduler.nowMs + (count > MANY_TOPICS ? CROWDED_TOPIC_IDLE_MS : SWEEP_INTERVAL_MS)
    if (atMs < this.#sweepAlarm.atMs) this.scheduler.set(this.#sweepAlarm, atMs)
  }

  /** Nothing grows with uptime: idle topics, learned size limits and spare buffers go here. */
  #sweep(): void {
    const { accumulator, metadata } = this
    const crowded = Math.max(accumulator.topics.size, metadata.topics.size) > MANY_TOPICS
    const idleSinceMs = this.scheduler.nowMs - (crowded ? CROWDED_TOPIC_IDLE_MS : TOPIC_IDLE_MS)
    for (const topic of accumulator.topics.values()) {
      if (topic.lastUsedAtMs < idleSinceMs) this.dispatcher.forget(topic)
      else if (!crowded) this.#relaxLimit(topic)
    }
    for (const topicMetadata of metadata.topics.values()) {
      if (topicMetadata.awaitedAtMs < idleSinceMs && !accumulator.topics.has(topicMetadata.name))
        metadata.forget(topicMetadata)
    }
    if (accumulator.lastSerial === this.#serialAtLastSweep) accumulator.store.pool.trim()
    this.#serialAtLastSweep = accumulator.lastSerial
  }

  /** The topic's limit may have been raised since a batch was refused. */
  #relaxLimit(topic: Topic): void {
    topic.batchLimitBytes = Math.min(topic.batchLimitBytes * 2, this.accumulator.batchLimitFor(topic.settings))
  }

  /** A bug here must fail the producer and its records, not the process that embeds it. */
  #crashed(thrown: unknown): void {
    if (this.crash !== null) return
    const message = `Millrace stopped on an internal error: ${messageOf(thrown)}. Please report this, and make a new producer.`
    this.crash = new ProducerError('STOPPED', message, { cause: thrown })
    this.events.log('error', message)
    this.host.holdProcess(false)
    this.shutDown(this.crash)
  }
}
