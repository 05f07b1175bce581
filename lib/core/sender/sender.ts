import { FIRST_TOPIC_ID_VERSION, PRODUCE, type ProduceResponse } from '../../../protocol/api/produce.ts'
import { invalidatesMetadata } from '../../../protocol/error-codes.ts'
import { ProducerError } from '../../api/errors.ts'
import type { Batch } from '../accumulator/batch.ts'
import { BatchCounters, type Topic } from '../accumulator/topic.ts'
import { type Brokers, PATIENCE_MS } from '../cluster/brokers.ts'
import type { Connection } from '../cluster/connection.ts'
import { unsupported } from '../cluster/handshake.ts'
import type { MetadataCache } from '../cluster/metadata-cache.ts'
import type { BrokerQueue } from './broker-queue.ts'
import type { Compressor } from './compressor.ts'
import { isSuspect } from './hang-ups.ts'
import { readLog } from './log-reader.ts'
import type { PartitionSequencer, SequencerContext } from './partition-sequencer.ts'
import { type Attempt, ProduceDraft } from './produce-request.ts'
import { judge, STORED_SOMEWHERE, unanswered, unmentioned, type Verdict } from './produce-result.ts'

const FIRST_ZSTD_VERSION = 7
/** A request looks no further once this many of its batches are still being compressed. */
const MAX_AWAITED_BATCHES = 16
const WRITTEN: Verdict = { ruling: STORED_SOMEWHERE, written: 'no' }

export interface SenderContext extends SequencerContext {
  readonly brokers: Brokers
  readonly metadata: MetadataCache
  readonly compressor: Compressor
  /** The highest Produce version that the transaction protocol allows. */
  readonly produceVersionCap: number
  /** Whether the batch has lingered enough and its identity allows it to go. If not, the sequencer is set to wait. */
  mayGo(sequencer: PartitionSequencer, batch: Batch): boolean
  /** The attempt was lost with its connection, and may yet be carried out. */
  attemptUnanswered(batch: Batch): void
}

function reachedLeader({ reply }: Attempt): boolean {
  return reply !== null && !invalidatesMetadata(reply.errorCode)
}

/** Fills a broker queue's connection with Produce requests, and hands each answer to its partition. */
export class Sender {
  /** Attempts that failed and left their batch to be sent again. */
  retries = 0
  readonly #context: SenderContext

  constructor(context: SenderContext) {
    this.#context = context
  }

  serve(brokerQueue: BrokerQueue): void {
    const { scheduler, settings } = this.#context.runtime
    const connection = brokerQueue.channel.demand()
    if (connection === null) {
      this.#doubtLeader(brokerQueue)
      return
    }
    brokerQueue.refreshAtMs = null
    if (scheduler.nowMs < connection.throttledUntilMs) {
      scheduler.pumpBy(connection.throttledUntilMs)
      return
    }
    for (const sequencer of brokerQueue.searching) {
      if (connection.inFlight < settings.maxInFlight && !brokerQueue.carriesSuspect)
        this.#read(brokerQueue, connection, sequencer)
    }
    while (brokerQueue.ready.size > 0 && connection.inFlight < settings.maxInFlight && !brokerQueue.carriesSuspect) {
      const draft = this.#fill(brokerQueue, connection)
      if (draft === null) return
      this.#send(brokerQueue, connection, draft)
    }
  }

  #read(brokerQueue: BrokerQueue, connection: Connection, sequencer: PartitionSequencer): void {
    const { metadata } = this.#context
    const { search, topicMetadata, queue } = sequencer
    if (!metadata.checks.passes(connection, topicMetadata)) return
    brokerQueue.searching.delete(sequencer)
    if (search === null || sequencer.touched) return
    readLog(connection, queue, search, (shouldWait, fault) => {
      if (fault?.retriable) metadata.want(topicMetadata)
      sequencer.finishRead(search, shouldWait, fault)
    })
  }

  /** A leader that cannot be reached may be leader no longer. */
  #doubtLeader(brokerQueue: BrokerQueue): void {
    const { metadata, runtime } = this.#context
    const { scheduler } = runtime
    const { failures } = brokerQueue.channel
    brokerQueue.refreshAtMs ??= scheduler.nowMs + PATIENCE_MS
    if (scheduler.nowMs >= brokerQueue.refreshAtMs || (failures > 0 && failures !== brokerQueue.refreshedForFailures)) {
      brokerQueue.refreshAtMs = scheduler.nowMs + PATIENCE_MS
      brokerQueue.refreshedForFailures = failures
      for (const sequencer of [...brokerQueue.ready, ...brokerQueue.searching]) metadata.want(sequencer.topicMetadata)
    }
    scheduler.pumpBy(brokerQueue.refreshAtMs)
  }

  /** Returns null rather than an empty request. */
  #fill(
    brokerQueue: BrokerQueue,
    connection: Connection,
    versionCap = this.#context.produceVersionCap,
  ): ProduceDraft | null {
    const context = this.#context
    const version = connection.versionOf(PRODUCE, versionCap)
    const draft = new ProduceDraft(version ?? PRODUCE.minVersion, context.runtime.settings)
    let awaited = 0
    let awaitedTopic: Topic | null = null
    for (const sequencer of brokerQueue.ready) {
      const batch = sequencer.nextFor(connection)
      if (batch === null || !context.mayGo(sequencer, batch) || this.#refuses(sequencer, connection, version))
        brokerQueue.ready.delete(sequencer)
      else if (context.producerIds !== null && !context.metadata.checks.passes(connection, sequencer.topicMetadata))
        continue
      else if (draft.version >= FIRST_TOPIC_ID_VERSION && sequencer.topicMetadata.id === null) {
        return this.#fill(brokerQueue, connection, FIRST_TOPIC_ID_VERSION - 1)
      } else if (!context.compressor.compress(batch)) {
        awaitedTopic = sequencer.queue.topic
        if (++awaited >= MAX_AWAITED_BATCHES) break
      } else if (isSuspect(batch)) {
        return draft.attempts.length > 0 ? draft : this.#isolate(brokerQueue, connection, draft, sequencer, batch)
      } else if (!draft.tryAdd(sequencer, batch)) return draft
    }
    // A topic's batches wait for its others to be compressed, so as to share a request. Another topic's never do.
    return draft.attempts.every(({ sequencer }) => sequencer.queue.topic === awaitedTopic) ? null : draft
  }

  /** A batch that may be what makes the broker hang up goes alone, on a connection that has nothing else to do. */
  #isolate(
    brokerQueue: BrokerQueue,
    connection: Connection,
    draft: ProduceDraft,
    sequencer: PartitionSequencer,
    batch: Batch,
  ): ProduceDraft | null {
    if (connection.inFlight > 0) return null
    const emptyBytes = draft.bytes
    draft.tryAdd(sequencer, batch)
    if (!brokerQueue.hangUps.takeProbe(connection, draft.bytes)) return draft
    const request = { transactionalId: null, acks: 1, timeoutMs: 0, topics: [] }
    connection.send(PRODUCE, draft.version, request, (response) => {
      if (!(response instanceof ProducerError)) brokerQueue.hangUps.answered(connection, emptyBytes)
    })
    return null
  }

  /** Fails, before sending, what this broker cannot take. */
  #refuses(sequencer: PartitionSequencer, { node }: Connection, version: number | null): boolean {
    if (version !== null && (version >= FIRST_ZSTD_VERSION || sequencer.queue.topic.settings.codec !== 'zstd'))
      return false
    const remedy =
      version === null
        ? 'Millrace needs Kafka 1.0 or later.'
        : "zstd needs Produce v7, from Kafka 2.1. Set compression: 'lz4'."
    sequencer.refuseWaiting(unsupported(node, PRODUCE, remedy))
    sequencer.backOff()
    this.#context.touch(sequencer)
    return true
  }

  #send(brokerQueue: BrokerQueue, connection: Connection, draft: ProduceDraft): void {
    const { store, runtime } = this.#context
    const { acks, transactionalId, requestTimeoutMs } = runtime.settings
    for (const { sequencer, batch } of draft.attempts) {
      sequencer.begin(batch)
      batch.holds++
      // To the back of the line, so that every partition gets its turn.
      brokerQueue.ready.delete(sequencer)
      if (sequencer.next() !== null) brokerQueue.ready.add(sequencer)
    }
    brokerQueue.inFlight++
    draft.isAlone = draft.attempts.length === 1 && connection.inFlight === 0
    brokerQueue.carriesSuspect = isSuspect(draft.attempts[0].batch)
    const request = { transactionalId, acks, timeoutMs: requestTimeoutMs, topics: draft.topics }
    const done = (result: ProduceResponse | ProducerError | null): void =>
      this.#take(brokerQueue, connection, draft, result)
    const released = (): void => {
      for (const { batch } of draft.attempts) store.release(batch)
      // The buffers of batches that settled first come free only now, and a writer may be waiting for them.
      if (draft.attempts.some(({ batch }) => batch.phase === 'gone')) runtime.scheduler.requestPump()
    }
    if (acks === 0) connection.post(PRODUCE, draft.version, request, done, released)
    else connection.send(PRODUCE, draft.version, request, done, released)
  }

  #take(
    brokerQueue: BrokerQueue,
    connection: Connection,
    draft: ProduceDraft,
    result: ProduceResponse | ProducerError | null,
  ): void {
    const context = this.#context
    if (--brokerQueue.inFlight === 0) {
      brokerQueue.carriesSuspect = false
      for (const sequencer of brokerQueue.lingering) context.touch(sequencer)
      brokerQueue.lingering.clear()
    }
    if (result === null) {
      for (const { sequencer, batch } of draft.attempts) sequencer.finish(batch, WRITTEN)
    } else if (result instanceof ProducerError) {
      const hangUp = brokerQueue.hangUps.judge(connection, draft.bytes, draft.isAlone) ?? undefined
      for (const attempt of draft.attempts) {
        context.attemptUnanswered(attempt.batch)
        context.metadata.want(attempt.sequencer.topicMetadata)
        this.#finish(attempt, unanswered(result, hangUp))
      }
    } else {
      draft.match(result)
      brokerQueue.hangUps.answered(connection, draft.bytes)
      for (const attempt of draft.attempts) this.#takeReply(attempt, connection, draft.version, result)
      if (brokerQueue.channel.connection === connection)
        brokerQueue.channel.produced(draft.attempts.some(reachedLeader))
    }
  }

  #takeReply(attempt: Attempt, { node }: Connection, version: number, response: ProduceResponse): void {
    const { metadata, brokers, transactional, runtime } = this.#context
    const { sequencer, batch, reply } = attempt
    if (reply === null) {
      this.#finish(attempt, unmentioned(node.label))
      return
    }
    const verdict = judge(reply, batch, node.label, version, transactional)
    this.#finish(attempt, verdict)
    if (verdict.ruling.kind === 'stored') return
    node.counters.errors++
    // A batch that waits out the lack of a permission must not make those behind it wait too.
    const { kind, error } = verdict.ruling
    if (kind === 'retry' && error.code === 'AUTHORIZATION_FAILED') sequencer.refuseWaiting(error)
    // A leader that has been cut off does not know that it is leader no longer, and gives other errors.
    if (invalidatesMetadata(reply.errorCode) || sequencer.failures > 1) metadata.want(sequencer.topicMetadata)
    if (reply.currentLeader === null) return
    const { leaderId, leaderEpoch } = reply.currentLeader
    const address = response.nodeEndpoints.find(({ nodeId }) => nodeId === leaderId)
    if (address === undefined && !brokers.byId.has(leaderId)) return
    if (!sequencer.topicMetadata.takeHint(sequencer.queue.partition, leaderId, leaderEpoch)) return
    if (address !== undefined) brokers.learn(address, node)
    runtime.host.reached?.('leader-hint')
  }

  #finish({ sequencer, batch }: Attempt, verdict: Verdict): void {
    const { events } = this.#context.runtime
    const { ruling } = verdict
    sequencer.finish(batch, verdict)
    if ((ruling.kind !== 'retry' && ruling.kind !== 'out-of-sequence') || batch.phase === 'gone') return
    const { queue, count, attempts } = batch
    this.retries++
    queue.counters ??= new BatchCounters()
    queue.counters.retries++
    events.emit('retry', { topic: queue.topic.name, partition: queue.partition, count, attempts, error: ruling.error })
    events.log('debug', `Retrying: ${ruling.error.message}`)
  }
}
