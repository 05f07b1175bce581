import { ADD_OFFSETS_TO_TXN } from '../../protocol/api/add-offsets-to-txn.ts'
import { ADD_PARTITIONS_TO_TXN } from '../../protocol/api/add-partitions-to-txn.ts'
import type { Api, PartitionErrorsResponse, ProducerIdentity } from '../../protocol/api/api.ts'
import { API_VERSIONS } from '../../protocol/api/api-versions.ts'
import { END_TXN } from '../../protocol/api/end-txn.ts'
import { INIT_PRODUCER_ID } from '../../protocol/api/init-producer-id.ts'
import { PRODUCE } from '../../protocol/api/produce.ts'
import { TXN_OFFSET_COMMIT } from '../../protocol/api/txn-offset-commit.ts'
import { errorName, NONE, UNKNOWN_SERVER_ERROR } from '../../protocol/error-codes.ts'
import type { Answer } from './apis.ts'
import { buildBatch } from './batch.ts'
import type { CoordinatorKey } from './client.ts'
import { SOFTWARE } from './connection.ts'
import type { Partition } from './topics.ts'
import { produceVersion, type Trial } from './trial.ts'
import { Unsupported } from './verdict.ts'

/** The broker tells the protocols apart by the versions of these requests, so v1 must stay below them (KIP-890). */
const FIRST_V2 = { produce: 12, endTxn: 5, txnOffsetCommit: 5 }

/** Long enough for any check. */
export const TRANSACTION_TIMEOUT_MS = 60_000

/** The transaction protocol. */
export type Protocol = 1 | 2

/** A transactional producer with no safeguards: it goes on sending after it has been fenced. */
export class Transactor {
  readonly transactionalId: string
  identity: ProducerIdentity = { id: -1n, epoch: -1 }
  readonly #trial: Trial
  readonly #protocol: Protocol
  readonly #key: CoordinatorKey
  readonly #sequences = new Map<Partition, number>()

  constructor(trial: Trial, protocol: Protocol, transactionalId: string = trial.uniqueName()) {
    this.transactionalId = transactionalId
    this.#trial = trial
    this.#protocol = protocol
    this.#key = { key: transactionalId, keyType: 'transaction' }
  }

  /** Takes the transactional id, fencing whoever had it. */
  async start(timeoutMs: number = TRANSACTION_TIMEOUT_MS): Promise<this> {
    if (this.#protocol === 2) await this.#requireV2()
    succeed('InitProducerId', await this.init(timeoutMs, null))
    return this
  }

  /** Sends InitProducerId and gives the name of its error. With `current` it asks for the next epoch. */
  async init(transactionTimeoutMs: number, current: ProducerIdentity | null): Promise<string> {
    const request = { transactionalId: this.transactionalId, transactionTimeoutMs, current }
    const { errorCode, identity } = await this.#trial.client.coordinate(this.#key, INIT_PRODUCER_ID, request)
    if (errorCode === NONE) this.#adopt(identity)
    return errorName(errorCode)
  }

  /** Adds the partition to the transaction and writes a value that the check builds on. */
  async write(partition: Partition, value: string): Promise<void> {
    if (this.#protocol === 1) {
      const request = { ...this.#fields(), topics: [{ name: partition.topic, partitions: [partition.partition] }] }
      const { errorCode } = await this.#trial.client.coordinate(this.#key, withOneError(ADD_PARTITIONS_TO_TXN), request)
      succeed('AddPartitionsToTxn', errorName(errorCode))
    }
    const outcome = await this.produce(partition, value)
    if (typeof outcome === 'string') succeed('A transactional Produce', outcome)
  }

  /** Sends only the Produce request, and gives the offset or the name of the error. */
  async produce(
    partition: Partition,
    value: string,
    producer: ProducerIdentity = this.identity,
  ): Promise<number | string> {
    const sequence = this.#sequences.get(partition) ?? 0
    const leader = await this.#trial.client.connection(partition.leader)
    const version =
      this.#protocol === 1 ? leader.version(PRODUCE, FIRST_V2.produce - 1) : produceVersion(leader, partition)
    const batch = buildBatch([value], { producer, sequence, transactional: true })
    const outcome = await this.#trial.outcome(partition, batch, { transactionalId: this.transactionalId, version })
    if (typeof outcome === 'number') this.#sequences.set(partition, sequence + 1)
    return outcome
  }

  /** Adds a group's offset for the partition to the transaction. */
  async sendOffset(groupId: string, { topic, partition }: Partition, offset: number): Promise<void> {
    const { client } = this.#trial
    const fields = { ...this.#fields(), groupId }
    if (this.#protocol === 1) {
      succeed('AddOffsetsToTxn', errorName((await client.coordinate(this.#key, ADD_OFFSETS_TO_TXN, fields)).errorCode))
    }
    const request = { ...fields, topics: [{ name: topic, partitions: [{ partition, offset: BigInt(offset) }] }] }
    const group: CoordinatorKey = { key: groupId, keyType: 'group' }
    const maxVersion = this.#cap(FIRST_V2.txnOffsetCommit)
    const { errorCode } = await client.coordinate(group, withOneError(TXN_OFFSET_COMMIT), request, maxVersion)
    succeed('TxnOffsetCommit', errorName(errorCode))
  }

  /** Sends EndTxn and gives the name of its error. */
  async end(decision: 'commit' | 'abort', identity: ProducerIdentity = this.identity): Promise<string> {
    const request = { transactionalId: this.transactionalId, identity, commit: decision === 'commit' }
    const response = await this.#trial.client.coordinate(this.#key, END_TXN, request, this.#cap(FIRST_V2.endTxn))
    if (response.errorCode === NONE && response.identity) this.#adopt(response.identity)
    return errorName(response.errorCode)
  }

  #fields(): { transactionalId: string; identity: ProducerIdentity } {
    return { transactionalId: this.transactionalId, identity: this.identity }
  }

  #cap(firstV2Version: number): number {
    return this.#protocol === 1 ? firstV2Version - 1 : firstV2Version
  }

  #adopt(identity: ProducerIdentity): void {
    this.identity = identity
    this.#sequences.clear()
  }

  async #requireV2(): Promise<void> {
    const { finalizedFeatures } = await (await this.#trial.client.connection()).call(API_VERSIONS, SOFTWARE)
    const level = finalizedFeatures.get('transaction.version')
    if ((level ?? 0) < 2) throw new Unsupported('transaction.version 2', `transaction.version is ${level ?? 'not set'}`)
  }
}

function succeed(what: string, error: string): void {
  if (error !== 'NONE') throw new Error(`${what} failed with ${error}`)
}

/** The same API, for a request about one partition, whose error stands for the whole response. */
function withOneError<Request>(api: Api<Request, PartitionErrorsResponse>): Api<Request, Answer> {
  return {
    ...api,
    decode(reader, version) {
      const { throttleTimeMs, topics } = api.decode(reader, version)
      return { throttleTimeMs, errorCode: topics[0]?.partitions[0]?.errorCode ?? UNKNOWN_SERVER_ERROR }
    },
  }
}
