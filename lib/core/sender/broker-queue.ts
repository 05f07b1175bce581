import { FIRST_TOPIC_ID_VERSION, PRODUCE, type ProduceResponse } from '../../../protocol/api/produce.ts'
import { ProducerError } from '../../api/errors.ts'
import { type Batch, halfTimeMs } from '../accumulator/batch.ts'
import type { BatchStore } from '../accumulator/batch-store.ts'
import type { Topic } from '../accumulator/topic.ts'
import type { BrokerChannel } from '../cluster/broker-channel.ts'
import { PATIENCE_MS } from '../cluster/brokers.ts'
import type { Connection } from '../cluster/connection.ts'
import { unsupported } from '../cluster/handshake.ts'
import type { Compressor } from './compressor.ts'
import type { Answer } from './connection-scaler.ts'
import { HangUpJudge, isSuspect } from './hang-ups.ts'
import type { Loans } from './loans.ts'
import { readLog } from './log-reader.ts'
import type { Pacer } from './pacer.ts'
import type { PartitionSequencer } from './partition-sequencer.ts'
import { ProduceDraft } from './produce-request.ts'
import { type ResponseContext, takeFault, takeResponse } from './produce-response.ts'
import { changedValue } from './produce-result.ts'
import type { RequestSizer } from './request-sizer.ts'
import { SendGate } from './send-gate.ts'

const FIRST_ZSTD_VERSION = 7
/** A request looks no further once this many of its batches are still being compressed. */
const MAX_AWAITED_BATCHES = 16
/** With `lingerMs: 'auto'`, the longest that a batch fills while its connection is busy. */
const AUTO_LINGER_MS = 5

export interface SenderContext extends ResponseContext {
  readonly store: BatchStore
  readonly compressor: Compressor
  readonly loans: Loans
}

export interface BrokerQueueOwner {
  readonly requestSizer: RequestSizer
  isFlushing(batch: Batch): boolean
  answered(queue: BrokerQueue, answer: Answer): void
  /** A request got no answer. */
  lost(): void
}

function touchAll(sequencers: Set<PartitionSequencer>): void {
  if (sequencers.size === 0) return
  for (const sequencer of sequencers) sequencer.touch()
  sequencers.clear()
}

/** The partitions that wait for one connection. It fills Produce requests from them, and sends those. */
export class BrokerQueue {
  readonly kind: 'normal' | 'high' | 'extra'
  readonly channel: BrokerChannel
  /** Its size, and whether a batch was left out of it for want of room. */
  readonly lastRequest = { bytes: 0, wasFull: false }
  readonly #context: SenderContext
  readonly #owner: BrokerQueueOwner
  readonly #gate: SendGate
  /** Those with a batch to send, in the order of their turns. */
  readonly #ready = new Set<PartitionSequencer>()
  /** Those whose next step is to read the log. */
  readonly #searching = new Set<PartitionSequencer>()
  /** Those whose batch fills for a set time, and those whose batch fills while the connection is busy. */
  readonly #lingering = new Set<PartitionSequencer>()
  readonly #autoLingering = new Set<PartitionSequencer>()
  /** Those that wait for a producer id, or to join the transaction. */
  readonly #unadmitted = new Set<PartitionSequencer>()
  readonly #waiting = [this.#ready, this.#searching, this.#lingering, this.#autoLingering, this.#unadmitted]
  readonly #hangUps = new HangUpJudge()
  /** The request in flight may make the broker hang up, so none goes behind it. */
  #goesAlone = false
  /** While there is no connection: the channel's failures at the last metadata refresh, and when the next is due. */
  #refreshedForFailures = 0
  #refreshAtMs: number | null = null

  constructor(context: SenderContext, owner: BrokerQueueOwner, channel: BrokerChannel, kind: BrokerQueue['kind']) {
    this.#context = context
    this.#owner = owner
    this.channel = channel
    this.kind = kind
    this.#gate = new SendGate(context.runtime, owner.requestSizer)
  }

  get pacer(): Pacer {
    return this.#gate.pacer
  }

  get isEmpty(): boolean {
    return this.#waiting.every(({ size }) => size === 0)
  }

  /** Sorts the partition by what it waits for. One that waits only for replies or a backoff is touched again by those. */
  add(sequencer: PartitionSequencer): void {
    const batch = sequencer.next()
    if (batch === null && sequencer.search?.isReading !== false) return
    if (this.#context.runtime.scheduler.nowMs < sequencer.retryAtMs) sequencer.wakeBy(sequencer.retryAtMs)
    else if (batch === null) this.#searching.add(sequencer)
    else if (!this.#holdsBack(sequencer, batch)) {
      this.#ready.add(sequencer)
      this.#gate.offered(batch, this.#owner.isFlushing(batch))
    }
  }

  delete(sequencer: PartitionSequencer): void {
    for (const sequencers of this.#waiting) if (sequencers.size > 0) sequencers.delete(sequencer)
  }

  wakeAll(): void {
    for (const sequencers of this.#waiting) touchAll(sequencers)
  }

  /** A flush has begun. */
  wakeLingering(): void {
    if (this.#ready.size > 0) this.#gate.beginFlush()
    touchAll(this.#lingering)
    touchAll(this.#autoLingering)
  }

  wakeUnadmitted(): void {
    touchAll(this.#unadmitted)
  }

  /** Sends as much as the connection has room for. */
  serve(): void {
    if (this.#ready.size === 0 && this.#searching.size === 0) return
    const { scheduler } = this.#context.runtime
    const connection = this.kind === 'extra' ? this.channel.usable() : this.channel.demand()
    if (connection === null) {
      // The partitions of an extra connection go back to the first.
      if (this.kind === 'extra') this.wakeAll()
      else this.#doubtLeader()
      return
    }
    this.#refreshAtMs = null
    if (scheduler.nowMs < connection.throttledUntilMs) {
      scheduler.pumpBy(connection.throttledUntilMs)
      return
    }
    for (const sequencer of this.#searching) if (this.#hasRoom(connection)) this.#read(connection, sequencer)
    while (this.#ready.size > 0 && this.#hasRoom(connection) && this.#gate.isOpen(this.#ready)) {
      const draft = this.#fill(connection, this.#context.producerIds?.produceVersionCap)
      if (draft === null) return
      this.#send(connection, draft)
    }
  }

  #hasRoom(connection: Connection): boolean {
    return connection.inFlight - this.#gate.measurements < this.#gate.maxInFlight && !this.#goesAlone
  }

  /** Returns true, and sets the partition to wait, if its batch lacks a producer id or has not lingered enough. */
  #holdsBack(sequencer: PartitionSequencer, batch: Batch): boolean {
    const { producerIds, runtime } = this.#context
    const { queue } = sequencer
    producerIds?.requestAdmission(queue)
    if (producerIds?.isAdmitted(queue) === false) {
      this.#unadmitted.add(sequencer)
      // The leader is dialled meanwhile.
      if (this.channel.failures === 0) this.channel.demand()
      return true
    }
    if (batch.phase !== 'open' || this.#owner.isFlushing(batch)) return false
    const { lingerMs } = queue.topic.settings
    if (lingerMs === 'auto' && !this.#gate.lingers(queue.topic)) return false
    // Half of a record's time is kept for sending it, whatever deadline its scope has set.
    const untilMs = Math.min(batch.acceptedAtMs + (lingerMs === 'auto' ? AUTO_LINGER_MS : lingerMs), halfTimeMs(batch))
    if (runtime.scheduler.nowMs >= untilMs) return false
    const lingering = lingerMs === 'auto' ? this.#autoLingering : this.#lingering
    lingering.add(sequencer)
    sequencer.wakeBy(untilMs)
    return true
  }

  /** A leader that cannot be reached may be leader no longer. */
  #doubtLeader(): void {
    const { metadata, runtime } = this.#context
    const { scheduler } = runtime
    const { failures } = this.channel
    this.#refreshAtMs ??= scheduler.nowMs + PATIENCE_MS
    if (scheduler.nowMs >= this.#refreshAtMs || (failures > 0 && failures !== this.#refreshedForFailures)) {
      this.#refreshAtMs = scheduler.nowMs + PATIENCE_MS
      this.#refreshedForFailures = failures
      for (const { topicMetadata } of [...this.#ready, ...this.#searching]) metadata.want(topicMetadata)
    }
    scheduler.pumpBy(this.#refreshAtMs)
  }

  #read(connection: Connection, sequencer: PartitionSequencer): void {
    const { metadata } = this.#context
    const { search, topicMetadata, queue } = sequencer
    if (!metadata.checks.passes(connection, topicMetadata)) return
    this.#searching.delete(sequencer)
    if (search === null || sequencer.isTouched) return
    readLog(connection, queue, search, (shouldWait, fault) => {
      if (fault?.retriable) metadata.want(topicMetadata)
      if (fault?.kafkaCode !== undefined && fault.retriable) this.#context.brokers.refusedWrites(connection)
      sequencer.finishRead(search, shouldWait, fault)
    })
  }

  /** Returns null rather than an empty request. */
  #fill(connection: Connection, versionCap: number | undefined): ProduceDraft | null {
    const { runtime, producerIds, metadata, compressor } = this.#context
    const version = connection.versionOf(PRODUCE, versionCap)
    const draft = new ProduceDraft(version ?? PRODUCE.minVersion, runtime.settings, this.#gate.limitBytes(connection))
    let awaited = 0
    let awaitedTopic: Topic | null = null
    for (const sequencer of this.#ready) {
      const batch = sequencer.nextFor(connection)
      if (batch === null || this.#holdsBack(sequencer, batch) || refuses(sequencer, connection, version))
        this.#ready.delete(sequencer)
      else if (batch.borrowed?.isLost && batch.identity === null) {
        sequencer.giveUp(batch, changedValue())
        sequencer.touch()
      } else if (batch.count > 1 && this.#gate.isRashProbe(batch)) sequencer.cutProbe(batch)
      else if (producerIds !== null && !metadata.checks.passes(connection, sequencer.topicMetadata)) continue
      else if (draft.version >= FIRST_TOPIC_ID_VERSION && sequencer.topicMetadata.id === null) {
        return this.#fill(connection, FIRST_TOPIC_ID_VERSION - 1)
      } else if (!compressor.compress(batch)) {
        awaitedTopic = sequencer.queue.topic
        if (connection.inFlight === 0) awaitedTopic.sizer.awaitedCompression()
        if (++awaited >= MAX_AWAITED_BATCHES) break
      } else if (isSuspect(batch)) {
        return draft.attempts.length > 0 ? draft : this.#isolate(connection, draft, sequencer, batch)
      } else if (!this.#gate.takes(draft, batch) || !draft.tryAdd(sequencer, batch)) return draft
    }
    // A topic's batches wait for its others to be compressed, so as to share a request. Another topic's never do.
    return draft.attempts.every(({ sequencer }) => sequencer.queue.topic === awaitedTopic) ? null : draft
  }

  /** A batch that may be what makes the broker hang up goes alone, on a connection that has nothing else to do. */
  #isolate(
    connection: Connection,
    draft: ProduceDraft,
    sequencer: PartitionSequencer,
    batch: Batch,
  ): ProduceDraft | null {
    if (connection.inFlight > 0) return null
    const emptyBytes = draft.bytes
    draft.tryAdd(sequencer, batch)
    if (!this.#hangUps.takeProbe(connection, draft.bytes)) return draft
    const request = { transactionalId: null, acks: 1, timeoutMs: 0, topics: [] }
    connection.send(PRODUCE, draft.version, request, (response) => {
      if (!(response instanceof ProducerError)) this.#hangUps.answered(connection, emptyBytes)
    })
    return null
  }

  #send(connection: Connection, draft: ProduceDraft): void {
    const { store, runtime } = this.#context
    const { acks, transactionalId, requestTimeoutMs } = runtime.settings
    const carriesSuspect = isSuspect(draft.attempts[0].batch)
    if (!carriesSuspect) this.#gate.measure(connection)
    const isAlone = draft.attempts.length === 1 && connection.inFlight === 0
    const isProbe = this.#gate.sent(draft)
    this.lastRequest.bytes = draft.bytes
    this.lastRequest.wasFull = draft.isFull
    const sentAtMs = runtime.scheduler.nowMs
    this.#goesAlone = carriesSuspect || isProbe
    for (const { sequencer, batch } of draft.attempts) {
      if (batch.attempts === 0) runtime.metrics.observer?.batchSent(Math.max(0, sentAtMs - batch.acceptedAtMs))
      sequencer.begin(batch)
      store.hold(batch)
      if (batch.borrowed?.isKept === false) this.#context.loans.lend(batch, connection)
      // To the back of the line, so that every partition gets its turn.
      this.#ready.delete(sequencer)
      if (sequencer.next() !== null) this.#ready.add(sequencer)
    }
    const request = { transactionalId, acks, timeoutMs: requestTimeoutMs, topics: draft.topics }
    const done = (response: ProduceResponse | ProducerError | null): void => {
      const hasAnswer = response !== null && !(response instanceof ProducerError)
      this.#gate.returned(connection, draft, isProbe, hasAnswer)
      if (hasAnswer) {
        const latencyMs = runtime.scheduler.nowMs - sentAtMs
        const ownMs = Math.min(latencyMs, this.pacer.roundTripMs + this.pacer.serviceMs)
        this.#owner.answered(this, { bytes: draft.bytes, latencyMs, ownMs, hasBacklog: draft.hasBacklog })
      } else this.#owner.lost()
      this.#take(connection, draft, isAlone, response)
    }
    const released = (): void => {
      for (const { batch } of draft.attempts) {
        if (batch.borrowed !== null) this.#context.loans.end(batch, connection)
        store.release(batch)
      }
      // The buffers of batches that settled first come free only now, and a writer may be waiting for them.
      if (draft.attempts.some(({ batch }) => batch.phase === 'gone')) runtime.scheduler.requestPump()
    }
    if (acks === 0) connection.post(PRODUCE, draft.version, request, done, released)
    else connection.send(PRODUCE, draft.version, request, done, released)
  }

  #take(
    connection: Connection,
    draft: ProduceDraft,
    wasAlone: boolean,
    response: ProduceResponse | ProducerError | null,
  ): void {
    if (this.pacer.inFlight === 0) {
      this.#goesAlone = false
      touchAll(this.#autoLingering)
    }
    if (response instanceof ProducerError) {
      takeFault(this.#context, draft, response, this.#hangUps.judge(connection, draft.bytes, wasAlone))
      return
    }
    takeResponse(this.#context, draft, connection.node, response)
    if (response === null) return
    this.#hangUps.answered(connection, draft.bytes)
    if (this.channel.connection === connection) this.channel.produced(draft.reachedLeader)
  }
}

/** Returns true, and fails what waits, if this broker cannot take the partition's batches. */
function refuses(sequencer: PartitionSequencer, { node }: Connection, version: number | null): boolean {
  if (version !== null && (version >= FIRST_ZSTD_VERSION || sequencer.queue.topic.settings.codec !== 'zstd'))
    return false
  const remedy =
    version === null
      ? 'Millrace needs Kafka 1.0 or later.'
      : "zstd needs Produce v7, from Kafka 2.1. Set compression: 'lz4'."
  sequencer.refuseWaiting(unsupported(node, PRODUCE, remedy))
  sequencer.backOff()
  sequencer.touch()
  return true
}
