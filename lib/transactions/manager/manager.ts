import type { ProducerIdentity } from '../../../protocol/api/api.ts'
import { DESCRIBE_TRANSACTIONS } from '../../../protocol/api/describe-transactions.ts'
import { END_TXN } from '../../../protocol/api/end-txn.ts'
import { FIRST_RENEWING_VERSION, INIT_PRODUCER_ID } from '../../../protocol/api/init-producer-id.ts'
import { PRODUCE } from '../../../protocol/api/produce.ts'
import { ProducerError, withDetails } from '../../api/errors.ts'
import type { Batch } from '../../core/accumulator/batch.ts'
import type { PartitionQueue } from '../../core/accumulator/topic.ts'
import type { MetadataCache } from '../../core/cluster/metadata-cache.ts'
import type { ProducerIdContext, ProducerIdSource, Standing } from '../../core/sender/producer-id-source.ts'
import { type Done, TimedCalls } from '../../core/timed-calls.ts'
import { Completion } from './completion.ts'
import { Coordinators } from './coordinators.ts'
import { aborted, clusterLost, fenced, isEndedElsewhere, isFencing, timedOut, tooOld } from './errors.ts'
import { type OffsetsRequest, OpenTransaction } from './open-transaction.ts'
import { NEXT, nextState, type TransactionInput, type TransactionState } from './state.ts'

// The broker infers the transaction protocol from the versions of the requests (KIP-890).
const LAST_V1_PRODUCE_VERSION = 11
const FIRST_V2_END_TXN_VERSION = 5
/** A broker with this version of Produce checks that a write belongs to an open transaction. */
const FIRST_VERIFYING_PRODUCE_VERSION = 10

/** From this epoch on, the coordinator may answer a renewal with a new producer id. */
const LAST_EPOCHS = 32_764

const ENDING: readonly TransactionState[] = ['draining', 'committing', 'aborting', 'renewing']

export interface TransactionContext extends ProducerIdContext {
  readonly metadata: MetadataCache
  isDrained(): boolean
  setHalt(error: ProducerError | null): void
  failAll(error: ProducerError): void
  beginFlush(): void
}

/** A commit or abort that has been called. It outlasts a caller who stops waiting. */
export interface Ending {
  readonly commit: boolean
  /** `null` is success; `undefined`, not known yet. */
  result?: ProducerError | null
  waiter?: Done
  /** Set if the coordinator turned out to have aborted the transaction first. */
  timeout?: ProducerError
}

/** Takes a transactional producer through its transactions, one at a time. */
export class TransactionManager implements ProducerIdSource {
  state: TransactionState = 'uninitialized'
  current: ProducerIdentity | null = null
  /** Why the producer is dead. */
  fatal: ProducerError | null = null
  readonly #id: string
  readonly #context: TransactionContext
  readonly #coordinators: Coordinators
  readonly #calls: TimedCalls
  readonly #awaitingReady = new Set<Done>()
  #open: OpenTransaction | null = null
  #ending: Ending | null = null
  /** Of the last transaction, where it pays to wait for that. */
  #completion: Completion | null = null
  #usesV2 = false
  #canRenew = false
  #brokerVerifies = false
  #wantsNewEpoch = false
  /** No connection has stayed open since the coordinator last gave an epoch. */
  #isUnconfirmed = false
  /** A transaction that the cluster knew of has ended. */
  #hasEndedOne = false
  /** The cluster knew of a transaction before the last break in continuity, so a replacement would have lost work. */
  #hadWorkAtBreak = false
  /** A final error that came while batches were being settled. The next pump acts on it. */
  #pendingFatalError: ProducerError | null = null

  constructor(transactionalId: string, context: TransactionContext) {
    this.#id = transactionalId
    this.#context = context
    this.#coordinators = new Coordinators(context.runtime, context.brokers, context.checks)
    this.#calls = new TimedCalls(context.runtime.scheduler)
  }

  get lastFault(): ProducerError | null {
    return this.#coordinators.lastFault
  }

  get hasCalls(): boolean {
    return this.#calls.size > 0
  }

  get usesV2(): boolean {
    return this.#usesV2
  }

  get produceVersionCap(): number {
    return this.#usesV2 ? PRODUCE.maxVersion : LAST_V1_PRODUCE_VERSION
  }

  /** Answers once the producer has its id, and the last transaction is truly over. */
  whenReady(done: Done): void {
    if (this.state === 'uninitialized') this.#step('init')
    const call = this.#addCall('the transaction coordinator', (error) => {
      this.#awaitingReady.delete(call)
      done(error)
    })
    if (this.fatal !== null) call(this.fatal)
    else if (this.current !== null && !ENDING.includes(this.state)) call(null)
    else this.#awaitingReady.add(call)
  }

  begin(): void {
    if (this.fatal !== null) throw this.fatal
    this.#step('begin')
    this.#open = new OpenTransaction(this.#context.runtime, this.#id, this.current as ProducerIdentity, this.#usesV2, {
      admitted: () => this.#context.admitted(),
      missing: (topic) => this.#refresh(topic),
      refused: (error) => {
        if (this.#showsRival(error) || (isFencing(error) && !this.#usesV2)) this.#die(fenced(this.#id, error))
        else this.fail(error)
      },
    })
  }

  sendOffsets(request: OffsetsRequest, done: Done): void {
    const call = this.#addCall('the offsets to be taken', done, this.#expired)
    if (this.state === 'open') this.#open?.addOffsets({ request, done: call })
    else call(this.fatal ?? aborted(this.#open?.failure ?? null))
  }

  /** Keeps the open transaction's offsets back, and so its commit, until the result is called. An error aborts it. */
  holdOffsets(): Done {
    const open = this.#open
    if (open === null) return () => {}
    open.offsetHolds++
    return (error) => {
      open.offsetHolds--
      if (error !== null && open === this.#open) this.fail(error)
      this.#context.runtime.scheduler.requestPump()
    }
  }

  /** A commit of a transaction in which anything has failed becomes an abort, and is answered with that failure. */
  end(commit: boolean): Ending {
    if (this.fatal !== null) return { commit, result: withDetails(this.fatal, { outcome: 'aborted' }) }
    this.#ending = { commit }
    this.#step(commit ? 'commit' : 'abort')
    if (commit) this.#context.beginFlush()
    else this.#toAbortable(null)
    return this.#ending
  }

  /** One caller waits at a time. After a timeout, it may wait again. */
  whenEnded(ending: Ending, done: Done): void {
    if (ending.result !== undefined) done(ending.result)
    else ending.waiter = this.#addCall(`the transaction to ${ending.commit ? 'commit' : 'abort'}`, done, this.#expired)
  }

  /** The open transaction can only abort now. */
  fail(error: ProducerError): void {
    if (NEXT[this.state].failed === undefined) return
    this.#step('failed')
    this.#toAbortable(error)
  }

  /** No broker will talk to us, so there is no point in waiting for an id. */
  unreachable(error: ProducerError): void {
    if (this.state !== 'initialising') return
    this.#step('refused')
    this.#answerReady(error)
  }

  /** Ends every call, for a producer that is closing or broken. */
  shutDown(error: ProducerError): void {
    if (this.state === 'dead') return
    const outcome = this.#outcome()
    this.fatal = error
    this.#step('fatal')
    this.#answerEnding(withDetails(error, { outcome }))
    this.#calls.failAll(error)
  }

  batchFailed(batch: Batch, error: ProducerError): void {
    this.#open?.doubts.batchFailed(batch, error)
    // Without a new epoch, every later write would be refused too.
    const isSpent = error.kafkaCode === 'INVALID_PRODUCER_EPOCH' && !this.#canRenew
    if (this.#showsRival(error) || isSpent) this.#pendingFatalError ??= fenced(this.#id, error)
    this.fail(error)
  }

  attemptUnanswered(batch: Batch): void {
    this.#open?.doubts.attemptUnanswered(batch)
  }

  isAdmitted(queue: PartitionQueue): boolean {
    return this.#writable()?.isAdmitted(queue) === true
  }

  requestAdmission(queue: PartitionQueue): void {
    if (this.#open !== null) this.#completion?.noteWrite()
    this.#writable()?.requestAdmission(queue)
  }

  /** The coordinator fences any other holder of the id, so only a replaced cluster could share it, and that is final. */
  standingOf(): Standing {
    return 'sound'
  }

  successorOf(): null {
    return null
  }

  distrust(identity: ProducerIdentity): void {
    this.bumpEpoch(identity)
  }

  continuityBroken(): void {
    this.#isUnconfirmed = true
    this.#hadWorkAtBreak = this.#hasEndedOne || this.#open?.announced === true
  }

  clusterReplaced(sign: 'cluster-id' | 'topic-id'): void {
    if (this.current === null) return
    // The first id may have come from a stale broker, which would else fence each new producer in turn.
    if (sign === 'topic-id' && !this.#hadWorkAtBreak) return
    const what = sign === 'cluster-id' ? 'it has another id' : 'a topic has a new id, and no connection survived'
    this.#die(clusterLost(this.#id, what))
  }

  bumpEpoch(identity: ProducerIdentity): void {
    this.#wantsNewEpoch ||= identity === this.current
  }

  pump(urgent: boolean): void {
    if (this.#pendingFatalError !== null) this.#die(this.#pendingFatalError)
    const open = this.#open as OpenTransaction
    const isGrowing = this.state === 'open' || this.state === 'flushing'
    const hasOffsets = isGrowing && open.offsets.length > 0
    if (hasOffsets) this.#completion?.noteWrite()
    const holdsOffsets = hasOffsets && this.#completion?.holdsWrites === true
    if (isGrowing) this.#completion?.pump(this.#coordinators, this.#releaseWrites)
    if (this.#coordinators.busy || holdsOffsets) return
    const waitsForOffsets = this.state === 'flushing' && open.offsets.length > 0
    if (NEXT[this.state].drained !== undefined && this.#context.isDrained() && !waitsForOffsets) this.#step('drained')
    // A first id fences its last holder, so it is not asked for once every caller has been told that it failed.
    if (this.state === 'renewing' || (this.state === 'initialising' && urgent)) this.#identify(urgent)
    else if (this.state === 'open' || this.state === 'flushing') open.advance(this.#coordinators)
    else if (this.state === 'committing' || this.state === 'aborting') {
      if (open.announced) this.#sendEnd(open, this.state === 'committing')
      else this.#ended(open, this.state === 'committing')
    }
  }

  /** The open transaction, unless its writes must wait. */
  #writable(): OpenTransaction | null {
    return this.#pendingFatalError !== null || this.#completion?.holdsWrites ? null : this.#open
  }

  /** `expired` acts on a timeout, and gives the error to answer with. */
  #addCall(waitingFor: string, done: Done, expired?: (error: ProducerError) => ProducerError): Done {
    const { runtime, brokers } = this.#context
    const limitMs = runtime.settings.topicDefaults.deliveryTimeoutMs
    return this.#calls.add(limitMs, done, () => {
      const cause = this.lastFault ?? brokers.lastFault ?? this.#open?.failure ?? undefined
      const message = `deliveryTimeoutMs (${limitMs}) ran out while waiting for ${waitingFor}. ${cause?.message ?? ''}`
      const error = new ProducerError('DELIVERY_TIMEOUT', message.trimEnd(), {
        retriable: true,
        waitingFor: 'transaction',
        cause,
      })
      return expired?.(error) ?? error
    })
  }

  readonly #releaseWrites = (): void => {
    this.#context.admitted()
    this.#context.runtime.scheduler.requestPump()
  }

  #refresh(topic: string): void {
    const { metadata } = this.#context
    const topicMetadata = metadata.topics.get(topic)
    if (topicMetadata !== undefined) metadata.want(topicMetadata)
  }

  #step(input: TransactionInput): void {
    this.state = nextState(this.state, input)
  }

  /**
   * Under v2 the coordinator lets the last holder renew its epoch after any abort, whether a timeout or a rival caused
   * it. Only the time tells the two apart.
   */
  #showsRival(error: ProducerError): boolean {
    return this.#usesV2 && isEndedElsewhere(error) && this.#open?.mayHaveTimedOut === false
  }

  /** Whether a renewal was answered as if the coordinator had never heard of this producer. */
  #startsFromNothing({ id, epoch }: ProducerIdentity): boolean {
    const { current } = this
    if (current === null || !this.#isUnconfirmed) return false
    return id === current.id ? epoch <= current.epoch : current.epoch < LAST_EPOCHS
  }

  /** What can be said of a transaction whose end is not known. */
  #outcome(): 'aborted' | 'unknown' {
    const sent = this.#coordinators.busy || this.#open?.endInDoubt === true
    // A commit that is only waiting to be sent will still be sent, unless the producer is finished.
    return this.state === 'committing' && (sent || this.fatal === null) ? 'unknown' : 'aborted'
  }

  readonly #expired = (error: ProducerError): ProducerError => {
    this.fail(error)
    return withDetails(error, { outcome: this.#outcome() })
  }

  #answerReady(error: ProducerError | null): void {
    for (const call of this.#awaitingReady) call(error)
  }

  #answerEnding(result: ProducerError | null): void {
    const ending = this.#ending
    if (ending === null) return
    this.#ending = null
    ending.result = result
    ending.waiter?.(result)
  }

  /** Nothing more of this transaction goes out, but for the retries of batches in doubt. */
  #toAbortable(error: ProducerError | null): void {
    const open = this.#open as OpenTransaction
    open.failure ??= error
    const halt = aborted(open.failure)
    open.failOffsets(error ?? halt, halt)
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
          if (this.#startsFromNothing(identity)) {
            this.#die(clusterLost(this.#id, 'its coordinator does not know this producer'))
            return
          }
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
    this.#isUnconfirmed = false
    this.#wantsNewEpoch = false
  }

  /** It goes on when nobody waits any more, as an open transaction holds up every `read_committed` consumer. */
  #sendEnd(open: OpenTransaction, commit: boolean): void {
    const { scheduler } = this.#context.runtime
    const sentAtMs = scheduler.nowMs
    this.#coordinators.run(
      {
        to: { keyType: 'transaction', key: this.#id },
        api: END_TXN,
        minVersion: this.#usesV2 ? FIRST_V2_END_TXN_VERSION : 0,
        maxVersion: this.#usesV2 ? undefined : FIRST_V2_END_TXN_VERSION - 1,
        what: `to ${commit ? 'commit' : 'abort'} the transaction`,
        request: { transactionalId: this.#id, identity: this.current as ProducerIdentity, commit },
        errorCodeOf: ({ errorCode }) => errorCode,
        succeeded: ({ identity }, connection) => {
          const canAsk = this.#usesV2 && connection.versionOf(DESCRIBE_TRANSACTIONS) !== null
          this.#completion = canAsk ? new Completion(this.#id, scheduler, sentAtMs) : null
          this.#ended(open, commit, identity)
        },
        refused: (error) => this.#endRefused(open, commit, error),
        inDoubt: (unanswered) => {
          open.endInDoubt = true
          if (unanswered) open.doubts.unanswered('end')
        },
      },
      true,
    )
  }

  /** A new cluster may have given our id and epoch to a successor, whom a renewal would fence. */
  #isUnheardOf(open: OpenTransaction, commit: boolean, { kafkaCode }: ProducerError): boolean {
    const isFirstAnswer = commit && !open.endInDoubt && !this.#usesV2
    return kafkaCode === 'INVALID_TXN_STATE' && isFirstAnswer && this.#isUnconfirmed && !open.mayHaveTimedOut
  }

  #endRefused(open: OpenTransaction, commit: boolean, error: ProducerError): void {
    if (this.state === 'dead') return
    // An abort is refused in this way while the last commit is completing, if none of our writes has arrived since.
    const isEarlyAbort = !commit && error.kafkaCode === 'INVALID_TXN_STATE'
    if (this.#showsRival(error) && !isEarlyAbort) this.#die(fenced(this.#id, error))
    else if (this.#isUnheardOf(open, commit, error))
      this.#die(clusterLost(this.#id, 'it does not know the open transaction'))
    // Under v1 a late InitProducerId can wipe the record of a commit, so a refused repeat proves nothing.
    else if (error.kafkaCode === 'INVALID_TXN_STATE' && (this.#usesV2 || !commit || !open.endInDoubt)) {
      // Nothing is open: the coordinator has timed the transaction out, or never heard of it.
      open.failure ??= error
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
    this.#open = null
    this.#hasEndedOne ||= open.announced
    this.#context.setHalt(null)
    if (identity !== null) this.#adopt(identity)
    else this.#wantsNewEpoch ||= open.doubts.hasUnanswered
    this.#step(this.#wantsNewEpoch && this.#canRenew ? 'spent' : 'ended')
    const ending = this.#ending as Ending
    const { failure } = open
    // A rival would have ended the producer by now.
    if (failure !== null && isEndedElsewhere(failure)) ending.timeout = timedOut(failure)
    if (committed || !ending.commit) this.#answerEnding(null)
    else this.#answerEnding(ending.timeout ?? withDetails(aborted(failure), { outcome: 'aborted' }))
    if (!committed && open.doubts.needsVerification && !this.#brokerVerifies) this.#die(tooOld('3.7'))
    else if (open.doubts.needsNewEpoch && !this.#canRenew) this.#die(tooOld('2.5'))
    else if (this.state === 'ready') this.#answerReady(null)
  }

  #die(cause: ProducerError): void {
    if (this.state === 'dead') return
    const error = isFencing(cause) && cause.code !== 'FENCED' ? fenced(this.#id, cause) : cause
    this.fatal = error
    this.shutDown(error)
    this.#context.setHalt(error)
    this.#context.failAll(error)
  }
}
