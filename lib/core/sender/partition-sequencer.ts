import type { ProducerIdentity } from '../../../protocol/api/api.ts'
import { sequenceAfter, stampBatch } from '../../../protocol/record-batch.ts'
import { invariant, type ProducerError, withDetails } from '../../api/errors.ts'
import { DEFAULT_BATCH_BYTES } from '../../config/settings.ts'
import {
  type Batch,
  type BatchResult,
  halfTimeMs,
  type ProduceResult,
  type Refused,
  type Stored,
} from '../accumulator/batch.ts'
import { type BatchInput, Doubt, nextBatchState } from '../accumulator/batch-state.ts'
import type { BatchStore } from '../accumulator/batch-store.ts'
import type { PartitionQueue } from '../accumulator/topic.ts'
import { Backoff } from '../backoff.ts'
import type { Connection } from '../cluster/connection.ts'
import type { TopicMetadata } from '../cluster/topic-metadata.ts'
import type { Runtime } from '../runtime.ts'
import { Alarm, NEVER } from '../scheduler.ts'
import { batchLimitWarning, halve, sift } from './bad-records.ts'
import { isOversize, tooLargeToRead } from './hang-ups.ts'
import { type Landmark, LogSearch } from './log-search.ts'
import type { ProducerIdSource, Standing } from './producer-id-source.ts'
import { lostSequenceWarning, overtaken, replaced, tooOldToRepeat, unconfirmed, unsettled } from './sequence-errors.ts'

/** A broker remembers this many batches for each producer and partition, and so can spot a repeat of no older one. */
export const WINDOW_BATCHES = 5
/** After this long, a broker with a short `producer.id.expiration.ms` may have forgotten the producer. */
const FORGETTABLE_MS = 60_000
/** Kafka ages a producer's state by its records' timestamps, and by default drops it at a day. */
const FORGOTTEN_AGE_MS = 12 * 3_600_000

/** What the sequencers of one producer share. */
export interface SequencerContext {
  readonly runtime: Runtime
  readonly store: BatchStore
  /** `null` without idempotence. */
  readonly producerIds: ProducerIdSource | null
  readonly transactional: boolean
  /** While set, batches that are not in doubt fail with this rather than go out. */
  readonly halt: ProducerError | null
  /** Tells the batch's owners its result, and leaves it in its queue. */
  report(batch: Batch, result: BatchResult): void
  /** The sequencer needs a review. */
  touched(sequencer: PartitionSequencer): void
}

/**
 * Numbers one partition's batches, says which may go next, and settles each in order. It alone changes a batch's
 * sequence, state and doubt.
 *
 * A batch is delivered on one of two proofs: the broker's acknowledgement of that very batch, or the batch found in the
 * log. A later batch's acknowledgement is none, as a broker that has forgotten the producer accepts any sequence.
 */
export class PartitionSequencer {
  readonly queue: PartitionQueue
  readonly topicMetadata: TopicMetadata
  readonly #context: SequencerContext
  readonly #alarm = new Alarm(() => this.touch())
  /** Counts failed attempts and reads since the last acknowledgement. */
  readonly #backoff: Backoff
  #isTouched = false
  /** A batch is past half its time, so the partition is counted in its topic's `lateQueues`. */
  #isLate = false

  /** Every numbered batch in the queue has this identity, and they come before all others. */
  #identity: ProducerIdentity | null = null
  #nextSequence = 0
  /** Attempts that have not returned, those of batches that expired meanwhile included. */
  #inFlight = 0
  /** An attempt has failed, so nothing goes until the others have returned. */
  #isRewinding = false
  /** A sequence before the numbered batches will never be written, so a broker that remembers us refuses them all. */
  #hasGap = false
  /** The numbered batches were meant for an earlier topic of this name, so their offsets say nothing of this log. */
  #isOrphaned = false
  /**
   * The broker is known to hold our sequence. One that holds none accepts any, so a second batch in flight could
   * overtake a first that it refuses.
   */
  #isConfirmed = false
  /** A batch was given up while a copy of it may still be on its way to the broker, and none has been stored since. */
  #hasStrayCopy = false
  /** The last batch known to be stored, under any identity. */
  #lastStored: Landmark | null = null
  #search: LogSearch | null = null
  #lastFault: ProducerError | null = null
  #sentAtMs = Number.NEGATIVE_INFINITY
  #sentAtWallClockMs = 0
  #acknowledgedAtMs = Number.NEGATIVE_INFINITY
  #connection: Connection | null = null
  #leaderEpoch = -1
  #incarnation: number
  /** The limit that the unsent batches were last cut to. */
  #cutToBytes = 0

  constructor(context: SequencerContext, queue: PartitionQueue, topicMetadata: TopicMetadata) {
    this.#context = context
    this.queue = queue
    this.topicMetadata = topicMetadata
    this.#backoff = new Backoff(context.runtime.scheduler)
    this.#incarnation = topicMetadata.incarnation
  }

  get identity(): ProducerIdentity | null {
    return this.#identity
  }

  get inFlight(): number {
    return this.#inFlight
  }

  get failures(): number {
    return this.#backoff.failures
  }

  get retryAtMs(): number {
    return this.#backoff.untilMs
  }

  /** The last real fault, until a batch is acknowledged or none is left. */
  get lastFault(): ProducerError | null {
    return this.#lastFault
  }

  /** When the newest attempt began. */
  get sentAtMs(): number {
    return this.#sentAtMs
  }

  /** The reading of the log that the oldest batch waits for. Nothing is sent meanwhile. */
  get search(): LogSearch | null {
    return this.#search
  }

  get isTouched(): boolean {
    return this.#isTouched
  }

  /** Something has changed for the partition. It sends nothing until it has been reviewed. */
  touch(): void {
    if (this.#isTouched) return
    this.#isTouched = true
    this.#context.touched(this)
  }

  /** Has it touched by this time. Each review begins afresh, so whoever still waits asks again after it. */
  wakeBy(atMs: number): void {
    if (atMs < this.#alarm.atMs) this.#context.runtime.scheduler.set(this.#alarm, atMs)
  }

  /** Takes account of what has happened since the last review. */
  review(): void {
    this.#isTouched = false
    this.#followMetadata()
    this.#settle()
    if (this.queue.partition >= 0) this.#cutToLimit()
  }

  /** Fails what is overdue, most urgent first, and sets the alarm for the next deadline or half-way mark. */
  keepDeadlines(timeoutOf: (sequencer: PartitionSequencer, batch: Batch) => ProducerError): void {
    const { scheduler } = this.#context.runtime
    const { batches, topic } = this.queue
    let batch = batches.mostUrgent
    for (; batch !== undefined && batch.deadlineMs <= scheduler.dueThroughMs; batch = batches.mostUrgent) {
      this.stopWaiting(batch, timeoutOf(this, batch))
      this.#settle()
    }
    const isLate = batch !== undefined && halfTimeMs(batch) <= scheduler.nowMs
    if (isLate !== this.#isLate) topic.lateQueues += isLate ? 1 : -1
    this.#isLate = isLate
    scheduler.set(this.#alarm, batch === undefined ? NEVER : isLate ? batch.deadlineMs : halfTimeMs(batch))
  }

  #followMetadata(): void {
    const { incarnation, leaderEpochs } = this.topicMetadata
    const leaderEpoch = leaderEpochs[this.queue.partition] ?? -1
    if (leaderEpoch === this.#leaderEpoch && incarnation === this.#incarnation) return
    // The fault was the old leader's, so the new one is tried at once.
    if (leaderEpoch > this.#leaderEpoch) this.#backoff.endWait()
    if (incarnation !== this.#incarnation) {
      this.bumpEpoch()
      this.#isOrphaned = this.queue.batches.first?.identity != null
      this.#lastStored = null
    }
    this.#leaderEpoch = leaderEpoch
    this.#incarnation = incarnation
    this.#distrustBroker()
  }

  /** The batch that may go next, linger and backoff aside. */
  next(): Batch | null {
    if (this.#search !== null) return null
    let batch = this.queue.batches.first
    if (batch === null) return null
    if (this.#inFlight > 0) batch = this.#nextInPipeline()
    else if (this.#isBlocked(batch)) batch = this.#nextProbe()
    return batch?.state === 'queued' && (this.#context.halt === null || batch.doubt !== null) ? batch : null
  }

  /** As `next`, for this connection and this moment. A partition changes connection only with nothing in flight. */
  nextFor(connection: Connection): Batch | null {
    if (this.#isTouched || this.#context.runtime.scheduler.nowMs < this.retryAtMs) return null
    if (connection === this.#connection) return this.next()
    if (this.#inFlight > 0) return null
    this.#connection = connection
    this.#distrustBroker()
    const batch = this.next()
    if (batch === null || !this.#mayBeStoredTwice(batch)) return batch
    // It has aged while it waited for this connection.
    this.touch()
    return null
  }

  /** Numbers and checksums a compressed batch if it needs that, and counts it as in flight. */
  begin(batch: Batch): void {
    const { producerIds, transactional, runtime } = this.#context
    const { nowMs } = runtime.scheduler
    if (producerIds !== null && batch.identity === null) this.#number(batch, this.#nextIdentity(producerIds))
    if (!batch.stamped) stampBatch(batch.bytes, batch, batch.identity, batch.sequence, transactional)
    if (batch.travelsAlone || this.#isOld(batch) || nowMs - this.#acknowledgedAtMs > FORGETTABLE_MS) {
      this.#isConfirmed = false
    }
    if (batch.doubt !== null) batch.doubt.search = null
    batch.stamped = true
    batch.attempts++
    batch.sentAtMs = nowMs
    this.#step(batch, 'send')
    this.#inFlight++
    this.#sentAtMs = nowMs
    if (this.topicMetadata.hasLogAppendTime === null) this.#sentAtWallClockMs = Math.floor(runtime.host.wallClockMs())
  }

  /** Records what an attempt came to. */
  finish(batch: Batch, result: ProduceResult): void {
    const followsFailure = this.#isRewinding
    this.#inFlight--
    this.touch()
    if (result.kind === 'stored' && !this.#isSuspicious(batch, result)) {
      this.#step(batch, 'acknowledge', result)
      if (result.brokerTimeMs === -1) {
        this.topicMetadata.hasLogAppendTime = false
        this.topicMetadata.gaveUnexplainedTime = false
      } else if (result.logAppendTimeMs !== null) this.topicMetadata.hasLogAppendTime ??= true
      if (!followsFailure) this.#acknowledged(batch)
      return
    }
    this.#isRewinding = true
    this.#isConfirmed = false
    if (result.kind === 'stored') {
      this.#step(batch, 'suspect', result)
      return
    }
    this.#noteDoubt(batch, result)
    if (!followsFailure) this.#lastFault = result.error
    if (result.kind === 'out-of-sequence') {
      // Only this producer raises its epochs, and never sends an old one after a new, so another has the same id.
      if (result.error.kafkaCode === 'INVALID_PRODUCER_EPOCH') this.#distrustIdentity(batch)
      // Behind a failed attempt, a sequence error is only its echo.
      this.#step(batch, followsFailure ? 'retry' : 'outOfSequence', followsFailure ? null : result)
    } else if (result.kind !== 'retry') this.#step(batch, 'refuse', result)
    else if (isOversize(batch)) {
      this.#context.runtime.host.reached?.('oversize-hang-up')
      this.#step(batch, 'refuse', { kind: 'too-large', error: tooLargeToRead(batch, result.error) })
    } else {
      this.#step(batch, 'retry')
      this.#forgetProbes()
      // The previous transaction takes only milliseconds to complete.
      if (!followsFailure) this.backOff(result.error.kafkaCode === 'CONCURRENT_TRANSACTIONS' ? 2 : undefined)
    }
  }

  /** One read of `search` is over. */
  finishRead(search: LogSearch, shouldWait: boolean, fault: ProducerError | null): void {
    this.touch()
    if (search !== this.#search) return
    if (fault !== null && search.notFound === null) this.#lastFault = fault
    if (shouldWait && search.notFound === null) this.backOff()
  }

  backOff(baseMs?: number): void {
    this.#backoff.fail(baseMs)
  }

  bumpEpoch(): void {
    if (this.#identity !== null) this.#context.producerIds?.bumpEpoch(this.#identity)
  }

  /** Acts on what is known of the oldest batches, in order, until one has to be waited for. */
  #settle(): void {
    const { batches } = this.queue
    this.#concludeSearch()
    for (let head = batches.first; head !== null; head = batches.first) {
      if (head.state === 'stored') this.#deliver(head)
      else if (head.isReported && !this.#isNeededByFollowers(head)) this.#drop(head, mayBeWritten(head))
      // Nothing is failed, split or renumbered until every attempt and read has returned.
      else if (this.#inFlight > 0 || this.#search !== null) return
      else {
        this.#isRewinding = false
        if (!this.#decide(head)) return
      }
    }
    this.#isRewinding &&= this.#inFlight > 0
    this.#hasGap = false
    this.#lastFault = null
  }

  /** Fails a batch now, wherever it stands. Its outcome is `unknown` if an attempt may have stored it or still may. */
  giveUp(batch: Batch, error: ProducerError): void {
    const isHead = batch === this.queue.batches.first
    if (batch.state === 'stored' && isHead) this.#deliver(batch)
    else if (isHead) this.#fail(batch, error, mayBeWritten(batch))
    else {
      // Behind a more patient batch, a numbered one has to be sent all the same, or those behind it would be refused.
      if (batch.state === 'stored') this.#context.report(batch, batch.produceResult as Stored)
      else this.#reportFailure(batch, error, mayBeWritten(batch) || batch.identity !== null)
      if (batch.identity === null) this.#context.store.remove(batch)
      else this.queue.batches.markReported(batch)
    }
  }

  /** As `giveUp`, for a batch whose owners have run out of patience. It goes on being sent if others depend on it. */
  stopWaiting(batch: Batch, error: ProducerError): void {
    if (batch === this.queue.batches.first && this.#isNeededByFollowers(batch)) {
      this.#context.runtime.host.reached?.('kept-for-followers')
      this.#reportFailure(batch, error, true)
      this.queue.batches.markReported(batch)
    } else this.giveUp(batch, error)
  }

  /** Fails the batches that no attempt is deciding. Scopes that wait out refusals keep theirs, unless the records are at fault. */
  refuseWaiting(error: ProducerError, blamesRecords = false): void {
    this.#lastFault = error
    if (this.#inFlight > 0) return
    this.#settle()
    for (const batch of [...this.queue.batches]) {
      const waits = batch.policy.retriesRefusals && !blamesRecords
      // Settling an earlier batch may have taken this one apart.
      if (!this.queue.batches.has(batch) || batch.isReported || waits) continue
      this.stopWaiting(batch, error)
      this.#settle()
    }
  }

  #step(batch: Batch, input: BatchInput, result: ProduceResult | null = null): void {
    batch.state = nextBatchState(batch.state, input)
    batch.produceResult = result
  }

  *#numbered(): Generator<Batch> {
    for (const batch of this.queue.batches) {
      if (batch.identity === null) return
      yield batch
    }
  }

  // What to send.

  #nextInPipeline(): Batch | null {
    if (this.#isRewinding || this.#hasGap || !this.#isConfirmed) return null
    let batch = this.queue.batches.first
    for (let depth = 1; batch?.state === 'inFlight' || batch?.state === 'stored'; batch = batch.next) {
      if (++depth > WINDOW_BATCHES || (batch.travelsAlone && batch.state === 'inFlight')) return null
    }
    if (batch === null || batch.travelsAlone || this.#isOld(batch) || this.#mayBeStoredTwice(batch)) return null
    // A partition moves to a new identity only when it is done with the old.
    if (batch.identity === null) return this.#identity === this.#context.producerIds?.current ? batch : null
    return this.#standing() === 'sound' ? batch : null
  }

  /** Whether sending the oldest batch again could not settle it, or would put it behind a later one. */
  #isBlocked(head: Batch): boolean {
    if (head.identity === null) return false
    if (this.#hasGap || head.state === 'outOfSequence' || (head.state === 'refused' && head.doubt !== null)) return true
    return head.next?.identity != null && this.#lastAcknowledged() !== null
  }

  /**
   * A restarted broker remembers only a producer's last batch, and refuses repeats of those before it. So the batches in
   * doubt are tried in turn until one is acknowledged, which also waits until the log shows all before it.
   */
  #nextProbe(): Batch | null {
    if (this.#lastAcknowledged() !== null) return null
    for (const batch of this.#numbered()) {
      if (batch.state !== 'queued' || batch.doubt === null) continue
      // A piece that was never sent is no repeat, so it could only overtake those before it.
      if (batch.previous === null || !batch.doubt.isInherited) return batch
    }
    return null
  }

  #lastAcknowledged(): Batch | null {
    let last: Batch | null = null
    for (const batch of this.#numbered()) if (batch.state === 'stored' || batch.state === 'unproven') last = batch
    return last
  }

  /** Only a later epoch of its own id makes the broker refuse a stray copy, which would else land out of order. */
  #nextIdentity(producerIds: ProducerIdSource): ProducerIdentity {
    const fences = this.#hasStrayCopy && this.#identity !== null && this.#standing() === 'unconfirmed'
    return (
      (fences && producerIds.successorOf(this.#identity as ProducerIdentity)) ||
      (producerIds.current as ProducerIdentity)
    )
  }

  #number(batch: Batch, current: ProducerIdentity): void {
    const { host } = this.#context.runtime
    if (this.#identity !== current) {
      invariant(this.#inFlight === 0 && batch.previous === null, 'a new identity starts on an empty pipeline')
      this.#nextSequence = this.#identity === null && current.epoch === 0 ? (host.firstSequence ?? 0) : 0
      this.#identity = current
      this.#isConfirmed = false
    }
    if (batch.previous === null) this.#isOrphaned = false
    batch.identity = current
    batch.sequence = this.#nextSequence
    batch.stamped = false
    this.#nextSequence = sequenceAfter(batch.sequence, batch.count)
    if (this.#nextSequence < batch.sequence) host.reached?.('wrap')
  }

  // What an answer means.

  #acknowledged(batch: Batch): void {
    if (!this.#isOrphaned) this.topicMetadata.confirmId((this.#connection as Connection).node.label)
    this.#isConfirmed = batch.identity !== null && !this.#isOld(batch)
    this.#acknowledgedAtMs = this.#context.runtime.scheduler.nowMs
    this.#backoff.succeed()
    this.#lastFault = null
  }

  /**
   * A broker takes a batch for a repeat by its id, epoch and sequences alone. It then answers with the offset and the
   * timestamp of the batch that it holds, which is another producer's if a replaced cluster has given it our id.
   */
  #isSuspicious(batch: Batch, stored: ProduceResult & Stored): boolean {
    const { brokerTimeMs } = stored
    if (batch.identity === null) return false
    if (this.#goesBack(stored)) return true
    // DUPLICATE_SEQUENCE_NUMBER, which says "repeat" and nothing more.
    if (brokerTimeMs === undefined) return batch.doubt === null
    if (brokerTimeMs === -1 || (batch.doubt !== null && brokerTimeMs === batch.maxTimestampMs)) return false
    const { hasLogAppendTime } = this.topicMetadata
    return hasLogAppendTime === null ? brokerTimeMs < this.#sentAtWallClockMs : !hasLogAppendTime
  }

  #goesBack({ baseOffset }: Stored): boolean {
    return baseOffset !== null && this.#lastStored !== null && baseOffset <= this.#lastStored.baseOffset
  }

  #noteDoubt(batch: Batch, { error, written, hangUp }: Exclude<ProduceResult, Stored>): void {
    if (written !== undefined && batch.doubt === null) {
      this.#context.runtime.host.reached?.('doubt')
      batch.doubt = new Doubt()
    }
    const { doubt } = batch
    if (doubt === null) return
    doubt.hasLateCopy ||= written === 'maybe-later'
    doubt.isUnderReplicated ||= error.kafkaCode === 'NOT_ENOUGH_REPLICAS_AFTER_APPEND'
    if (hangUp !== undefined) doubt.hangUps++
    if (hangUp === 'points-to-size') doubt.sizeHangUps++
    if (written === 'maybe-later') return
    doubt.hangUps = 0
    doubt.sizeHangUps = 0
  }

  #standing(): Standing {
    return (this.#context.producerIds as ProducerIdSource).standingOf(this.#identity as ProducerIdentity)
  }

  #distrustIdentity(batch: Batch): void {
    if (batch.identity !== null) this.#context.producerIds?.distrust(batch.identity)
  }

  #distrustBroker(): void {
    this.#isConfirmed = false
    this.#forgetProbes()
  }

  /** A sequence error tells what one broker held at one time, so after any change the batches are tried again. */
  #forgetProbes(): void {
    if (this.#search !== null) return
    for (const batch of this.#numbered()) if (batch.state === 'outOfSequence') this.#step(batch, 'retry')
  }

  #isOld(batch: Batch, ageMs?: number): boolean {
    return isOld(batch, this.#context.runtime, ageMs)
  }

  /** A broker keeps a producer's state for as long as its transaction is open. */
  #mayBeStoredTwice(batch: Batch): boolean {
    const { doubt, identity } = batch
    return (
      doubt?.search === null && identity !== null && !this.#context.transactional && this.#isOld(batch, FORGETTABLE_MS)
    )
  }

  // What becomes of the oldest batch, with nothing in flight. Each returns false if it must be waited for.

  #decide(head: Batch): boolean {
    const { halt, transactional } = this.#context
    // A piece is no repeat, so sending it would write after the record that stopped the producer.
    if (halt !== null && !transactional && head.state === 'queued' && head.doubt?.isInherited) {
      this.#fail(head, halt, true)
      return true
    }
    if (head.identity === null) this.#hasGap = false
    else {
      const standing = this.#standing()
      if (standing === 'shared') this.#writeOffDoubts()
      if (head.state === 'unproven') return this.#verify(head)
      if (this.#isBlocked(head)) return this.#unblock(head)
      const isFree = standing !== 'sound' && !transactional && head.state === 'queued'
      if (isFree && this.#nextProbe() === null) return this.#renumber()
    }
    if (head.produceResult?.kind === 'failed') this.#fail(head, head.produceResult.error, mayBeWritten(head))
    else if (halt !== null && head.doubt === null) this.#fail(head, halt, false)
    else if (head.state === 'refused') this.#isolate(head)
    else return this.#checkBeforeRepeating(head)
    return true
  }

  /** Sent to another cluster, a batch could be taken for a repeat of a stranger's, or be stored in both. */
  #writeOffDoubts(): void {
    for (const batch of this.#numbered()) {
      if (batch.doubt === null || batch.state === 'stored' || batch.state === 'unproven') continue
      if (batch.state !== 'refused') this.#step(batch, 'refuse', { kind: 'failed', error: replaced(this.queue) })
      batch.doubt.search ??= 'unreadable'
    }
  }

  /** A broker that has forgotten the producer would store a repeat, so an old batch is looked for first. */
  #checkBeforeRepeating(batch: Batch): boolean {
    if (this.#mayBeStoredTwice(batch)) return this.#startSearch(null)
    if (batch.doubt?.search !== 'unreadable' || !this.#isOld(batch)) return false
    this.#step(batch, 'refuse', { kind: 'failed', error: tooOldToRepeat(this.#lastFault) })
    return true
  }

  #unblock(head: Batch): boolean {
    const successor = this.#lastAcknowledged()
    if (head.doubt === null && successor !== null) {
      this.#fail(
        head,
        head.produceResult?.kind === 'failed' ? head.produceResult.error : overtaken(this.#faultOf(head)),
        false,
      )
      return true
    }
    if (head.doubt === null && !this.#hasGap) return this.#restartSequences(head)
    const probe = this.#nextProbe()
    if (probe !== null) return this.#checkBeforeRepeating(probe)
    if (this.#unsought(successor).length > 0) return this.#startSearch(successor)
    // The broker remembers none of them as its last batch, and the gap makes it refuse a late copy too. Only the log can
    // show that the batch which a piece was cut from is not stored.
    const mayBeStoredWhole = head.doubt?.isInherited && head.doubt.search === 'unreadable'
    if (this.#hasGap && successor === null && !mayBeStoredWhole) return this.#renumber()

    const { search, hasLateCopy } = head.doubt as Doubt
    if (successor !== null && search === 'unwritten' && !hasLateCopy) {
      this.#context.runtime.host.reached?.('absent-from-log')
      this.#fail(head, overtaken(this.#faultOf(head)), false)
    } else if (head.state !== 'refused') this.#fail(head, unsettled(this.#faultOf(head), search), true)
    else if (successor === null) this.#isolate(head)
    else this.#fail(head, (head.produceResult as Refused).error, true)
    return true
  }

  #faultOf({ produceResult: result }: Batch): ProducerError | null {
    return result === null || result.kind === 'stored' ? this.#lastFault : result.error
  }

  /** The broker has refused the sequence of a batch that it never had. */
  #restartSequences(head: Batch): boolean {
    const { transactional, producerIds, runtime } = this.#context
    const error = this.#faultOf(head) as ProducerError
    if (transactional) {
      this.#fail(head, error, false)
      // A broker too old to raise epochs takes only sequence 0 from a producer that it has forgotten.
      if (error.kafkaCode === 'UNKNOWN_PRODUCER_ID') this.#nextSequence = 0
      return true
    }
    if (this.#lastStored?.identity === producerIds?.current) {
      const { topic, partition } = this.queue
      runtime.events.log('warn', lostSequenceWarning(this.queue), { ...error, topic: topic.name, partition })
    }
    this.bumpEpoch()
    this.#hasGap = true
    this.backOff(this.failures === 0 ? 0 : undefined)
    return true
  }

  /** Takes the numbers from batches that are known to be unwritten, or that will fail without being sent again. */
  #renumber(): boolean {
    this.#hasGap = false
    for (const batch of this.#numbered()) {
      this.#context.runtime.host.reached?.('renumber')
      batch.identity = null
      if (batch.state === 'outOfSequence') this.#step(batch, 'retry')
      if (batch.state === 'queued') batch.doubt = null
      if (batch.isReported) this.#context.store.remove(batch)
    }
    return true
  }

  /** Takes a refused batch apart so that only its bad records fail, or fails it whole if that cannot be done. */
  #isolate(batch: Batch): void {
    const { store, runtime, transactional } = this.#context
    const result = batch.produceResult as Refused
    const { identity, doubt } = batch
    if (result.kind === 'too-large' && batch.count > 1) this.#lowerBatchLimit(batch)
    const isNamed = result.kind === 'invalid' && result.culprits.size > 0
    const allAreBad =
      result.kind === 'failed' || (result.kind === 'invalid' && (transactional || result.culprits.size === batch.count))
    // The broker would not know the pieces of a stored batch for repeats. One that it hangs up on, it has never read.
    const hasLostItsNumbers = identity === null && this.#context.producerIds !== null
    // And a size that we chose ourselves must not cost the records their delivery.
    const mayCut = isOversize(batch) || (result.kind === 'too-large' && isGrown(batch))
    const isFrozen = doubt !== null && (!mayCut || hasLostItsNumbers || batch.sifted !== null)
    if (isFrozen || allAreBad || batch.count === 1) {
      this.#fail(batch, result.error, doubt !== null)
      this.#hasGap ||= isOversize(batch)
      return
    }
    runtime.host.reached?.(isNamed ? 'sift' : 'split')
    let { sequence } = batch
    for (const piece of isNamed ? sift(store, batch, result) : halve(store, batch)) {
      piece.identity = identity
      piece.sequence = sequence
      piece.travelsAlone = true
      piece.doubt = doubt && Object.assign(new Doubt(), { hasLateCopy: true, isInherited: true })
      sequence = sequenceAfter(sequence, piece.count)
    }
    this.#forgetProbes()
  }

  #lowerBatchLimit(refused: Batch): void {
    const { topic } = this.queue
    const { events, host } = this.#context.runtime
    if (isGrown(refused)) host.reached?.('batch-probe')
    else if (topic.warnsOnce('batch-limit')) events.log('warn', batchLimitWarning(refused), { topic: topic.name })
    topic.sizer.refused(refused.rawBytes)
  }

  /** Cuts a probe that was never sent to the size that is known to work. */
  cutProbe(batch: Batch): void {
    this.queue.topic.sizer.pauseProbes(this.#context.runtime.scheduler.nowMs)
    halve(this.#context.store, batch)
    this.touch()
  }

  /** Batches that were filled before the limit fell would each be refused in turn, and drain the pipeline. */
  #cutToLimit(): void {
    const { sizer } = this.queue.topic
    if (!sizer.isLowered || sizer.batchLimitBytes === this.#cutToBytes) return
    this.#cutToBytes = sizer.batchLimitBytes
    for (const batch of [...this.queue.batches]) {
      const isUnsent = batch.attempts === 0 && batch.identity === null
      if (isUnsent && batch.count > 1 && batch.rawBytes > this.#cutToBytes) halve(this.#context.store, batch)
    }
  }

  // Reading the log.

  /** The batches in doubt, before `successor`, that the log has not been asked about since their last attempt. */
  #unsought(successor: Batch | null): Batch[] {
    const batches: Batch[] = []
    for (const batch of this.#numbered()) {
      if (batch === successor) break
      if (batch.doubt?.search === null && batch.state !== 'stored' && batch.state !== 'unproven') batches.push(batch)
    }
    return batches
  }

  #startSearch(successor: Batch | null): false {
    const landmark = successor?.state === 'stored' ? landmarkOf(successor) : null
    this.#search = new LogSearch(this.#unsought(successor), this.#lastStored, landmark)
    return false
  }

  #verify(head: Batch): boolean {
    const { baseOffset } = head.produceResult as Stored
    this.#context.runtime.host.reached?.('suspect-acknowledgement')
    this.#search = new LogSearch([head], baseOffset ?? this.#lastStored)
    return false
  }

  #concludeSearch(): void {
    const search = this.#search
    if (search === null) return
    const wanted = search.wanted.filter(({ phase }) => phase !== 'gone')
    if (wanted.length > 0 && search.notFound === null) return
    this.#search = null
    for (const batch of wanted) {
      const header = search.found.get(batch)
      if (batch.state === 'unproven') this.#concludeVerifying(batch, search)
      else if (header === undefined) (batch.doubt as Doubt).search = search.notFound
      else if (!search.showsOnlyReplicated && this.#mayLackReplicas(batch, header.baseOffset))
        (batch.doubt as Doubt).search = 'unreadable'
      else {
        this.#context.runtime.host.reached?.('found-in-log')
        const { baseOffset, logAppendTimeMs } = header
        this.#step(batch, 'find', { kind: 'stored', baseOffset, logAppendTimeMs, logStartOffset: null })
      }
    }
  }

  /**
   * An older broker shows a batch though fewer replicas hold it than acks asks for. Replicas copy a log in order, so
   * those that hold a later batch hold this one too.
   */
  #mayLackReplicas({ doubt }: Batch, baseOffset: bigint): boolean {
    const successor = this.#lastAcknowledged()
    const laterOffset = successor?.state === 'stored' ? (successor.produceResult as Stored).baseOffset : null
    return doubt?.isUnderReplicated === true && (laterOffset === null || laterOffset < baseOffset)
  }

  #concludeVerifying(batch: Batch, search: LogSearch): void {
    const claim = batch.produceResult as Stored
    const header = search.found.get(batch)
    const isUnread = header === undefined && search.notFound === 'unreadable'
    const goesBack = this.#goesBack(claim)
    // With no other sign, a time in a topic's first answer means that it uses LogAppendTime. One that has given no time
    // before must give it under two producer ids, as a stranger's batch under ours looks the same.
    const { hasLogAppendTime, gaveUnexplainedTime } = this.topicMetadata
    const standing = this.#standing()
    // A first attempt cannot be our own repeat, so under an id from before a break, an earlier time is not trusted.
    const isTrusted = standing === 'sound' || (standing === 'unconfirmed' && batch.doubt !== null)
    const isLikely = hasLogAppendTime === null ? isTrusted : gaveUnexplainedTime && standing === 'sound'
    if (header !== undefined || (isUnread && isLikely && !goesBack && claim.baseOffset !== null)) {
      if (claim.logAppendTimeMs !== null) this.topicMetadata.hasLogAppendTime = header?.logAppendTimeMs !== null
      this.#step(batch, 'find', { ...claim, baseOffset: header?.baseOffset ?? claim.baseOffset })
      return
    }
    this.#distrustIdentity(batch)
    this.#lastStored = null
    this.topicMetadata.gaveUnexplainedTime ||= isUnread && claim.logAppendTimeMs !== null
    const showsRepeat = goesBack && claim.logAppendTimeMs !== null && this.topicMetadata.hasLogAppendTime === false
    const isUnwritten = batch.doubt === null && (search.notFound === 'unwritten' || (isUnread && showsRepeat))
    // A transaction has one epoch, and the stranger's batch would commit with it.
    if (isUnwritten && !this.#context.transactional) this.#step(batch, 'retry')
    else {
      batch.doubt ??= new Doubt()
      batch.doubt.search = 'unreadable'
      this.#step(batch, 'refuse', { kind: 'failed', error: unconfirmed(this.queue) })
    }
  }

  // Leaving the queue.

  #deliver(head: Batch): void {
    const stored = head.produceResult as Stored
    if (head.identity !== null && !this.#isOrphaned) this.#lastStored = landmarkOf(head) ?? this.#lastStored
    // What follows a stored batch follows on from it, whatever went missing before.
    this.#hasGap = false
    this.#hasStrayCopy = false
    this.#noteSkippedSequences(head)
    // Had the broker held the whole batch, it would have refused this piece.
    if (head.doubt?.isInherited) for (const { doubt } of this.#numbered()) if (doubt !== null) doubt.isInherited = false
    const { nowMs } = this.#context.runtime.scheduler
    const { sizer, pendingBytes, partitions } = this.queue.topic
    sizer.delivered(head, nowMs, nowMs - head.sentAtMs, pendingBytes, partitions.length)
    this.#context.report(head, stored)
    this.#context.store.remove(head)
  }

  #fail(head: Batch, error: ProducerError, isInDoubt: boolean): void {
    this.#reportFailure(head, error, isInDoubt)
    this.#drop(head, isInDoubt)
  }

  /** The batch's sequences must never serve other records, or the broker could take those for a repeat and drop them. */
  #drop(head: Batch, isInDoubt: boolean): void {
    this.#hasStrayCopy ||= head.state === 'inFlight' || head.doubt?.hasLateCopy === true
    if (head.identity !== null) {
      this.bumpEpoch()
      this.#noteSkippedSequences(head)
      // Only for a transaction on a broker too old to raise epochs, and only if no request was left unanswered.
      if (!isInDoubt && !this.#hasGap) this.#nextSequence = head.sequence
      this.#hasGap ||= !isInDoubt
    }
    this.#context.store.remove(head)
  }

  /** A sifted batch leaves unused the sequences of the records that were taken out. */
  #noteSkippedSequences({ sifted, identity, sequence, count, next }: Batch): void {
    if (sifted === null || identity === null) return
    if ((next?.identity ? next.sequence : this.#nextSequence) === sequenceAfter(sequence, count)) return
    this.bumpEpoch()
    this.#hasGap = true
  }

  #reportFailure(batch: Batch, error: ProducerError, isInDoubt: boolean): void {
    const { topic, partition } = this.queue
    const outcome = isInDoubt ? 'unknown' : 'not-written'
    const details = { topic: topic.name, partition: partition < 0 ? undefined : partition, outcome } as const
    this.#context.report(batch, { kind: 'failed', error: withDetails(error, details) })
  }

  /**
   * Were a head in doubt dropped unwritten, the broker would refuse the numbered batches behind it, and those in doubt
   * would fail however much time they had left. In a transaction they are lost anyway.
   */
  #isNeededByFollowers(head: Batch): boolean {
    if (this.#context.transactional || !mayBeWritten(head) || this.#lastAcknowledged() !== null) return false
    for (const batch of this.#numbered()) if (batch !== head && !batch.isReported) return true
    return false
  }
}

/** Whether a broker may forget the producer on account of the batch's timestamps. */
export function isOld({ maxTimestampMs }: Batch, { host }: Runtime, ageMs = FORGOTTEN_AGE_MS): boolean {
  return maxTimestampMs < host.wallClockMs() - ageMs
}

function isGrown({ rawBytes, queue }: Batch): boolean {
  return queue.topic.settings.batchBytes === 'auto' && rawBytes > DEFAULT_BATCH_BYTES
}

function mayBeWritten({ doubt, state }: Batch): boolean {
  return doubt !== null || state === 'inFlight' || state === 'unproven'
}

function landmarkOf({ identity, sequence, count, baseTimestampMs, produceResult }: Batch): Landmark | null {
  const { baseOffset } = produceResult as Stored
  return baseOffset === null ? null : { identity, sequence, count, baseTimestampMs, baseOffset }
}
