import { closedError, ProducerError, stoppedError, withContext, withDetails } from '../api/errors.ts'
import type { BatchHandler, FailureMode, Serializers } from '../api/options.ts'
import type { Delivery, ProducerRecord } from '../api/records.ts'
import { serialize } from '../api/serializers.ts'
import { abortedError, checkSignal, listeningBytes, onAbort } from '../api/signals.ts'
import { type AnyRecord, type AnyTopic, isDefinition, nameOf } from '../api/topic-definition.ts'
import { kindOf } from '../config/option-reader.ts'
import { invalidRecord } from '../config/record-checks.ts'
import { toRejection } from '../config/rejection.ts'
import type { Batch, BatchResult, DeliveryPolicy, Engine, Owner, RecordSource, Topic } from '../core/engine.ts'
import { DRAIN_BYTES, FLUSH_GROUP_BYTES, HANDLER_BYTES, HOOK_BYTES, SCOPE_BYTES } from './charges.ts'
import { flush } from './flush-call.ts'
import { type FlushPoint, FlushTracker } from './flush-tracker.ts'
import { intercept } from './intercept.ts'
import type { Lifecycle } from './lifecycle.ts'
import { RecordWaiter } from './record-waiter.ts'
import type { ReportSink } from './report.ts'
import { Reporter } from './reporter.ts'

export interface ScopeSettings {
  readonly failureMode: FailureMode
  readonly onBatches: BatchHandler | null
  readonly serializers: Serializers<unknown, unknown> | null
  readonly policy: DeliveryPolicy
  readonly signal: AbortSignal | null
}

/** What the owner of a private scope wants to know. None of it may run user code. */
export interface ScopeObserver {
  stopped?(error: ProducerError): void
  settled?(batch: Batch, start: number, end: number, result: BatchResult): void
  /** Stands between the scope's records and its parent's handler. */
  readonly reports?: ReportSink | undefined
  /** The user's context for what was stored in its place. */
  contextOf?(stored: unknown): unknown
}

/** A scope's records between two flushes that cover them. Batches note it once for each run of such records. */
class FlushGroup implements Owner {
  readonly policy: DeliveryPolicy
  /** The scope's own flush point, then those of the scopes whose flushes also wait for it. */
  readonly points: readonly FlushPoint[]
  readonly #scope: ProducerScope
  /** Copied here, so that a stored run that nobody hears of touches this object alone. */
  readonly #hearsOfStored: boolean
  #pendingRuns = 0

  get stopsProducer(): boolean {
    return this.#scope.stopsProducer
  }

  constructor(scope: ProducerScope, points: readonly FlushPoint[]) {
    this.policy = scope.settings.policy
    this.points = points
    this.#scope = scope
    this.#hearsOfStored = scope.hearsOfStored
  }

  retain(topic: Topic): void {
    if (this.#pendingRuns++ > 0) return
    for (const point of this.points) point.retain(topic)
    this.#scope.groupBegan(topic)
  }

  release(): void {
    if (--this.#pendingRuns > 0) return
    for (const point of this.points) point.release()
    this.#scope.groupEnded()
  }

  settled(batch: Batch, start: number, end: number, result: BatchResult): void {
    if (this.#hearsOfStored || result.kind === 'failed') this.#scope.settled(this.points[0], batch, start, end, result)
  }
}

const asItIs = (context: unknown): unknown => context

/** The working part of a scope: takes records in, and keeps account of their results. */
export class ProducerScope implements RecordSource {
  readonly lifecycle: Lifecycle
  readonly settings: ScopeSettings
  /** Calls its own `onBatches` handler. A private scope has none. */
  readonly reporter: Reporter | null
  /** The failure that stopped this scope. */
  stoppedBy: ProducerError | null = null
  /** Whether its records belong to the open transaction. */
  inTransaction: boolean
  readonly #engine: Engine
  readonly #tracker: FlushTracker
  /** Its own tracker, then its ancestors'. The last is the producer's. */
  readonly #trackers: readonly FlushTracker[]
  readonly #reports: ReportSink | null
  readonly #observer: ScopeObserver | null
  readonly #parent: ProducerScope | null
  /** A `sendAll` or stream that began while no handler was running. Handlers may send during `close`, but this may not. */
  readonly #endsAtClose: boolean
  #drains: Map<string | null, { promise: Promise<void>; wake: () => void }> | null = null
  #group: FlushGroup
  #seenFlushCount: number
  /** Why it takes no more records, though nothing has failed. */
  #endedBy: ProducerError | null = null
  #needsChecks: boolean
  #pendingGroups = 0
  /** The memory that its pending records keep alive: itself, its parent, and the call that it serves. */
  #heldBytes: number
  /** While it has records pending: the topic of the first, which is charged for the scope and its flush groups. */
  #chargedTopic: Topic | null = null
  #stopListening: (() => void) | null = null

  /** With an `observer` the scope is private: it has its parent's handler, and its failures are the observer's to tell. */
  constructor(
    lifecycle: Lifecycle,
    parent: ProducerScope | null,
    settings: ScopeSettings,
    observer: ScopeObserver | null = null,
  ) {
    this.lifecycle = lifecycle
    this.settings = settings
    this.inTransaction = parent?.inTransaction ?? false
    this.#engine = lifecycle.engine
    this.#tracker = new FlushTracker(settings.failureMode, lifecycle.unreported)
    this.#trackers = parent === null ? [this.#tracker] : [this.#tracker].concat(parent.#trackers)
    this.#observer = observer
    this.#parent = parent
    this.#endsAtClose = observer !== null && !lifecycle.handlers.mayBeCaller()
    this.reporter = observer === null ? this.#makeReporter(settings.onBatches) : null
    this.#reports = observer !== null && parent !== null ? (observer.reports ?? parent.#reports) : this.reporter
    this.#needsChecks =
      settings.serializers !== null ||
      settings.signal !== null ||
      (observer !== null && parent !== null && parent.#parent !== null)
    this.#heldBytes = parent === null ? 0 : SCOPE_BYTES + parent.#heldBytes
    if (parent !== null && this.reporter !== null) this.#heldBytes += HANDLER_BYTES
    if (settings.signal !== null) this.#heldBytes += listeningBytes(settings.signal)
    this.#seenFlushCount = lifecycle.flushCount
    this.#group = new FlushGroup(
      this,
      this.#trackers.map(({ open }) => open),
    )
  }

  get hearsOfStored(): boolean {
    return this.#reports !== null || this.#observer !== null
  }

  get stopsProducer(): boolean {
    return this.#parent === null && this.settings.failureMode === 'stop'
  }

  /** A `'stop'` scope for one call of `sendAll` or `stream`, or for one transaction. */
  makePrivate(observer: ScopeObserver, settings = this.settings): ProducerScope {
    return new ProducerScope(this.lifecycle, this, { ...settings, failureMode: 'stop' }, observer)
  }

  /** A `tag` is stored in place of the record's context. */
  write(record: AnyRecord, tag?: number): boolean {
    try {
      return !this.#engine.isCongested(this.#accept(record, tag ?? record?.context, null))
    } catch (thrown) {
      const isDropped = this.settings.failureMode === 'drop'
      const error = this.#refuse(thrown, record, isDropped)
      if (!isDropped) throw error
      this.#engine.events.log('warn', `A record was dropped: ${error.message}`, error)
      return error.code !== 'BUFFER_FULL'
    }
  }

  send(record: AnyRecord, signal: AbortSignal | undefined): Promise<Delivery> {
    return new Promise((resolve, reject) => {
      const waiter = new RecordWaiter(this.lifecycle, resolve, reject)
      try {
        if (signal !== undefined && checkSignal(signal).aborted) {
          throw abortedError(signal, 'The record was not sent.', { outcome: 'not-written' })
        }
        const topic = this.#accept(record, record?.context, waiter)
        waiter.point = this.#group.points[0]
        if (signal !== undefined) waiter.abortOn(signal, topic)
      } catch (thrown) {
        this.lifecycle.rejections.reject(reject, this.#refuse(thrown, record, false))
      }
    })
  }

  flush(signal: AbortSignal | undefined): Promise<void> {
    return flush(this.lifecycle, this.#tracker, signal)
  }

  drained(given: AnyTopic | null): Promise<void> {
    const topic = given === null ? null : nameOf(given)
    const { lifecycle } = this
    const { signal } = this.settings
    if (lifecycle.phase !== 'open' || lifecycle.stoppedBy !== null || this.stoppedBy !== null || signal?.aborted)
      return this.nextTurn()
    lifecycle.handlers.caller()?.waitsForRoom()
    if (this.#drains === null) {
      this.#drains = new Map()
      if (this.#parent !== null) this.hold(DRAIN_BYTES)
    }
    const drains = this.#drains
    let drain = drains.get(topic)
    if (drain === undefined) {
      const release = lifecycle.engine.holdProcess()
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
      const cancel = lifecycle.awaitRoom(topic, wake)
      const stopListening = signal && onAbort(signal, wake)
      drain = { promise, wake }
      drains.set(topic, drain)
    }
    return drain.promise
  }

  nextTurn(): Promise<void> {
    return new Promise((resolve) => this.#engine.host.defer(resolve))
  }

  /** Refuses further records with `error`. */
  end(error: ProducerError): void {
    this.#endedBy ??= error
    this.#needsChecks = true
    this.#wakeDrains()
  }

  /** Notes a change in the memory that the scope keeps alive. It counts against the buffer while records are pending. */
  hold(changeBytes: number): void {
    this.#heldBytes += changeBytes
    if (this.#chargedTopic !== null) this.#engine.charge(this.#chargedTopic, changeBytes)
  }

  /** The scope is charged, and listens to its signal, only while it has records pending. So it needs no closing. */
  groupBegan(topic: Topic): void {
    this.#pendingGroups++
    if (this.#chargedTopic !== null) {
      this.#engine.charge(this.#chargedTopic, FLUSH_GROUP_BYTES)
      return
    }
    this.#chargedTopic = topic
    this.#engine.charge(topic, this.#heldBytes + FLUSH_GROUP_BYTES)
    if (this.settings.signal !== null) this.#listenTo(this.settings.signal)
  }

  groupEnded(): void {
    const isLast = --this.#pendingGroups === 0
    this.#engine.charge(this.#chargedTopic as Topic, -FLUSH_GROUP_BYTES - (isLast ? this.#heldBytes : 0))
    if (!isLast) return
    this.#chargedTopic = null
    this.#stopListening?.()
    this.#stopListening = null
  }

  #listenTo(signal: AbortSignal): void {
    this.#stopListening = onAbort(signal, () =>
      this.#engine.cancel(this.settings.policy, abortedError(signal, 'Its scope gave up on the record.')),
    )
  }

  settled(point: FlushPoint, batch: Batch, start: number, end: number, result: BatchResult): void {
    const contextOf = this.#observer?.contextOf ?? asItIs
    this.#reports?.add({ batch, start, end, result, contextOf })
    this.#observer?.settled?.(batch, start, end, result)
    if (result.kind === 'stored') return
    // A transaction's own result tells of every record in it.
    const told =
      this.inTransaction || this.#reports !== null || (this.#observer !== null && this.#endedBy?.code !== 'ABORTED')
    const errorAt = (index: number): ProducerError =>
      withContext(result.error, batch.contexts === null ? undefined : contextOf(batch.contexts[start + index]))
    this.#tracker.fail(point, errorAt, end - start, told)
    if (this.settings.failureMode !== 'stop') return
    this.#stop(errorAt(0))
    // No gap in the log: what has not been written yet fails too.
    if (this.#parent === null) this.#engine.halt(stoppedError('producer', result.error))
  }

  #accept(record: AnyRecord, context: unknown, waiter: RecordWaiter | null): Topic {
    if (typeof record !== 'object' || record === null) {
      throw invalidRecord(`A record must be an object such as { topic, value }, not ${kindOf(record)}.`)
    }
    const { topic } = record
    const { lifecycle } = this
    lifecycle.fields.sample(record)
    if (this.#needsChecks || lifecycle.needsChecks || typeof topic !== 'string') {
      return this.#acceptWithChecks(record, topic, context, waiter)
    }
    return this.#engine.append(record, topic, record.key, record.value, record.headers, context, this, waiter)
  }

  #acceptWithChecks(record: AnyRecord, given: AnyTopic, context: unknown, waiter: RecordWaiter | null): Topic {
    const { interceptors } = this.lifecycle
    const serializers = isDefinition(given)
      ? (given.serializers as Serializers<unknown, unknown>)
      : this.settings.serializers
    const name = nameOf(given)
    let { key, value }: { key?: unknown; value: unknown } = record
    let headers: unknown = record.headers
    try {
      if (interceptors.length > 0) {
        waiter ??= new RecordWaiter(this.lifecycle, null, null)
        waiter.hooks = []
        headers = intercept(
          interceptors,
          name === given ? (record as ProducerRecord) : { ...record, topic: name, key, value, headers: record.headers },
          waiter.hooks,
        )
      }
      if (serializers !== null) {
        key = serialize('key', serializers.key, key, name)
        value = serialize('value', serializers.value, value, name)
      }
      // `admit` asks again. Asking now too spares a refused record its partitioner and a new topic.
      this.#throwIfRejecting()
      const topic = this.#engine.append(record, name, key, value, headers, context, this, waiter)
      if (waiter?.hooks) waiter.charge(topic, HOOK_BYTES * (waiter.hooks.length + 1))
      return topic
    } catch (thrown) {
      const error = toRejection(thrown, record)
      waiter?.runHooks(error, undefined)
      throw error
    }
  }

  #throwIfRejecting(): void {
    const rejection = this.#rejection()
    if (rejection !== null) throw rejection
  }

  #rejection(): ProducerError | null {
    const { transactions } = this.#engine
    if (transactions?.fatal?.code === 'FENCED') return withDetails(transactions.fatal, { outcome: 'not-written' })
    if (transactions !== null && !this.inTransaction && this.lifecycle.phase === 'open') {
      const message =
        'A producer with a transactionalId sends only inside a transaction: use producer.transaction(tx => …).'
      return new ProducerError('INVALID_STATE', message, { outcome: 'not-written' })
    }
    if (this.#endsAtClose && this.lifecycle.phase !== 'open') return closedError({ outcome: 'not-written' })
    return this.lifecycle.rejection() ?? this.#ownRejection()
  }

  #ownRejection(): ProducerError | null {
    const { signal } = this.settings
    if (signal?.aborted) return abortedError(signal, 'The scope takes no more records.')
    if (this.#endedBy !== null) return this.#endedBy
    if (this.stoppedBy !== null) return stoppedError('scope', this.stoppedBy)
    return this.#observer === null || this.#parent === null ? null : this.#parent.#ownRejection()
  }

  admit(): Owner {
    if (this.#needsChecks || this.lifecycle.needsChecks) this.#throwIfRejecting()
    if (this.#seenFlushCount === this.lifecycle.flushCount) return this.#group
    this.#seenFlushCount = this.lifecycle.flushCount
    if (this.#group.points.some((point) => point !== point.tracker.open)) {
      this.#group = new FlushGroup(
        this,
        this.#trackers.map(({ open }) => open),
      )
    }
    return this.#group
  }

  /** In a `'stop'` scope a refusal is a failure like any other: a checkpoint must not pass the record. */
  #refuse(thrown: unknown, record: AnyRecord, isDropped: boolean): ProducerError {
    const error = toRejection(thrown, record)
    this.#engine.recordRefused(error, isDropped)
    if (this.settings.failureMode === 'stop' && this.stoppedBy === null && this.#endedBy === null) {
      this.#tracker.fail(this.#tracker.open, () => error, 1, true)
      this.#stop(error)
    }
    return error
  }

  #stop(error: ProducerError): void {
    if (this.stoppedBy !== null) return
    this.stoppedBy = error
    this.#needsChecks = true
    this.#wakeDrains()
    this.#observer?.stopped?.(error)
    if (this.#parent === null) this.lifecycle.stop(error)
  }

  #wakeDrains(): void {
    for (const { wake } of this.#drains?.values() ?? []) wake()
  }

  #makeReporter(handler: BatchHandler | null): Reporter | null {
    const { engine, handlers } = this.lifecycle
    return handler && new Reporter(engine, handlers, handler, (error) => this.#tracker.handlerFailed(error))
  }
}
