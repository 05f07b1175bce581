import type { ProducerIdentity } from '../../protocol/api/api.ts'
import { sequenceAfter, stampBatch } from '../../protocol/record-batch.ts'
import type { Batch, Fate } from '../batching/batch.ts'
import type { BatchStore } from '../batching/batch-store.ts'
import type { PartitionQueue } from '../batching/topic.ts'
import type { Connection } from '../cluster/connection.ts'
import type { TopicView } from '../cluster/topic-view.ts'
import { invariant, type ProducerError } from '../errors.ts'
import type { Runtime } from '../runtime.ts'
import { Alarm } from '../scheduler.ts'
import type { Identities } from './identities.ts'
import type { Lane } from './lane.ts'
import type { Verdict } from './verdict.ts'

/** A broker remembers this many batches for each producer and partition, and so can spot a repeat of no older one. */
const WINDOW_BATCHES = 5
/** After this long without an acknowledgement, the broker may have forgotten the producer. */
const FORGETTABLE_IDLE_MS = 60_000
/** Kafka ages a producer's state by its records' timestamps, and drops it at a day. */
const FORGETTABLE_AGE_MS = 12 * 3_600_000

/** What the flows of one producer share. */
export interface FlowContext {
  readonly runtime: Runtime
  readonly store: BatchStore
  /** `null` without idempotence. */
  readonly identities: Identities | null
  readonly transactional: boolean
  /** While set, batches that are not in doubt fail with this rather than go out. */
  readonly halt: ProducerError | null
  /** Tells the batch's owners its fate, and leaves it in its queue. */
  report(batch: Batch, fate: Fate): void
  /** Has the flow looked at again in the next pump. */
  touch(flow: PartitionFlow): void
}

/**
 * One partition's sequences and attempts: which batch may go next, and what each attempt came to. What follows from
 * that is in `settlement.ts`.
 */
export class PartitionFlow {
  readonly context: FlowContext
  readonly queue: PartitionQueue
  readonly view: TopicView
  readonly alarm: Alarm
  /** Its leader's lane, as of the last look. */
  lane: Lane | null = null
  touched = false
  /** Counted in its topic's `lateQueues`. */
  late = false

  /** Every numbered batch in the queue has this identity, and they come before all others. */
  identity: ProducerIdentity | null = null
  nextSequence = 0
  /** Attempts that have not returned, those of batches that expired meanwhile included. */
  inFlight = 0
  /** An attempt has failed, so nothing goes until the others have returned. */
  rewinding = false
  /** A numbered batch has left the queue unwritten, so the broker cannot have taken those behind it. */
  hasGap = false
  /** Whether a batch has been acknowledged under `identity`. */
  everAcknowledged = false
  failures = 0
  retryAtMs = Number.NEGATIVE_INFINITY
  /** The last real fault, until a batch is acknowledged. */
  lastFault: ProducerError | null = null
  /** When the newest attempt began. */
  sentAtMs = Number.NEGATIVE_INFINITY

  /**
   * The broker is known to hold our sequence. One that holds none accepts any, so a second batch in flight could
   * overtake a first that it refuses.
   */
  #confirmed = false
  #acknowledgedAtMs = Number.NEGATIVE_INFINITY
  #connection: Connection | null = null
  #leaderEpoch = -1
  #incarnation: number

  constructor(context: FlowContext, queue: PartitionQueue, view: TopicView) {
    this.context = context
    this.queue = queue
    this.view = view
    this.alarm = new Alarm(() => context.touch(this))
    this.#incarnation = view.incarnation
  }

  /** Takes account of what metadata has said since the last look. */
  followView(): void {
    const leaderEpoch = this.view.leaderEpochs[this.queue.partition] ?? -1
    if (leaderEpoch === this.#leaderEpoch && this.view.incarnation === this.#incarnation) return
    // The fault was the old leader's, so the new one is tried at once.
    if (leaderEpoch > this.#leaderEpoch) this.retryAtMs = Number.NEGATIVE_INFINITY
    if (this.view.incarnation !== this.#incarnation) this.retireIdentity()
    this.#leaderEpoch = leaderEpoch
    this.#incarnation = this.view.incarnation
    this.#distrustBroker()
  }

  /** The batch that may go next, linger and backoff aside. */
  next(): Batch | null {
    const { batches } = this.queue
    const { identities, halt } = this.context
    if (this.inFlight > 0 && (this.rewinding || !this.#confirmed)) return null
    let index = 0
    while (index < batches.length && isAnswered(batches[index])) index++
    const batch = batches[index]
    if (batch === undefined || batch.ruling !== null || (halt !== null && !batch.inDoubt)) return null
    if (this.inFlight === 0) return batch
    if (index >= WINDOW_BATCHES || batch.travelsAlone || this.#isOld(batch)) return null
    // A partition moves to a new identity only when it is done with the old.
    return batch.identity === null && this.identity !== identities?.current ? null : batch
  }

  /** As `next`, for this connection and this moment. A partition changes connection only with nothing in flight. */
  nextFor(connection: Connection): Batch | null {
    if (this.touched || this.context.runtime.scheduler.nowMs < this.retryAtMs) return null
    if (connection === this.#connection) return this.next()
    if (this.inFlight > 0) return null
    this.#connection = connection
    this.#distrustBroker()
    return this.next()
  }

  /** Numbers and checksums a packed batch if it needs that, and counts it as in flight. */
  begin(batch: Batch): void {
    const { identities, transactional, runtime } = this.context
    const { nowMs } = runtime.scheduler
    if (identities !== null && batch.identity === null) this.#number(batch, identities.current as ProducerIdentity)
    if (!batch.stamped) stampBatch(batch.bytes, batch, batch.identity, batch.sequence, transactional)
    if (batch.travelsAlone || this.#isOld(batch) || nowMs - this.#acknowledgedAtMs > FORGETTABLE_IDLE_MS) {
      this.#confirmed = false
    }
    batch.stamped = true
    batch.inFlight = true
    batch.attempts++
    this.inFlight++
    this.sentAtMs = nowMs
  }

  /** Records what an attempt came to. */
  finish(batch: Batch, { ruling, mayBeWritten }: Verdict): void {
    const { scheduler, host } = this.context.runtime
    const followsFailure = this.rewinding
    batch.inFlight = false
    this.inFlight--
    this.context.touch(this)
    if (ruling.kind === 'stored') {
      batch.ruling = ruling
      if (!followsFailure) this.#acknowledged(batch)
      return
    }
    if (mayBeWritten && !batch.inDoubt) host.reached?.('doubt')
    batch.inDoubt ||= mayBeWritten
    this.rewinding = true
    this.#confirmed = false
    // Behind a failed attempt, a sequence error is only its echo.
    if (followsFailure && ruling.kind === 'out-of-sequence') return
    if (!followsFailure) this.lastFault = ruling.error
    if (ruling.kind !== 'retry') {
      batch.ruling = ruling
      return
    }
    this.#forgetProbes()
    // The previous transaction takes only milliseconds to complete.
    const baseMs = ruling.error.kafkaCode === 'CONCURRENT_TRANSACTIONS' ? 2 : undefined
    if (!followsFailure) this.retryAtMs = scheduler.backoffUntilMs(++this.failures, baseMs)
  }

  retireIdentity(): void {
    if (this.identity !== null) this.context.identities?.retire(this.identity)
  }

  #acknowledged(batch: Batch): void {
    this.#confirmed = batch.identity !== null && !this.#isOld(batch)
    this.#acknowledgedAtMs = this.context.runtime.scheduler.nowMs
    this.everAcknowledged = true
    this.failures = 0
    this.lastFault = null
  }

  #number(batch: Batch, current: ProducerIdentity): void {
    const { host } = this.context.runtime
    if (this.identity !== current) {
      invariant(this.inFlight === 0 && batch === this.queue.batches[0], 'a new identity starts on an empty pipeline')
      this.nextSequence = this.identity === null && current.epoch === 0 ? (host.firstSequence ?? 0) : 0
      this.identity = current
      this.everAcknowledged = false
      this.#confirmed = false
    }
    batch.identity = current
    batch.sequence = this.nextSequence
    batch.stamped = false
    this.nextSequence = sequenceAfter(batch.sequence, batch.count)
    if (this.nextSequence < batch.sequence) host.reached?.('wrap')
  }

  #isOld(batch: Batch): boolean {
    return batch.maxTimestampMs < this.context.runtime.host.wallClockMs() - FORGETTABLE_AGE_MS
  }

  #distrustBroker(): void {
    this.#confirmed = false
    this.#forgetProbes()
  }

  /** A follower proves earlier batches stored only to the broker that refused them, so with another we start over. */
  #forgetProbes(): void {
    for (const batch of this.queue.batches) {
      if (batch.identity === null) return
      if (batch.ruling?.kind === 'out-of-sequence') batch.ruling = null
    }
  }
}

/** Whether the cursor passes over this batch. */
function isAnswered({ inFlight, ruling }: Batch): boolean {
  return inFlight || ruling?.kind === 'stored' || ruling?.kind === 'out-of-sequence'
}
