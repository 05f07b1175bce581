import { FIRST_RENEWING_VERSION, INIT_PRODUCER_ID } from '../../../protocol/api/init-producer-id.ts'
import type { Batch } from '../accumulator/batch.ts'
import type { Topic } from '../accumulator/topic.ts'
import type { Connection } from '../cluster/connection.ts'
import type { Runtime } from '../runtime.ts'
import { Pacer } from './pacer.ts'
import { isOld, type PartitionSequencer } from './partition-sequencer.ts'
import type { ProduceDraft } from './produce-request.ts'
import { type RequestSizer, USUAL_REQUEST_BYTES } from './request-sizer.ts'

/** The round trip is measured on an idle connection, less and less often. The first readings include a cold start. */
const FIRST_MEASURE_INTERVAL_MS = 100
const MAX_MEASURE_INTERVAL_MS = 10_000
/** To guess the size of the next request, this many partitions stand for all. */
const SAMPLED_PARTITIONS = 64
/** A batch joins a probe only with this much of its time left, as a hang-up means a new connection and a retry. */
const MIN_PROBE_TIME_MS = 10_000
/** A batch that is too large by itself is cut only after seven hang-ups, each with its backoff. */
const MIN_BATCH_PROBE_TIME_MS = 45_000

/** Decides when one connection's next Produce request goes and how large it is, from the options and the measurements. */
export class SendGate {
  readonly pacer = new Pacer()
  /** How many trivial requests are in flight to measure the round trip. They take no Produce request's place. */
  measurements = 0
  readonly #runtime: Runtime
  readonly #sizer: RequestSizer
  /** The last topic to be offered with a backlog. */
  #backlogged: Topic | null = null
  #isFlushing = false
  /** The serial of the last batch of a burst. */
  #burstThrough = 0
  #measureAtMs = 0
  #measureIntervalMs = FIRST_MEASURE_INTERVAL_MS
  /** A batch in flight might fail, rather than be sent again, if the broker hung up. */
  #carriesFragile = false
  #draftIsFragile = false

  constructor(runtime: Runtime, sizer: RequestSizer) {
    this.#runtime = runtime
    this.#sizer = sizer
  }

  get maxInFlight(): number {
    const { maxInFlight, idempotent } = this.#runtime.settings
    // Without idempotence, each request that is lost may be stored twice.
    return maxInFlight !== 'auto' ? maxInFlight : idempotent ? this.pacer.maxInFlight : 5
  }

  get #isPacing(): boolean {
    return this.pacer.isPacing && this.#runtime.settings.maxInFlight === 'auto'
  }

  /** Set while most of a backlog is better left in its batches, and only two requests of this size go at a time. */
  get #sparingBytes(): number | null {
    const topic = this.#backlogged
    const applies = topic?.hasBacklog && this.pacer.isNear && this.#runtime.settings.maxInFlight === 'auto'
    return applies ? topic.sizer.sparingBytes : null
  }

  /** Whether an open batch of the topic fills for a while. A paced request has waited already, and takes all there is. */
  lingers(topic: Topic): boolean {
    return this.pacer.inFlight > 0 && (!this.#isPacing || topic.hasBacklog)
  }

  /** A partition has this batch ready. */
  offered({ queue: { topic } }: Batch, isFlushing: boolean): void {
    if (topic.hasBacklog) this.#backlogged = topic
    this.#isFlushing ||= isFlushing
  }

  beginFlush(): void {
    this.#isFlushing = true
  }

  /** Whether a request may go now. If not, a pump follows when one may. */
  isOpen(ready: ReadonlySet<PartitionSequencer>): boolean {
    const { pacer } = this
    const { scheduler } = this.#runtime
    if (pacer.inFlight >= 2 && this.#sparingBytes !== null) return false
    if (pacer.inFlight === 0 || !this.#isPacing) return true
    const atMs = pacer.nextSendAtMs(scheduler.nowMs, this.#isFlushing)
    if (atMs <= scheduler.nowMs) return true
    if (this.#backlogged?.hasBacklog) {
      // The broker must never wait for us, and a request that is full loses nothing by standing in line.
      if (pacer.inFlight < 2 || readyBytes(ready) * 4 >= this.#wantedBytes(false) * 3) return true
    } else if (this.#hasBurst(ready)) return true
    // A round trip that was measured too long keeps a request in line, and so would never be measured again.
    else if (scheduler.nowMs >= this.#measureAtMs && pacer.isNear && pacer.isSerial) return false
    scheduler.pumpBy(atMs)
    return false
  }

  /** The most that the request which is about to be filled may hold. */
  limitBytes(connection: Connection): number {
    const { idempotent, transactionalId } = this.#runtime.settings
    const survivesHangUp =
      transactionalId === null ? idempotent : (connection.versionOf(INIT_PRODUCER_ID) ?? 0) >= FIRST_RENEWING_VERSION
    this.#draftIsFragile = false
    return this.#wantedBytes(survivesHangUp && !this.#carriesFragile)
  }

  /** Whether the batch is a probe that the broker might hang up on, with records that could fail for that. */
  isRashProbe(batch: Batch): boolean {
    if (batch.attempts > 0 || !batch.queue.topic.sizer.isProbe(batch)) return false
    // Nobody sets a limit between the usual request and the largest batch.
    if (this.#sizer.largestAnsweredBytes > batch.rawBytes * 0.9) return false
    const timeLeftMs = batch.deadlineMs - this.#runtime.scheduler.nowMs
    return this.#carriesFragile || this.#isOld(batch) || timeLeftMs < MIN_BATCH_PROBE_TIME_MS
  }

  /** Whether the batch may join the request. None that a hang-up could harm is in a probe. */
  takes(draft: ProduceDraft, batch: Batch): boolean {
    const { scheduler, settings, events } = this.#runtime
    const { topic } = batch.queue
    const hasOldTimestamps = this.#isOld(batch)
    if (hasOldTimestamps && topic.hasBacklog && topic.warnsOnce('old-timestamps'))
      events.log('warn', oldTimestampsWarning(topic), { topic: topic.name })
    const isFragile = this.#draftIsFragile || hasOldTimestamps || batch.deadlineMs - scheduler.nowMs < MIN_PROBE_TIME_MS
    const mayProbe = settings.maxRequestBytes === 'auto' && draft.attempts.length > 0
    if (isFragile && mayProbe && draft.bytes + batch.wireBytes + MAX_TOPIC_PART_BYTES > this.#sizer.safeBytes)
      return false
    this.#draftIsFragile = isFragile
    return true
  }

  /** Puts a trivial request in front of a Produce, if the round trip is due to be measured and the connection is idle. */
  measure(connection: Connection): void {
    const { nowMs } = this.#runtime.scheduler
    if (connection.inFlight > 0 || nowMs < this.#measureAtMs || !this.#isPacing) return
    this.#measureAtMs = nowMs + this.#measureIntervalMs
    this.#measureIntervalMs = Math.min(MAX_MEASURE_INTERVAL_MS, this.#measureIntervalMs * 2)
    this.measurements++
    connection.sendHeartbeat(() => this.measurements--)
  }

  /** Returns whether the request is larger than any that the broker is known to take. */
  sent(draft: ProduceDraft): boolean {
    const { scheduler, settings, host } = this.#runtime
    this.pacer.sent(scheduler.nowMs)
    this.#isFlushing = false
    this.#carriesFragile ||= this.#draftIsFragile
    // A batch that goes alone has no smaller request to go in.
    const isProbe = settings.maxRequestBytes === 'auto' && draft.attempts.length > 1 && this.#sizer.sent(draft.bytes)
    if (isProbe) host.reached?.('request-probe')
    return isProbe
  }

  returned(connection: Connection, draft: ProduceDraft, wasProbe: boolean, hasAnswer: boolean): void {
    const { nowMs } = this.#runtime.scheduler
    if (hasAnswer) this.#sizer.answered(draft.bytes, this.pacer.answered(nowMs, connection.roundTripMs), wasProbe)
    else {
      this.pacer.dropped()
      if (connection.state === 'closed') this.#sizer.lost(draft.bytes, nowMs, connection.timedOut, wasProbe)
    }
    if (this.pacer.inFlight === 0) this.#carriesFragile = false
  }

  #isOld(batch: Batch): boolean {
    return this.#runtime.settings.idempotent && isOld(batch, this.#runtime)
  }

  /** Whether a partition has several full batches waiting, or the last of those. Each needs a request, so a wait would only delay them. */
  #hasBurst(ready: ReadonlySet<PartitionSequencer>): boolean {
    let count = 0
    for (const sequencer of ready) {
      const batch = sequencer.next()
      if (batch?.next && batch.next.phase !== 'open') {
        this.#burstThrough = Math.max(this.#burstThrough, (batch.queue.batches.last as Batch).serial)
      }
      if (batch !== null && batch.serial <= this.#burstThrough) return true
      if (++count === SAMPLED_PARTITIONS) break
    }
    return false
  }

  /** A request takes at most a quarter of the window, so that others can be filled and sent meanwhile. */
  #wantedBytes(mayProbe: boolean): number {
    const { settings, scheduler } = this.#runtime
    if (settings.maxRequestBytes !== 'auto') return settings.maxRequestBytes
    const windowBytes = settings.idempotent ? (this.#backlogged?.sizer.windowBytes ?? 0) : 0
    const shareBytes = Math.min(windowBytes / 4, this.#sparingBytes ?? windowBytes)
    return Math.min(this.#sizer.limitBytes(scheduler.nowMs, mayProbe), Math.max(USUAL_REQUEST_BYTES, shareBytes))
  }
}

/** The most that a batch adds to a request beside its own bytes. */
const MAX_TOPIC_PART_BYTES = 300

/** About what the next request could hold, before compression. */
function readyBytes(ready: ReadonlySet<PartitionSequencer>): number {
  let bytes = 0
  let count = 0
  for (const sequencer of ready) {
    bytes += sequencer.next()?.rawBytes ?? 0
    if (++count === SAMPLED_PARTITIONS) break
  }
  return (bytes * ready.size) / count
}

function oldTimestampsWarning({ name }: Topic): string {
  return (
    `Topic ${name} has records with timestamps over 12 hours old. A broker may forget the producer after each such batch, ` +
    'so each partition sends one at a time, which is slower. Use more partitions, or put the old time in a header.'
  )
}
