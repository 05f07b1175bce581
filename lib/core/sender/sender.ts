import { FIRST_TOPIC_ID_VERSION, PRODUCE, type ProduceResponse } from '../../../protocol/api/produce.ts'
import { invalidatesMetadata } from '../../../protocol/error-codes.ts'
import { ProducerError } from '../../api/errors.ts'
import type { Batch } from '../accumulator/batch.ts'
import { BatchCounters, type Topic } from '../accumulator/topic.ts'
import { type Brokers, PATIENCE_MS } from '../cluster/brokers.ts'
import type { Connection } from '../cluster/connection.ts'
import { unsupported } from '../cluster/handshake.ts'
import type { Metadata } from '../cluster/metadata-cache.ts'
import type { Lane } from './broker-queue.ts'
import type { Packer } from './compressor.ts'
import { isSuspect } from './hang-ups.ts'
import { readLog } from './log-reader.ts'
import type { FlowContext, PartitionFlow } from './partition-sequencer.ts'
import { type Attempt, ProduceDraft } from './produce-request.ts'
import { judge, STORED_SOMEWHERE, unanswered, unmentioned, type Verdict } from './produce-result.ts'

const FIRST_ZSTD_VERSION = 7
/** A request looks no further once this many of its batches are still being compressed. */
const MAX_AWAITED_BATCHES = 16
const WRITTEN: Verdict = { ruling: STORED_SOMEWHERE, written: 'no' }

export interface SenderContext extends FlowContext {
  readonly brokers: Brokers
  readonly metadata: Metadata
  readonly packer: Packer
  /** The highest Produce version that the transaction protocol allows. */
  readonly produceVersionCap: number
  /** Whether the batch has lingered enough and its identity allows it to go. If not, the flow is set to wait. */
  mayGo(flow: PartitionFlow, batch: Batch): boolean
  /** The attempt was lost with its connection, and may yet be carried out. */
  attemptAbandoned(batch: Batch): void
}

function reachedLeader({ reply }: Attempt): boolean {
  return reply !== null && !invalidatesMetadata(reply.errorCode)
}

/** Fills a lane's connection with Produce requests, and hands each answer to its partition. */
export class Sender {
  /** Attempts that failed and left their batch to be sent again. */
  retries = 0
  readonly #context: SenderContext

  constructor(context: SenderContext) {
    this.#context = context
  }

  serve(lane: Lane): void {
    const { scheduler, settings } = this.#context.runtime
    const connection = lane.endpoint.demand()
    if (connection === null) {
      this.#doubtLeader(lane)
      return
    }
    lane.refreshAtMs = null
    if (scheduler.nowMs < connection.throttledUntilMs) {
      scheduler.pumpBy(connection.throttledUntilMs)
      return
    }
    for (const flow of lane.searching) {
      if (connection.inFlight < settings.maxInFlight && !lane.carriesSuspect) this.#read(lane, connection, flow)
    }
    while (lane.ready.size > 0 && connection.inFlight < settings.maxInFlight && !lane.carriesSuspect) {
      const draft = this.#fill(lane, connection)
      if (draft === null) return
      this.#send(lane, connection, draft)
    }
  }

  #read(lane: Lane, connection: Connection, flow: PartitionFlow): void {
    const { metadata } = this.#context
    const { search, view, queue } = flow
    if (!metadata.checks.passes(connection, view)) return
    lane.searching.delete(flow)
    if (search === null || flow.touched) return
    readLog(connection, queue, search, (shouldWait, fault) => {
      if (fault?.retriable) metadata.want(view)
      flow.finishRead(search, shouldWait, fault)
    })
  }

  /** A leader that cannot be reached may be leader no longer. */
  #doubtLeader(lane: Lane): void {
    const { metadata, runtime } = this.#context
    const { scheduler } = runtime
    const { failures } = lane.endpoint
    lane.refreshAtMs ??= scheduler.nowMs + PATIENCE_MS
    if (scheduler.nowMs >= lane.refreshAtMs || (failures > 0 && failures !== lane.refreshedForFailures)) {
      lane.refreshAtMs = scheduler.nowMs + PATIENCE_MS
      lane.refreshedForFailures = failures
      for (const flow of [...lane.ready, ...lane.searching]) metadata.want(flow.view)
    }
    scheduler.pumpBy(lane.refreshAtMs)
  }

  /** Returns null rather than an empty request. */
  #fill(lane: Lane, connection: Connection, versionCap = this.#context.produceVersionCap): ProduceDraft | null {
    const context = this.#context
    const version = connection.versionOf(PRODUCE, versionCap)
    const draft = new ProduceDraft(version ?? PRODUCE.minVersion, context.runtime.settings)
    let awaited = 0
    let awaitedTopic: Topic | null = null
    for (const flow of lane.ready) {
      const batch = flow.nextFor(connection)
      if (batch === null || !context.mayGo(flow, batch) || this.#refuses(flow, connection, version))
        lane.ready.delete(flow)
      else if (context.identities !== null && !context.metadata.checks.passes(connection, flow.view)) continue
      else if (draft.version >= FIRST_TOPIC_ID_VERSION && flow.view.id === null) {
        return this.#fill(lane, connection, FIRST_TOPIC_ID_VERSION - 1)
      } else if (!context.packer.pack(batch)) {
        awaitedTopic = flow.queue.topic
        if (++awaited >= MAX_AWAITED_BATCHES) break
      } else if (isSuspect(batch)) {
        return draft.attempts.length > 0 ? draft : this.#isolate(lane, connection, draft, flow, batch)
      } else if (!draft.tryAdd(flow, batch)) return draft
    }
    // A topic's batches wait for its others to be compressed, so as to share a request. Another topic's never do.
    return draft.attempts.every(({ flow }) => flow.queue.topic === awaitedTopic) ? null : draft
  }

  /** A batch that may be what makes the broker hang up goes alone, on a connection that has nothing else to do. */
  #isolate(
    lane: Lane,
    connection: Connection,
    draft: ProduceDraft,
    flow: PartitionFlow,
    batch: Batch,
  ): ProduceDraft | null {
    if (connection.inFlight > 0) return null
    const emptyBytes = draft.bytes
    draft.tryAdd(flow, batch)
    if (!lane.hangUps.takeProbe(connection, draft.bytes)) return draft
    const request = { transactionalId: null, acks: 1, timeoutMs: 0, topics: [] }
    connection.send(PRODUCE, draft.version, request, (response) => {
      if (!(response instanceof ProducerError)) lane.hangUps.answered(connection, emptyBytes)
    })
    return null
  }

  /** Fails, before sending, what this broker cannot take. */
  #refuses(flow: PartitionFlow, { peer }: Connection, version: number | null): boolean {
    if (version !== null && (version >= FIRST_ZSTD_VERSION || flow.queue.topic.settings.codec !== 'zstd')) return false
    const remedy =
      version === null
        ? 'Millrace needs Kafka 1.0 or later.'
        : "zstd needs Produce v7, from Kafka 2.1. Set compression: 'lz4'."
    flow.refuseWaiting(unsupported(peer, PRODUCE, remedy))
    flow.backOff()
    this.#context.touch(flow)
    return true
  }

  #send(lane: Lane, connection: Connection, draft: ProduceDraft): void {
    const { store, runtime } = this.#context
    const { acks, transactionalId, requestTimeoutMs } = runtime.settings
    for (const { flow, batch } of draft.attempts) {
      flow.begin(batch)
      batch.holds++
      // To the back of the line, so that every partition gets its turn.
      lane.ready.delete(flow)
      if (flow.next() !== null) lane.ready.add(flow)
    }
    lane.inFlight++
    draft.isAlone = draft.attempts.length === 1 && connection.inFlight === 0
    lane.carriesSuspect = isSuspect(draft.attempts[0].batch)
    const request = { transactionalId, acks, timeoutMs: requestTimeoutMs, topics: draft.topics }
    const done = (result: ProduceResponse | ProducerError | null): void => this.#take(lane, connection, draft, result)
    const released = (): void => {
      for (const { batch } of draft.attempts) store.release(batch)
      // The buffers of batches that settled first come free only now, and a writer may be waiting for them.
      if (draft.attempts.some(({ batch }) => batch.phase === 'gone')) runtime.scheduler.requestPump()
    }
    if (acks === 0) connection.post(PRODUCE, draft.version, request, done, released)
    else connection.send(PRODUCE, draft.version, request, done, released)
  }

  #take(lane: Lane, connection: Connection, draft: ProduceDraft, result: ProduceResponse | ProducerError | null): void {
    const context = this.#context
    if (--lane.inFlight === 0) {
      lane.carriesSuspect = false
      for (const flow of lane.lingering) context.touch(flow)
      lane.lingering.clear()
    }
    if (result === null) {
      for (const { flow, batch } of draft.attempts) flow.finish(batch, WRITTEN)
    } else if (result instanceof ProducerError) {
      const hangUp = lane.hangUps.judge(connection, draft.bytes, draft.isAlone) ?? undefined
      for (const attempt of draft.attempts) {
        context.attemptAbandoned(attempt.batch)
        context.metadata.want(attempt.flow.view)
        this.#finish(attempt, unanswered(result, hangUp))
      }
    } else {
      draft.match(result)
      lane.hangUps.answered(connection, draft.bytes)
      for (const attempt of draft.attempts) this.#takeReply(attempt, connection, draft.version, result)
      if (lane.endpoint.connection === connection) lane.endpoint.produced(draft.attempts.some(reachedLeader))
    }
  }

  #takeReply(attempt: Attempt, { peer }: Connection, version: number, response: ProduceResponse): void {
    const { metadata, brokers, transactional, runtime } = this.#context
    const { flow, batch, reply } = attempt
    if (reply === null) {
      this.#finish(attempt, unmentioned(peer.label))
      return
    }
    const verdict = judge(reply, batch, peer.label, version, transactional)
    this.#finish(attempt, verdict)
    if (verdict.ruling.kind === 'stored') return
    peer.counters.errors++
    // A batch that waits out the lack of a permission must not make those behind it wait too.
    const { kind, error } = verdict.ruling
    if (kind === 'retry' && error.code === 'AUTHORIZATION_FAILED') flow.refuseWaiting(error)
    // A leader that has been cut off does not know that it is leader no longer, and gives other errors.
    if (invalidatesMetadata(reply.errorCode) || flow.failures > 1) metadata.want(flow.view)
    if (reply.currentLeader === null) return
    const { leaderId, leaderEpoch } = reply.currentLeader
    const address = response.nodeEndpoints.find(({ nodeId }) => nodeId === leaderId)
    if (address === undefined && !brokers.byId.has(leaderId)) return
    if (!flow.view.takeHint(flow.queue.partition, leaderId, leaderEpoch)) return
    if (address !== undefined) brokers.learn(address, peer)
    runtime.host.reached?.('leader-hint')
  }

  #finish({ flow, batch }: Attempt, verdict: Verdict): void {
    const { watcher } = this.#context.runtime
    const { ruling } = verdict
    flow.finish(batch, verdict)
    if ((ruling.kind !== 'retry' && ruling.kind !== 'out-of-sequence') || batch.phase === 'gone') return
    const { queue, count, attempts } = batch
    this.retries++
    queue.counters ??= new BatchCounters()
    queue.counters.retries++
    watcher.emit('retry', { topic: queue.topic.name, partition: queue.partition, count, attempts, error: ruling.error })
    watcher.log('debug', `Retrying: ${ruling.error.message}`)
  }
}
