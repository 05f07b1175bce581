import type { ProducerIdentity } from '../../protocol/api/api.ts'
import { END_TXN } from '../../protocol/api/end-txn.ts'
import { INIT_PRODUCER_ID } from '../../protocol/api/init-producer-id.ts'
import { PRODUCE } from '../../protocol/api/produce.ts'
import type { Batch } from '../batching/batch.ts'
import type { PartitionQueue } from '../batching/topic.ts'
import type { Brokers } from '../cluster/brokers.ts'
import { ProducerError, withDetails } from '../errors.ts'
import type { Runtime } from '../runtime.ts'
import { Alarm, NEVER } from '../scheduler.ts'
import { Coordinators } from './coordinators.ts'
import type { Identities } from './identities.ts'
import { type OffsetsRequest, OpenTransaction } from './open-transaction.ts'
import { NEXT, nextState, type TransactionInput, type TransactionState } from './transaction-state.ts'

// The broker infers the transaction protocol from the versions of the requests (KIP-890).
const LAST_V1_PRODUCE_VERSION = 11
const FIRST_V2_END_TXN_VERSION = 5
/** From this version of InitProducerId, an epoch can be raised without fencing anyone (KIP-360). */
const FIRST_RENEWING_VERSION = 3
/** A broker with this version of Produce checks that a write belongs to an open transaction. */
const FIRST_VERIFYING_PRODUCE_VERSION = 10

export type Done = (error: ProducerError | null) => void

export interface TransactionContext {
  readonly runtime: Runtime
  readonly brokers: Brokers
  readonly isDrained: boolean
  admitted(): void
  setHalt(error: ProducerError | null): void
  failAll(error: ProducerError): void
  hurry(): void
}

/** Takes a transactional producer through its transactions, one at a time. */
export class TransactionManager implements Identities {
  state: TransactionState = 'unborn'
  current: ProducerIdentity | null = null
  /** Why the producer is dead. */
  fatal: ProducerError | null = null
  readonly #id: string
  readonly #context: TransactionContext
  readonly #coordinators: Coordinators
  /** Every call that has not been answered. */
  readonly #calls = new Set<Done>()
  readonly #awaitingReady = new Set<Done>()
  #open: OpenTransaction | null = null
  #ending: { commit: boolean; done: Done } | null = null
  #usesV2 = false
  #canRenew = false
  #brokerVerifies = false
  #wantsNewEpoch = false

  constructor(transactionalId: string, context: TransactionContext) {
    this.#id = transactionalId
    this.#context = context
    this.#coordinators = new Coordinators(context.runtime, context.brokers)
  }

  get lastFault(): ProducerError | null {
    return this.#coordinators.lastFault
  }

  get hasCalls(): boolean {
    return this.#calls.size > 0
  }

  get produceVersionCap(): number {
    return this.#usesV2 ? PRODUCE.maxVersion : LAST_V1_PRODUCE_VERSION
  }

  /** Answers once the producer has its id, and the last transaction is truly over. */
  whenReady(done: Done): void {
    if (this.state === 'unborn') this.#step('init')
    const call = this.#call('the transaction coordinator', done, false)
    if (this.fatal !== null) call(this.fatal)
    else if (this.current !== null && !['draining', 'committing', 'aborting', 'renewing'].includes(this.state))
      call(null)
    else this.#awaitingReady.add(call)
  }

  begin(): void {
    if (this.fatal !== null) throw this.fatal
    this.#step('begin')
    this.#open = new OpenTransaction(this.#id, this.current as ProducerIdentity, this.#usesV2, {
      admitted: () => this.#context.admitted(),
      refused: (error) => (isFencing(error) ? this.#die(error) : this.fail(error)),
    })
  }

  sendOffsets(request: OffsetsRequest, done: Done): void {
    const call = this.#call('the offsets to be taken', done, true)
    if (this.state === 'open') this.#open?.offsets.push({ request, done: call })
    else call(this.fatal ?? aborted(this.#open?.failure ?? null))
  }

  /** A commit of a transaction in which anything has failed becomes an abort, and is answered with that failure. */
  end(commit: boolean, done: Done): void {
    const call = this.#call(`the transaction to ${commit ? 'commit' : 'abort'}`, done, true)
    if (this.fatal !== null) {
      call(withDetails(this.fatal, { outcome: 'aborted' }))
      return
    }
    this.#ending = { commit, done: call }
    this.#step(commit ? 'commit' : 'abort')
    if (commit) this.#context.hurry()
    else this.#doom(null)
  }

  /** The open transaction can only abort now. */
  fail(error: ProducerError): void {
    if (NEXT[this.state].failed === undefined) return
    this.#step('failed')
    this.#doom(error)
  }

  /** No broker will talk to us, so there is no point in waiting for an id. */
  unreachable(error: ProducerError): void {
    if (this.state !== 'initialising') return
    this.#step('refused')
    this.#answerReady(error)
  }

  /** Ends every call, for a producer that is closing or broken. */
  abandon(error: ProducerError): void {
    if (this.state === 'dead') return
    const outcome = this.#outcome()
    this.fatal = error
    this.#step('fatal')
    this.#ending?.done(withDetails(error, { outcome }))
    for (const call of this.#calls) call(error)
  }

  batchFailed(batch: Batch, error: ProducerError): void {
    const open = this.#open as OpenTransaction
    open.hasStrayBatch ||= error.outcome === 'unknown' || open.abandonedBatches.has(batch)
    this.fail(error)
  }

  attemptAbandoned(batch: Batch): void {
    if (this.#open === null) return
    this.#open.hasAbandoned = true
    this.#open.abandonedBatches.add(batch)
  }

  admits(queue: PartitionQueue): boolean {
    return this.#open?.admits(queue) ?? false
  }

  retire(identity: ProducerIdentity): void {
    this.#wantsNewEpoch ||= identity === this.current
  }

  pump(urgent: boolean): void {
    if (this.#coordinators.busy) return
    const open = this.#open as OpenTransaction
    const waitsForOffsets = this.state === 'flushing' && open.offsets.length > 0
    if (NEXT[this.state].drained !== undefined && this.#context.isDrained && !waitsForOffsets) this.#step('drained')
    if (this.state === 'initialising' || this.state === 'renewing') this.#identify(urgent)
    else if (this.state === 'open' || this.state === 'flushing') open.advance(this.#coordinators)
    else if (this.state === 'committing' || this.state === 'aborting') {
      if (open.announced) this.#sendEnd(open, this.state === 'committing', urgent)
      else this.#ended(open, this.state === 'committing')
    }
  }

  #step(input: TransactionInput): void {
    this.state = nextState(this.state, input)
  }

  /** What can be said of a transaction whose end is not known. */
  #outcome(): 'aborted' | 'unknown' {
    const sent = this.#coordinators.busy || this.#open?.endInDoubt === true
    // A commit that is only waiting to be sent will still be sent, unless the producer is finished.
    return this.state === 'committing' && (sent || this.fatal === null) ? 'unknown' : 'aborted'
  }

  /** Wraps `done` so that it is called once, by `deliveryTimeoutMs` at the latest. */
  #call(what: string, done: Done, failsTransaction: boolean): Done {
    const { scheduler, host, settings } = this.#context.runtime
    const limitMs = settings.topicDefaults.deliveryTimeoutMs
    const alarm = new Alarm(() => {
      const cause = this.lastFault ?? this.#context.brokers.lastFault ?? this.#open?.failure ?? undefined
      const message =
        `deliveryTimeoutMs (${limitMs}) ran out while waiting for ${what}. ${cause?.message ?? ''}`.trimEnd()
      const error = new ProducerError('DELIVERY_TIMEOUT', message, {
        retriable: true,
        waitingFor: 'transaction',
        cause,
      })
      if (failsTransaction) this.fail(error)
      call(failsTransaction ? withDetails(error, { outcome: this.#outcome() }) : error)
    })
    const call: Done = (error) => {
      if (!this.#calls.delete(call)) return
      this.#awaitingReady.delete(call)
      scheduler.set(alarm, NEVER)
      done(error)
    }
    this.#calls.add(call)
    scheduler.set(alarm, host.nowMs() + limitMs)
    scheduler.requestPump()
    return call
  }

  #answerReady(error: ProducerError | null): void {
    for (const call of this.#awaitingReady) call(error)
  }

  /** Nothing more of this transaction goes out, but for the retries of batches in doubt. */
  #doom(error: ProducerError | null): void {
    const open = this.#open as OpenTransaction
    open.failure ??= error
    const halt = aborted(open.failure)
    for (const [index, { done }] of open.offsets.splice(0).entries()) done((index === 0 && error) || halt)
    this.#context.setHalt(halt)
  }

  #identify(urgent: boolean): void {
    const { transactionTimeoutMs } = this.#context.runtime.settings
    const waiting = this.state
    this.#coordinators.run(
      {
        to: { keyType: 'transaction', key: this.#id },
        api: INIT_PRODUCER_ID,
        minVersion: this.current === null ? 0 : FIRST_RENEWING_VERSION,
        what: `to start transactional id ${this.#id}`,
        request: { transactionalId: this.#id, transactionTimeoutMs, current: this.current },
        errorCodeOf: ({ errorCode }) => errorCode,
        succeeded: ({ identity }, connection) => {
          if (this.state !== waiting) return
          this.#usesV2 =
            connection.transactionVersion >= 2 && (connection.versionOf(END_TXN) ?? 0) >= FIRST_V2_END_TXN_VERSION
          this.#canRenew = (connection.versionOf(INIT_PRODUCER_ID) ?? 0) >= FIRST_RENEWING_VERSION
          this.#brokerVerifies = (connection.versionOf(PRODUCE) ?? 0) >= FIRST_VERIFYING_PRODUCE_VERSION
          this.#adopt(identity)
          this.#step('identified')
          this.#answerReady(null)
        },
        refused: (error) =>
          waiting === 'initialising' && !isFencing(error) ? this.unreachable(error) : this.#die(error),
      },
      urgent,
    )
  }

  #adopt(identity: ProducerIdentity): void {
    this.current = identity
    this.#wantsNewEpoch = false
  }

  #sendEnd(open: OpenTransaction, commit: boolean, urgent: boolean): void {
    this.#coordinators.run(
      {
        to: { keyType: 'transaction', key: this.#id },
        api: END_TXN,
        minVersion: this.#usesV2 ? FIRST_V2_END_TXN_VERSION : 0,
        maxVersion: this.#usesV2 ? undefined : FIRST_V2_END_TXN_VERSION - 1,
        what: `to ${commit ? 'commit' : 'abort'} the transaction`,
        request: { transactionalId: this.#id, identity: this.current as ProducerIdentity, commit },
        errorCodeOf: ({ errorCode }) => errorCode,
        succeeded: ({ identity }) => this.#ended(open, commit, identity),
        refused: (error) => this.#endRefused(open, commit, error),
        inDoubt: (abandoned) => {
          open.endInDoubt = true
          open.hasAbandoned ||= abandoned
          open.hasStrayControl ||= abandoned
        },
      },
      urgent,
    )
  }

  #endRefused(open: OpenTransaction, commit: boolean, error: ProducerError): void {
    if (this.state === 'dead') return
    if (error.kafkaCode === 'INVALID_TXN_STATE') {
      // Nothing is open: the coordinator has timed the transaction out, or never heard of it.
      open.failure ??= withDetails(error, { retriable: true })
      this.#wantsNewEpoch = true
      this.#ended(open, false)
    } else if (commit && error.kafkaCode === 'TRANSACTION_ABORTABLE' && !open.endInDoubt) {
      open.failure = error
      this.#step('refused')
    } else {
      // An error of unknown kind may have come after the decision.
      open.endInDoubt ||= !isFencing(error) && error.code !== 'AUTHORIZATION_FAILED'
      this.#die(error)
    }
  }

  /** Under v2 the end brings `identity`, whose new epoch shuts every late request out. */
  #ended(open: OpenTransaction, committed: boolean, identity: ProducerIdentity | null = null): void {
    if (this.state === 'dead') return
    const ending = this.#ending
    this.#ending = null
    this.#open = null
    this.#context.setHalt(null)
    if (identity !== null) this.#adopt(identity)
    else this.#wantsNewEpoch ||= open.hasAbandoned
    this.#step(this.#wantsNewEpoch && this.#canRenew ? 'spent' : 'ended')
    ending?.done(ending.commit && !committed ? withDetails(aborted(open.failure), { outcome: 'aborted' }) : null)
    if ((open.hasStrayBatch && !this.#brokerVerifies) || (open.hasStrayControl && !this.#canRenew)) this.#die(tooOld())
    else if (this.state === 'ready') this.#answerReady(null)
  }

  #die(cause: ProducerError): void {
    if (this.state === 'dead') return
    const error = isFencing(cause) ? fenced(this.#id, cause) : cause
    this.fatal = error
    this.abandon(error)
    this.#context.setHalt(error)
    this.#context.failAll(error)
  }
}

function isFencing({ kafkaCode }: ProducerError): boolean {
  return (
    kafkaCode === 'PRODUCER_FENCED' ||
    kafkaCode === 'INVALID_PRODUCER_EPOCH' ||
    kafkaCode === 'INVALID_PRODUCER_ID_MAPPING'
  )
}

function fenced(transactionalId: string, cause: ProducerError): ProducerError {
  const message =
    `This producer no longer holds transactional id ${transactionalId}. Either another producer has started with that ` +
    'id, or the coordinator ended a transaction that outlasted transactionTimeoutMs, or it has expired the id after ' +
    'days of disuse. Close this producer, and make a new one only if it has no successor.'
  return new ProducerError('FENCED', message, { broker: cause.broker, kafkaCode: cause.kafkaCode, cause })
}

function aborted(cause: ProducerError | null): ProducerError {
  const message = cause === null ? 'The transaction was aborted.' : `The transaction was aborted. ${cause.message}`
  return new ProducerError('TRANSACTION_ABORTED', message, {
    retriable: cause?.retriable ?? true,
    cause: cause ?? undefined,
  })
}

function tooOld(): ProducerError {
  const message =
    'A request of the last transaction went unanswered and may still arrive, and this broker is too old to keep it ' +
    'out of the next. Close this producer and make a new one. From Kafka 3.7 the producer carries on by itself.'
  return new ProducerError('UNSUPPORTED', message)
}
