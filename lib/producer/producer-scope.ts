import { messageOf, ProducerError, withDetails } from '../api/errors.ts'
import type { BatchHandler, FailureMode, Serializers } from '../api/options.ts'
import type { Delivery, ProducerRecord } from '../api/records.ts'
import { serialize } from '../api/serializers.ts'
import { kindOf } from '../config/option-reader.ts'
import type { Accumulator, RecordSource } from '../core/accumulator/accumulator.ts'
import type { Batch, Fate, Owner, Terms } from '../core/accumulator/batch.ts'
import {
  type Budget,
  COHORT_BYTES,
  DRAIN_BYTES,
  HANDLER_BYTES,
  HOOK_BYTES,
  SCOPE_BYTES,
} from '../core/accumulator/budget.ts'
import { invalidRecord } from '../core/accumulator/record-stager.ts'
import type { Topic } from '../core/accumulator/topic.ts'
import { flush } from './flush-call.ts'
import { Ledger, type Span } from './flush-tracker.ts'
import { intercept } from './intercept.ts'
import { closedError, type Hub, stoppedError } from './lifecycle.ts'
import { RecordWaiter } from './record-waiter.ts'
import type { ReportSink } from './report.ts'
import { Reporter } from './reporter.ts'
import { abortedError, checkSignal, listeningBytes, onAbort } from './signals.ts'

export type AnyRecord = ProducerRecord<unknown, unknown>

export interface IntakeSettings {
  readonly failureMode: FailureMode
  readonly onBatches: BatchHandler | null
  readonly serializers: Serializers<unknown, unknown> | null
  readonly terms: Terms
  readonly signal: AbortSignal | null
}

/** What the owner of a private scope wants to know. None of it may run user code. */
export interface IntakeObserver {
  stopped?(error: ProducerError): void
  settled?(batch: Batch, start: number, end: number, fate: Fate): void
  /** Stands between the scope's records and its parent's handler. */
  readonly reports?: ReportSink | undefined
  /** The user's context for what was stored in its place. */
  contextOf?(stored: unknown): unknown
}

/** A scope's records between two flushes that cover them. Batches note it once for each run of such records. */
class Cohort implements Owner {
  readonly terms: Terms
  /** The scope's own span, then those of the scopes whose flushes also wait for it. */
  readonly spans: readonly Span[]
  readonly #intake: Intake
  /** Copied here, so that a stored run that nobody hears of touches this object alone. */
  readonly #hearsOfStored: boolean
  #pendingRuns = 0

  get stopsProducer(): boolean {
    return this.#intake.stopsProducer
  }

  constructor(intake: Intake, spans: readonly Span[]) {
    this.terms = intake.settings.terms
    this.spans = spans
    this.#intake = intake
    this.#hearsOfStored = intake.hearsOfStored
  }

  retain(topic: Topic): void {
    if (this.#pendingRuns++ > 0) return
    for (const span of this.spans) span.retain(topic)
    this.#intake.cohortBegan(topic)
  }

  release(): void {
    if (--this.#pendingRuns > 0) return
    for (const span of this.spans) span.release()
    this.#intake.cohortEnded()
  }

  settled(batch: Batch, start: number, end: number, fate: Fate): void {
    if (this.#hearsOfStored || fate.kind === 'failed') this.#intake.settled(this.spans[0], batch, start, end, fate)
  }
}

const asItIs = (context: unknown): unknown => context

/** The working part of a scope: takes records in, and keeps account of their fates. */
export class Intake implements RecordSource {
  readonly hub: Hub
  readonly settings: IntakeSettings
  /** Calls its own `onBatches` handler. A private scope has none. */
  readonly reporter: Reporter | null
  /** The failure that stopped this scope. */
  stoppedBy: ProducerError | null = null
  /** Whether its records belong to the open transaction. */
  inTransaction: boolean
  readonly #accumulator: Accumulator
  readonly #budget: Budget
  readonly #ledger: Ledger
  /** Its own ledger, then its ancestors'. The last is the producer's. */
  readonly #ledgers: readonly Ledger[]
  readonly #reports: ReportSink | null
  readonly #observer: IntakeObserver | null
  readonly #parent: Intake | null
  /** A `sendAll` or stream that no handler can have begun. It ends at `close`, whatever handlers are running. */
  readonly #isOutsider: boolean
  #drains: Map<string | null, { promise: Promise<void>; wake: () => void }> | null = null
  #cohort: Cohort
  #seenFlushCount: number
  /** Why it takes no more records, though nothing has failed. */
  #endedBy: ProducerError | null = null
  #isWary: boolean
  #pendingCohorts = 0
  /** The memory that its pending records keep alive: itself, its parent, and the call that it serves. */
  #heldBytes: number
  /** While it has records pending: the topic of the first, which is charged for the scope and its cohorts. */
  #chargedTopic: Topic | null = null
  #stopListening: (() => void) | null = null

  /** With an `observer` the scope is private: it has its parent's handler, and its failures are the observer's to tell. */
  constructor(hub: Hub, parent: Intake | null, settings: IntakeSettings, observer: IntakeObserver | null = null) {
    this.hub = hub
    this.settings = settings
    this.inTransaction = parent?.inTransaction ?? false
    this.#accumulator = hub.engine.accumulator
    this.#budget = this.#accumulator.store.budget
    this.#ledger = new Ledger(settings.failureMode, hub.untold)
    this.#ledgers = parent === null ? [this.#ledger] : [this.#ledger].concat(parent.#ledgers)
    this.#observer = observer
    this.#parent = parent
    this.#isOutsider = observer !== null && !hub.handlers.mayBeCaller()
    this.reporter = observer === null ? this.#makeReporter(settings.onBatches) : null
    this.#reports = observer !== null && parent !== null ? (observer.reports ?? parent.#reports) : this.reporter
    this.#isWary =
      settings.serializers !== null ||
      settings.signal !== null ||
      (observer !== null && parent !== null && parent.#parent !== null)
    this.#heldBytes = parent === null ? 0 : SCOPE_BYTES + parent.#heldBytes
    if (parent !== null && this.reporter !== null) this.#heldBytes += HANDLER_BYTES
    if (settings.signal !== null) this.#heldBytes += listeningBytes(settings.signal)
    this.#seenFlushCount = hub.flushCount
    this.#cohort = new Cohort(
      this,
      this.#ledgers.map(({ open }) => open),
    )
  }

  get hearsOfStored(): boolean {
    return this.#reports !== null || this.#observer !== null
  }

  get stopsProducer(): boolean {
    return this.#parent === null && this.settings.failureMode === 'stop'
  }

  /** A `'stop'` scope for one call of `sendAll` or `stream`, or for one transaction. */
  makePrivate(observer: IntakeObserver): Intake {
    return new Intake(this.hub, this, { ...this.settings, failureMode: 'stop' }, observer)
  }

  /** A `tag` is stored in place of the record's context. */
  write(record: AnyRecord, tag?: number): boolean {
    try {
      return !this.#budget.isCongested(this.#accept(record, tag ?? record?.context, null))
    } catch (thrown) {
      const error = this.#refuse(thrown, record)
      if (this.settings.failureMode !== 'drop') throw error
      this.hub.droppedRecords++
      this.hub.engine.watcher.log('warn', `A record was dropped: ${error.message}`)
      return error.code !== 'BUFFER_FULL'
    }
  }

  send(record: AnyRecord, signal: AbortSignal | undefined): Promise<Delivery> {
    return new Promise((resolve, reject) => {
      const waiter = new RecordWaiter(this.hub, resolve, reject)
      try {
        if (signal !== undefined && checkSignal(signal).aborted) {
          throw abortedError(signal, 'The record was not sent.', { outcome: 'not-written' })
        }
        const topic = this.#accept(record, record?.context, waiter)
        waiter.span = this.#cohort.spans[0]
        if (signal !== undefined) waiter.abortOn(signal, topic)
      } catch (thrown) {
        this.hub.refusals.reject(reject, this.#refuse(thrown, record))
      }
    })
  }

  flush(signal: AbortSignal | undefined): Promise<void> {
    return flush(this.hub, this.#ledger, signal)
  }

  drained(topic: string | null): Promise<void> {
    const { hub } = this
    const { signal } = this.settings
    if (hub.phase !== 'open' || hub.stoppedBy !== null || this.stoppedBy !== null || signal?.aborted)
      return this.nextTurn()
    hub.handlers.caller()?.waitsForRoom()
    if (this.#drains === null) {
      this.#drains = new Map()
      if (this.#parent !== null) this.hold(DRAIN_BYTES)
    }
    const drains = this.#drains
    let drain = drains.get(topic)
    if (drain === undefined) {
      const release = hub.engine.holdProcess()
      let wake = (): void => {}
      const promise = new Promise<void>((resolve) => {
        wake = (): void => {
          drains.delete(topic)
          cancel()
          stopListening?.()
          release()
          resolve()
        }
      })
      const cancel = hub.awaitRoom(topic, wake)
      const stopListening = signal && onAbort(signal, wake)
      drain = { promise, wake }
      drains.set(topic, drain)
    }
    return drain.promise
  }

  nextTurn(): Promise<void> {
    return new Promise((resolve) => this.hub.engine.host.defer(resolve))
  }

  /** Refuses further records with `error`. */
  end(error: ProducerError): void {
    this.#endedBy ??= error
    this.#isWary = true
    this.#wakeDrains()
  }

  /** Notes a change in the memory that the scope keeps alive. It counts against the buffer while records are pending. */
  hold(changeBytes: number): void {
    this.#heldBytes += changeBytes
    if (this.#chargedTopic === null) return
    if (changeBytes > 0) this.#budget.chargeTopic(this.#chargedTopic, changeBytes)
    else this.#budget.refundTopic(this.#chargedTopic, -changeBytes)
  }

  /** The scope is charged, and listens to its signal, only while it has records pending. So it needs no closing. */
  cohortBegan(topic: Topic): void {
    this.#pendingCohorts++
    if (this.#chargedTopic !== null) {
      this.#budget.chargeTopic(this.#chargedTopic, COHORT_BYTES)
      return
    }
    this.#chargedTopic = topic
    this.#budget.chargeTopic(topic, this.#heldBytes + COHORT_BYTES)
    if (this.settings.signal !== null) this.#listenTo(this.settings.signal)
  }

  cohortEnded(): void {
    const isLast = --this.#pendingCohorts === 0
    this.#budget.refundTopic(this.#chargedTopic as Topic, COHORT_BYTES + (isLast ? this.#heldBytes : 0))
    if (!isLast) return
    this.#chargedTopic = null
    this.#stopListening?.()
    this.#stopListening = null
  }

  #listenTo(signal: AbortSignal): void {
    this.#stopListening = onAbort(signal, () =>
      this.hub.engine.dispatcher.cancel(this.settings.terms, abortedError(signal, 'Its scope gave up on the record.')),
    )
  }

  settled(span: Span, batch: Batch, start: number, end: number, fate: Fate): void {
    this.#reports?.add({ batch, start, end, fate, contextOf: this.#observer?.contextOf ?? asItIs })
    this.#observer?.settled?.(batch, start, end, fate)
    if (fate.kind === 'stored') return
    // A transaction's own result tells of every record in it.
    const told =
      this.inTransaction || this.#reports !== null || (this.#observer !== null && this.#endedBy?.code !== 'ABORTED')
    this.#ledger.fail(span, fate.error, end - start, told)
    if (this.settings.failureMode !== 'stop') return
    this.#stop(fate.error)
    // No gap in the log: what has not been written yet fails too.
    const { dispatcher } = this.hub.engine
    if (this.#parent === null && dispatcher.halt === null) dispatcher.setHalt(stoppedError('producer', fate.error))
  }

  #accept(record: AnyRecord, context: unknown, waiter: RecordWaiter | null): Topic {
    if (typeof record !== 'object' || record === null) {
      throw invalidRecord(`A record must be an object such as { topic, value }, not ${kindOf(record)}.`)
    }
    if (this.#isWary || this.hub.isWary) return this.#acceptWarily(record, context, waiter)
    return this.#accumulator.append(record, record.key, record.value, record.headers, context, this, waiter)
  }

  #acceptWarily(record: AnyRecord, context: unknown, waiter: RecordWaiter | null): Topic {
    const { interceptors } = this.hub
    const { serializers } = this.settings
    let { key, value } = record
    let headers: unknown = record.headers
    try {
      if (interceptors.length > 0) {
        waiter ??= new RecordWaiter(this.hub, null, null)
        waiter.hooks = []
        headers = intercept(interceptors, record, waiter.hooks)
      }
      if (serializers !== null) {
        key = serialize('key', serializers.key, key, record.topic)
        value = serialize('value', serializers.value, value, record.topic)
      }
      // `admit` asks again. Asking now too spares a refused record its partitioner and a new topic.
      this.#throwIfRefusing()
      const topic = this.#accumulator.append(record, key, value, headers, context, this, waiter)
      if (waiter?.hooks) waiter.charge(topic, HOOK_BYTES * (waiter.hooks.length + 1))
      return topic
    } catch (thrown) {
      const error = toRefusal(thrown, record)
      waiter?.runHooks(error, undefined)
      throw error
    }
  }

  #throwIfRefusing(): void {
    const refusal = this.#refusal()
    if (refusal !== null) throw refusal
  }

  #refusal(): ProducerError | null {
    const { transactions } = this.hub.engine.dispatcher
    if (transactions?.fatal?.code === 'FENCED') return withDetails(transactions.fatal, { outcome: 'not-written' })
    if (transactions !== null && !this.inTransaction && this.hub.phase === 'open') {
      const message =
        'A producer with a transactionalId sends only inside a transaction: use producer.transaction(tx => …).'
      return new ProducerError('INVALID_STATE', message, { outcome: 'not-written' })
    }
    if (this.#isOutsider && this.hub.phase !== 'open') return closedError({ outcome: 'not-written' })
    return this.hub.refusal() ?? this.#ownRefusal()
  }

  #ownRefusal(): ProducerError | null {
    const { signal } = this.settings
    if (signal?.aborted) return abortedError(signal, 'The scope takes no more records.')
    if (this.#endedBy !== null) return this.#endedBy
    if (this.stoppedBy !== null) return stoppedError('scope', this.stoppedBy)
    return this.#observer === null || this.#parent === null ? null : this.#parent.#ownRefusal()
  }

  admit(): Owner {
    if (this.#isWary || this.hub.isWary) this.#throwIfRefusing()
    if (this.#seenFlushCount === this.hub.flushCount) return this.#cohort
    this.#seenFlushCount = this.hub.flushCount
    if (this.#cohort.spans.some((span) => span !== span.ledger.open)) {
      this.#cohort = new Cohort(
        this,
        this.#ledgers.map(({ open }) => open),
      )
    }
    return this.#cohort
  }

  /** In a `'stop'` scope a refusal is a failure like any other: a checkpoint must not pass the record. */
  #refuse(thrown: unknown, record: AnyRecord): ProducerError {
    const error = toRefusal(thrown, record)
    if (this.settings.failureMode === 'stop' && this.stoppedBy === null && this.#endedBy === null) {
      this.#ledger.fail(this.#ledger.open, error, 1, true)
      this.#stop(error)
    }
    return error
  }

  #stop(error: ProducerError): void {
    if (this.stoppedBy !== null) return
    this.stoppedBy = error
    this.#isWary = true
    this.#wakeDrains()
    this.#observer?.stopped?.(error)
    if (this.#parent === null) this.hub.stop(error)
  }

  #wakeDrains(): void {
    for (const { wake } of this.#drains?.values() ?? []) wake()
  }

  #makeReporter(handler: BatchHandler | null): Reporter | null {
    const { engine, handlers } = this.hub
    return handler && new Reporter(engine, handlers, handler, (error) => this.#ledger.handlerFailed(error))
  }
}

/** For an error's details. The record may be anything, and its getter may be what threw. */
function topicOf(record: AnyRecord | null): string | undefined {
  try {
    const topic = record?.topic
    return typeof topic === 'string' ? topic.slice(0, 260) : undefined
  } catch {
    return undefined
  }
}

function toRefusal(thrown: unknown, record: AnyRecord | null): ProducerError {
  const error =
    thrown instanceof ProducerError ? thrown : invalidRecord(`The record cannot be read: ${messageOf(thrown)}`, thrown)
  const topic = topicOf(record)
  return error.topic === topic && error.outcome ? error : withDetails(error, { topic, outcome: 'not-written' })
}
