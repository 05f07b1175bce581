import { setMaxListeners } from 'node:events'
import { Producer as MillraceProducer, type ProducerOptions } from '../index.ts'
import { monotonicMs, sleep } from '../node/timers.ts'
import { CODECS } from './compression.ts'
import type { RetryPolicy } from './retry.ts'
import type { SharedOptions } from './settings.ts'
import { Topics } from './topics.ts'
import type { Call } from './validate.ts'

/** The Millrace producers between one `connect` and its `disconnect`: one for each mix of acks and compression in use. */
export class Session {
  readonly topics: Topics
  readonly #options: SharedOptions
  readonly #retry: RetryPolicy
  readonly #adopt: (producer: MillraceProducer) => void
  readonly #closed = new AbortController()
  readonly #producers = new Map<number | 'transactional', MillraceProducer>()

  constructor(options: SharedOptions, retry: RetryPolicy, adopt: (producer: MillraceProducer) => void) {
    this.#options = options
    this.#retry = retry
    this.#adopt = adopt
    setMaxListeners(0, this.#closed.signal)
    this.topics = new Topics(options.metadataMaxAgeMs, (question) => this.#withRetries(question))
  }

  async connect(): Promise<void> {
    const producer = this.producerFor({ acks: -1, compression: undefined })
    await this.#withRetries(() => producer.ping())
  }

  producerFor({ acks, compression }: Call): MillraceProducer {
    const isDefault = compression === undefined || (compression === 0 && this.#options.compression === undefined)
    const key = 3 * (isDefault ? CODECS.length : compression) + acks + 1
    return (
      this.#producers.get(key) ?? this.#open(key, isDefault ? { acks } : { acks, compression: CODECS[compression] })
    )
  }

  /** There is only ever one, whatever the calls' compression: a second would have to fence the first. */
  transactional(transactionalId: string): MillraceProducer {
    return this.#producers.get('transactional') ?? this.#open('transactional', { transactionalId, idempotent: true })
  }

  async close(): Promise<void> {
    const { signal } = this.#closed
    const endMs = monotonicMs() + this.#options.closeTimeoutMs
    await Promise.race([this.topics.turnsTaken(), sleep(this.#options.closeTimeoutMs, signal)])
    this.#closed.abort()
    const timeoutMs = Math.max(0, Math.ceil(endMs - monotonicMs()))
    await Promise.all(Array.from(this.#producers.values(), (producer) => producer.close({ timeoutMs })))
  }

  #open(key: number | 'transactional', options: Partial<ProducerOptions>): MillraceProducer {
    const producer = new MillraceProducer({ ...this.#options, ...options })
    this.#adopt(producer)
    this.#producers.set(key, producer)
    return producer
  }

  #withRetries<Result>(ask: () => Promise<Result>): Promise<Result> {
    return this.#retry.run(ask, this.#options.deliveryTimeoutMs, this.#closed.signal)
  }
}
