import { ProducerError, type RetryEvent } from '../../index.ts'
import type { Context } from '../context.ts'
import type { Log } from '../storage/log.ts'
import type { Semaphore } from '../tasks.ts'
import type { ForwardSession } from './session.ts'

/** The suspects are replayed in at most this many steps, so three crashes narrow a full window to one record. */
const STEPS = 64
/** One death is most likely no record's doing, and steps are slow. So they begin only after this many. */
const DEATHS_BEFORE_STEPS = 2
const PING_TIMEOUT_MS = 2000
/** A crash counts against a record for this long, plus a few round trips. After that the record is only waiting. */
const BLAME_MS = 100
const BLAME_ROUND_TRIPS = 3

/**
 * Finds a record that kills the process. If the process dies again before it has delivered what was in flight at a crash,
 * those records are suspects. They are replayed in steps, and each step is noted in the cursor first, so another crash
 * narrows the suspects to that step. This class alone changes the cursor's `sentEnd`, `deaths`, `crashes` and `isIsolated`.
 */
export class PoisonIsolation {
  readonly stepRecords: number
  /** The records before this number were in flight at the last crash. */
  readonly #end: number
  readonly #context: Context
  readonly #log: Log
  readonly #replays: Semaphore
  /** 0 until the topic's leaders have answered, so in an outage only a crash during the call to the producer counts. */
  #blameMs = 0

  /** Counts the last crash, if one record was isolated at the time. Save the cursor next, or it will count twice. */
  constructor(context: Context, log: Log, replays: Semaphore) {
    const { cursor } = log
    this.#context = context
    this.#log = log
    this.#replays = replays
    this.#end = Math.min(cursor.sentEnd, log.end.sequence)
    let suspects = 0
    for (let each = cursor.place.sequence; each < this.#end; each++) if (!cursor.isSettled(each)) suspects++
    this.stepRecords = Math.ceil(suspects / STEPS)
    cursor.deaths = suspects === 0 ? 0 : Math.min(cursor.deaths + 1, DEATHS_BEFORE_STEPS)
    cursor.crashes = suspects === 1 ? cursor.crashes + Number(cursor.isIsolated) : 0
    cursor.isIsolated = false
  }

  /** Notes that the records before `end` may be in flight, and so are the suspects of a crash. */
  suspect(end: number): void {
    this.#log.cursor.sentEnd = end
  }

  isSuspect(sequence: number): boolean {
    return sequence < this.#end && this.#log.cursor.deaths >= DEATHS_BEFORE_STEPS
  }

  /** Call it when the cursor has moved. Once it has passed what was in flight at the crash, none of that was the cause. */
  review(): void {
    const { cursor } = this.#log
    if (cursor.place.sequence >= this.#end) cursor.deaths = 0
  }

  /** The spool is closing in good order. */
  acquitAll(): void {
    Object.assign(this.#log.cursor, { sentEnd: 0, deaths: 0, crashes: 0, isIsolated: false })
  }

  /** The error with which to set the first unsettled record aside, if the process has died on it too often. */
  get verdict(): ProducerError | null {
    const { cursor, topic } = this.#log
    if (cursor.crashes < this.#context.settings.maxCrashes) return null
    const message =
      `The process died ${cursor.crashes} times running while this record alone was being sent. ` +
      'Look for an interceptor, partitioner or listener that fails on it, or a lack of memory, and then resend it.'
    return new ProducerError('SPOOL_FAILED', message, { topic, outcome: 'unknown' })
  }

  /** Notes on disk that a step of this many records is about to be sent. A crash then counts against a lone one. */
  async beginStep(records: number): Promise<void> {
    this.#log.cursor.isIsolated = records === 1
    await this.#log.saveCursor()
  }

  async endStep(): Promise<void> {
    this.#log.cursor.isIsolated = false
    this.forgetCrashes()
    await this.#log.saveCursor()
  }

  /** Ends a step whose answer nobody waits for here, once the time in which a crash counts has passed. */
  async endStepSoon(): Promise<void> {
    if (this.#log.cursor.isIsolated) await this.#context.clock.sleep(BLAME_MS)
    await this.endStep()
  }

  forgetCrashes(): void {
    this.#log.cursor.crashes = 0
  }

  /** Sends one step from the head of `waiting`, and removes what it sent. Returns the producer's refusal, if any. */
  async replay(session: ForwardSession, waiting: number[]): Promise<ProducerError | null> {
    const { topic } = this.#log
    const { producer } = this.#context.settings
    const { verdict } = this
    if (verdict !== null) {
      session.refuse(waiting.splice(0, 1)[0], verdict)
      return null
    }
    // Connecting first keeps the wait for Kafka out of the time in which a crash counts.
    if (this.#blameMs === 0) await session.waitFor(this.#measureRoundTrip())
    const step = waiting.slice(0, this.stepRecords)
    this.suspect(step[step.length - 1] + 1)
    return this.#replays.run(async () => {
      if (session.isCutShort) return null
      await this.beginStep(step.length)
      let isRetried = false
      const onRetry = (event: RetryEvent): void => {
        isRetried ||= event.topic === topic
        session.watch.changed()
      }
      producer.on('retry', onRetry)
      const refusal = sendStep(session, waiting, step.length)
      session.beginFlush()
      if (this.#blameMs > 0) await session.until(() => isRetried || session.inFlight === 0, this.#blameMs)
      producer.off('retry', onRetry)
      await this.endStep()
      return refusal
    })
  }

  async #measureRoundTrip(): Promise<void> {
    const { clock, settings } = this.#context
    const ping = () => settings.producer.ping({ topics: [this.#log.topic], timeoutMs: PING_TIMEOUT_MS })
    await ping()
    const startMs = clock.monotonicMs()
    await ping()
    this.#blameMs = BLAME_MS + BLAME_ROUND_TRIPS * (clock.monotonicMs() - startMs)
  }
}

function sendStep(session: ForwardSession, waiting: number[], count: number): ProducerError | null {
  try {
    for (let sent = 0; sent < count; sent++, waiting.shift()) session.send(waiting[0])
    return null
  } catch (error) {
    return error as ProducerError
  }
}
