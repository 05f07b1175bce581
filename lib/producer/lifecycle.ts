import { closedError, type Outcome, ProducerError, stoppedError } from '../api/errors.ts'
import { FieldWatch } from '../config/record-fields.ts'
import type { Engine } from '../core/engine.ts'
import { UnreportedFailures } from './failures.ts'
import { HandlerCalls } from './handler-calls.ts'
import type { Interceptor } from './intercept.ts'
import { RejectionPacer } from './rejection-pacer.ts'

/** What the scopes of one producer share. */
export class Lifecycle {
  readonly engine: Engine
  readonly unreported: UnreportedFailures
  readonly rejections: RejectionPacer
  readonly fields: FieldWatch
  readonly handlers = new HandlerCalls()
  interceptors: readonly Interceptor[] = []
  /** Rises with every flush of any scope, so that one comparison tells a scope that its flush points are still open. */
  flushCount = 0
  phase: 'open' | 'closing' | 'closed' = 'open'
  /** The failure that stopped the whole producer. */
  stoppedBy: ProducerError | null = null
  /** False while any record would be accepted as it is, which spares the usual record every check of state. */
  needsChecks = false
  /** Told of each pump's end, during `close`. */
  onPumped: (() => void) | null = null
  /** Told when `close` has ended: each `sendAll` that still pulls, as its source may never yield again. */
  readonly onClosed = new Set<() => void>()
  /** Those who wait for room, by topic; `null` stands for every topic. */
  readonly #drains = new Map<string | null, Set<() => void>>()
  #waitingFlushes = 0
  #releaseProcess: (() => void) | null = null

  constructor(engine: Engine) {
    this.engine = engine
    this.unreported = new UnreportedFailures(engine.host)
    this.fields = new FieldWatch((message) => engine.events.warnOfMistake(message))
    this.rejections = new RejectionPacer(engine.host)
    this.#updateNeedsChecks()
  }

  /** Returns the remover. */
  intercept(interceptor: Interceptor): () => void {
    // Wrapped, so that adding one function twice gives two that are removed apart.
    const added: Interceptor = (record) => interceptor(record)
    this.interceptors = [...this.interceptors, added]
    this.#updateNeedsChecks()
    return () => {
      this.interceptors = this.interceptors.filter((each) => each !== added)
      this.#updateNeedsChecks()
    }
  }

  /** From now on only a running handler may send. */
  beginClose(): void {
    this.phase = 'closing'
    this.#updateNeedsChecks()
    this.#wakeAll()
    this.handlers.tracesAll = true
    this.engine.beginClose(closedError())
  }

  endClose(error: ProducerError): void {
    this.phase = 'closed'
    this.engine.shutDown(error)
  }

  beginFlush(): void {
    this.flushCount++
    this.engine.beginFlush()
  }

  #updateNeedsChecks(): void {
    const { failWhenOffline, transactionalId } = this.engine.settings
    const isRunning = this.phase === 'open' && this.stoppedBy === null
    this.needsChecks = !isRunning || failWhenOffline || transactionalId !== null || this.interceptors.length > 0
  }

  /** One hold on the process serves every flush that waits. */
  countFlushes(change: 1 | -1): void {
    this.#waitingFlushes += change
    if (this.#waitingFlushes > 0) this.#releaseProcess ??= this.engine.holdProcess()
    else {
      this.#releaseProcess?.()
      this.#releaseProcess = null
    }
  }

  /** Why the producer takes no record just now, or `null`. */
  rejection(): ProducerError | null {
    const { connectivity, settings } = this.engine
    const outcome = 'not-written'
    if (this.phase === 'closed' || (this.phase === 'closing' && !this.handlers.mayBeCaller()))
      return closedError({ outcome })
    if (this.stoppedBy !== null) return stoppedError('producer', this.stoppedBy)
    return settings.failWhenOffline && connectivity === 'offline' ? this.offlineError(outcome) : null
  }

  offlineError(outcome: Outcome): ProducerError {
    const cause = this.engine.lastFault ?? undefined
    const message = `No broker can be reached, and whenOffline is 'fail'. Try again after the online event. ${cause?.message ?? ''}`
    return new ProducerError('OFFLINE', message.trimEnd(), { retriable: true, outcome, cause })
  }

  stop(error: ProducerError): void {
    this.stoppedBy ??= error
    this.#updateNeedsChecks()
    this.#wakeAll()
  }

  /** Calls `wake` from a later pump, once there is room. Returns its canceller. */
  awaitRoom(name: string | null, wake: () => void): () => void {
    const { settings } = this.engine
    const waiters = this.#drains.get(name) ?? new Set()
    this.#drains.set(name, waiters.add(wake))
    // A batch that lingers for records which the writer is holding back would wait in vain.
    const lingers = name === null || (settings.topics.get(name) ?? settings.topicDefaults).lingerMs !== 'auto'
    if (lingers && this.engine.lacksRoom(name)) this.engine.beginFlush()
    this.engine.requestPump()
    return () => waiters.delete(wake)
  }

  pumped(): void {
    const { crash, transactions } = this.engine
    const fatal = crash ?? transactions?.fatal ?? null
    if (fatal !== null && this.stoppedBy === null) this.stop(fatal)
    for (const [name, waiters] of this.#drains) {
      if (waiters.size > 0 && this.engine.lacksRoom(name)) continue
      this.#drains.delete(name)
      for (const wake of waiters) wake()
    }
    this.onPumped?.()
  }

  #wakeAll(): void {
    for (const waiters of this.#drains.values()) for (const wake of waiters) wake()
    this.#drains.clear()
  }
}
