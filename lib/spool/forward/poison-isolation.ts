// Finds a record that kills the process. After a crash, what was in flight is replayed in steps, each noted on disk
// first. Another crash narrows the suspects to one step, and in the end to one record.
import { ProducerError, type RetryEvent } from '../../index.ts'
import { monotonicMs } from '../borrowed.ts'
import type { Context } from '../context.ts'
import type { Log } from '../storage/log.ts'
import type { Watch } from '../tasks.ts'

/** The suspects are replayed in at most this many steps, so three crashes narrow a full window to one record. */
const STEPS = 64
const PING_TIMEOUT_MS = 2000
/** A record is on trial for this long, and a few round trips. After that it only waits, and a death is not its doing. */
const ISOLATION_MS = 100
const ISOLATION_ROUND_TRIPS = 3

/** What a trial needs of the delivery around it. */
export interface Step {
  /** Hands the step's records to the producer, without waiting. */
  send(): void
  /** Whether there is nothing more to wait for. */
  isOver(): boolean
}

export class PoisonIsolation {
  /** The records before this number were in flight at the crash. */
  readonly end: number
  readonly stepRecords: number
  readonly #context: Context
  readonly #log: Log
  readonly #watch: Watch
  /** 0 until the topic's leaders have answered: a death during an outage counts only if it strikes in the handing over. */
  #durationMs = 0

  /** Counts the death, if the cursor says that it struck during a trial. Save the cursor next, or it counts twice. */
  constructor(context: Context, log: Log, watch: Watch) {
    const { cursor } = log
    this.#context = context
    this.#log = log
    this.#watch = watch
    this.end = cursor.sentEnd
    let suspects = 0
    for (let sequence = cursor.place.sequence; sequence < this.end; sequence++)
      if (!cursor.isSettled(sequence)) suspects++
    this.stepRecords = Math.ceil(suspects / STEPS)
    cursor.crashes = suspects === 1 ? cursor.crashes + Number(cursor.isIsolated) : 0
    cursor.isIsolated = false
  }

  /** Why the first suspect must be set aside untried, if it must. */
  get poisonError(): ProducerError | null {
    const { cursor, topic } = this.#log
    if (cursor.crashes < this.#context.settings.maxCrashes) return null
    const message =
      `The process died ${cursor.crashes} times running while this record alone was being sent. ` +
      'Look for an interceptor, partitioner or listener that fails on it, or a lack of memory, and then resend it.'
    return new ProducerError('SPOOL_FAILED', message, { topic, outcome: 'unknown' })
  }

  /** Connects first, so that the trial covers the record's own way and not the wait for Kafka. */
  async prepare(isStopped: () => boolean): Promise<void> {
    if (this.#durationMs > 0) return
    const ping = () => this.#context.settings.producer.ping({ topics: [this.#log.topic], timeoutMs: PING_TIMEOUT_MS })
    let isDone = false
    const measure = async (): Promise<void> => {
      await ping()
      const startMs = monotonicMs()
      await ping()
      this.#durationMs = ISOLATION_MS + ISOLATION_ROUND_TRIPS * (monotonicMs() - startMs)
    }
    const finish = (): void => {
      isDone = true
      this.#watch.changed()
    }
    measure().then(finish, finish)
    await this.#watch.until(() => isDone || isStopped())
  }

  run(isAlone: boolean, step: Step): Promise<void> {
    const { producer } = this.#context.settings
    const { cursor, topic } = this.#log
    let isRetried = false
    const onRetry = (event: RetryEvent): void => {
      isRetried ||= event.topic === topic
      this.#watch.changed()
    }
    return this.#context.replays.run(async () => {
      if (step.isOver()) return
      cursor.isIsolated = isAlone
      await this.#log.saveCursor()
      producer.on('retry', onRetry)
      try {
        step.send()
        if (this.#durationMs > 0) await this.#watch.until(() => isRetried || step.isOver(), this.#durationMs)
      } finally {
        producer.off('retry', onRetry)
        cursor.isIsolated = false
        cursor.crashes = 0
        await this.#log.saveCursor()
      }
    })
  }
}
