import { ADD_OFFSETS_TO_TXN } from '../../../protocol/api/add-offsets-to-txn.ts'
import { ADD_PARTITIONS_TO_TXN } from '../../../protocol/api/add-partitions-to-txn.ts'
import type { PartitionErrorsResponse, ProducerIdentity } from '../../../protocol/api/api.ts'
import { TXN_OFFSET_COMMIT, type TxnOffsetCommitRequest } from '../../../protocol/api/txn-offset-commit.ts'
import {
  isRetriable,
  NONE,
  OPERATION_NOT_ATTEMPTED,
  UNKNOWN_SERVER_ERROR,
  UNKNOWN_TOPIC_OR_PARTITION,
} from '../../../protocol/error-codes.ts'
import { ProducerError } from '../../api/errors.ts'
import type { PartitionQueue } from '../../core/accumulator/topic.ts'
import type { Runtime } from '../../core/runtime.ts'
import type { Coordinators } from './coordinators.ts'
import { TransactionDoubts } from './doubts.ts'

/** The coordinator's clock may run faster than ours. */
const TIMEOUT_SHARE = 0.9

export type OffsetsRequest = Omit<TxnOffsetCommitRequest, 'transactionalId' | 'identity'>

export interface PendingOffsets {
  readonly request: OffsetsRequest
  done(error: ProducerError | null): void
}

export interface OpenTransactionListener {
  /** The coordinator knows no such topic, or not all of the partitions that we do. */
  missing(topic: string): void
  admitted(): void
  refused(error: ProducerError): void
}

/** What one transaction holds, and what the coordinators have yet to hear of. */
export class OpenTransaction {
  readonly offsets: PendingOffsets[] = []
  /** The first thing that went wrong. */
  failure: ProducerError | null = null
  /** An EndTxn went out without a clear answer. */
  endInDoubt = false
  /** No offsets go out until these are released. */
  offsetHolds = 0
  readonly doubts = new TransactionDoubts()
  readonly #runtime: Runtime
  readonly #transactionalId: string
  readonly #identity: ProducerIdentity
  readonly #implicitAdds: boolean
  readonly #listener: OpenTransactionListener
  readonly #added = new Set<PartitionQueue>()
  readonly #toAdd = new Set<PartitionQueue>()
  readonly #groups = new Set<string>()
  /** The offset commits of which a copy may still turn up. */
  readonly #strayOffsets = new Set<OffsetsRequest>()
  /** Since when every answer has said that some partition does not exist. */
  #unknownSinceMs: number | null = null
  #unknownForGood: ProducerError | null = null
  #announcedAt: { readonly nowMs: number; readonly wallClockMs: number } | null = null

  /** Under protocol v2 (`implicitAdds`), a write adds its own partition or group. */
  constructor(
    runtime: Runtime,
    transactionalId: string,
    identity: ProducerIdentity,
    implicitAdds: boolean,
    listener: OpenTransactionListener,
  ) {
    this.#runtime = runtime
    this.#transactionalId = transactionalId
    this.#identity = identity
    this.#implicitAdds = implicitAdds
    this.#listener = listener
  }

  addOffsets(offsets: PendingOffsets): void {
    this.offsets.push(offsets)
  }

  /** Only the oldest call has been sent, so `cause` goes to that one. */
  failOffsets(cause: ProducerError, consequence: ProducerError): void {
    for (const [index, { done }] of this.offsets.splice(0).entries()) done(index === 0 ? cause : consequence)
  }

  /** Whether the coordinator may know of it. Ending one that it does not know is an error. */
  get announced(): boolean {
    return this.#announcedAt !== null
  }

  /** A frozen process can stop the monotonic clock, so the wall clock counts too. */
  get mayHaveTimedOut(): boolean {
    const { scheduler, host, settings } = this.#runtime
    const since = this.#announcedAt
    if (since === null) return false
    const openMs = Math.max(scheduler.nowMs - since.nowMs, host.wallClockMs() - since.wallClockMs)
    return openMs >= settings.transactionTimeoutMs * TIMEOUT_SHARE
  }

  /** Under v1 a write to a partition that was not added first can leave the transaction hanging for ever. */
  isAdmitted(queue: PartitionQueue): boolean {
    return this.#implicitAdds || this.#added.has(queue)
  }

  requestAdmission(queue: PartitionQueue): void {
    if (this.#implicitAdds) this.#announce()
    else if (!this.#added.has(queue)) this.#toAdd.add(queue)
  }

  /** Tells the coordinators the next thing that they need to know, if there is any. */
  advance(coordinators: Coordinators): void {
    if (this.#unknownForGood !== null) this.#listener.refused(this.#unknownForGood)
    else if (this.#toAdd.size > 0) this.#addPartitions(coordinators)
    else if (this.offsets.length === 0 || this.offsetHolds > 0) return
    else if (this.#implicitAdds || this.#groups.has(this.offsets[0].request.groupId)) this.#commitOffsets(coordinators)
    else this.#addGroup(coordinators)
  }

  #announce(): void {
    this.#announcedAt ??= { nowMs: this.#runtime.scheduler.nowMs, wallClockMs: this.#runtime.host.wallClockMs() }
  }

  readonly #inDoubt = (unanswered: boolean): void => {
    this.#announce()
    if (unanswered) this.doubts.unanswered('add')
  }

  /** A missing topic is retried, as it may be new, but only for as long as a record would wait for it. */
  readonly #judge = (response: PartitionErrorsResponse): number => {
    const { scheduler, settings } = this.#runtime
    const [unknown] = response.topics.flatMap(({ name: topic, partitions }) =>
      partitions
        .filter(({ errorCode }) => errorCode === UNKNOWN_TOPIC_OR_PARTITION)
        .map(({ partition }) => ({ topic, partition })),
    )
    if (unknown !== undefined) this.#listener.missing(unknown.topic)
    this.#unknownSinceMs = unknown === undefined ? null : (this.#unknownSinceMs ?? scheduler.nowMs)
    if (this.#unknownSinceMs !== null && scheduler.nowMs - this.#unknownSinceMs >= settings.unknownTopicTimeoutMs) {
      const message =
        `Topic ${unknown.topic}, or its partition ${unknown.partition}, has not existed for unknownTopicTimeoutMs ` +
        `(${settings.unknownTopicTimeoutMs}). Check the name and number, or create it.`
      this.#unknownForGood = new ProducerError('UNKNOWN_TOPIC', message, { retriable: true, ...unknown })
    }
    return worstErrorCode(response)
  }

  #addPartitions(coordinators: Coordinators): void {
    const queues = [...this.#toAdd]
    const byTopic = new Map(queues.map(({ topic }) => [topic.name, [] as number[]]))
    for (const { topic, partition } of queues) byTopic.get(topic.name)?.push(partition)
    const topics = Array.from(byTopic, ([name, partitions]) => ({ name, partitions }))
    coordinators.run(
      {
        to: { keyType: 'transaction', key: this.#transactionalId },
        api: ADD_PARTITIONS_TO_TXN,
        what: `to add ${topics.length === 1 ? `topic ${topics[0].name}` : `${topics.length} topics`} to the transaction`,
        request: { transactionalId: this.#transactionalId, identity: this.#identity, topics },
        errorCodeOf: this.#judge,
        succeeded: () => {
          this.#announce()
          for (const queue of queues) {
            this.#added.add(queue)
            this.#toAdd.delete(queue)
          }
          this.#listener.admitted()
        },
        refused: this.#listener.refused,
        inDoubt: this.#inDoubt,
      },
      true,
    )
  }

  #addGroup(coordinators: Coordinators): void {
    const { groupId } = this.offsets[0].request
    coordinators.run(
      {
        to: { keyType: 'transaction', key: this.#transactionalId },
        api: ADD_OFFSETS_TO_TXN,
        what: `to add group ${groupId} to the transaction`,
        request: { transactionalId: this.#transactionalId, identity: this.#identity, groupId },
        errorCodeOf: ({ errorCode }) => errorCode,
        succeeded: () => {
          this.#announce()
          this.#groups.add(groupId)
        },
        refused: this.#listener.refused,
        inDoubt: this.#inDoubt,
      },
      true,
    )
  }

  #commitOffsets(coordinators: Coordinators): void {
    const [pending] = this.offsets
    const { groupId, generationId, memberId, groupInstanceId } = pending.request
    const hasGroupMetadata = (generationId ?? -1) >= 0 || Boolean(memberId || groupInstanceId)
    if ([...this.#strayOffsets].some((stray) => contradicts(stray, pending.request))) {
      const message = `Earlier offsets of group ${groupId} went unanswered, and a late copy could undo these. Abort, and run the transaction again.`
      this.#listener.refused(new ProducerError('CONNECTION_FAILED', message, { retriable: true }))
      return
    }
    this.#announce()
    coordinators.run(
      {
        to: { keyType: 'group', key: groupId },
        api: TXN_OFFSET_COMMIT,
        // The broker infers the protocol from the version.
        minVersion: this.#implicitAdds ? 5 : hasGroupMetadata ? 3 : 0,
        maxVersion: this.#implicitAdds ? undefined : 4,
        what: `the offsets of group ${groupId}`,
        request: { ...pending.request, transactionalId: this.#transactionalId, identity: this.#identity },
        errorCodeOf: this.#judge,
        succeeded: () => {
          if (this.offsets[0] === pending) this.offsets.shift()?.done(null)
        },
        refused: this.#listener.refused,
        inDoubt: (unanswered) => {
          if (!unanswered) return
          this.doubts.unanswered('offsets')
          this.#strayOffsets.add(pending.request)
        },
      },
      true,
    )
  }
}

/** The request is all or nothing, so one partition's error speaks for all: a final one before a passing one. */
function worstErrorCode({ topics }: PartitionErrorsResponse): number {
  const all = topics.flatMap(({ partitions }) => partitions.map(({ errorCode }) => errorCode))
  const errors = all.filter((code) => code !== NONE)
  if (errors.length === 0) return all.length > 0 ? NONE : UNKNOWN_SERVER_ERROR
  const real = errors.filter((code) => code !== OPERATION_NOT_ATTEMPTED)
  return real.find((code) => !isRetriable(code)) ?? real[0] ?? OPERATION_NOT_ATTEMPTED
}

/** Offset commits have no sequence: within a transaction, the last to arrive wins. */
function contradicts(earlier: OffsetsRequest, later: OffsetsRequest): boolean {
  if (earlier.groupId !== later.groupId) return false
  return later.topics.some(({ name, partitions }) => {
    const before = earlier.topics.find((topic) => topic.name === name)?.partitions ?? []
    const offsets = new Map(before.map(({ partition, offset }) => [partition, offset]))
    return partitions.some(({ partition, offset }) => (offsets.get(partition) ?? offset) !== offset)
  })
}
