import { randomBytes } from 'node:crypto'
import {
  FIRST_TOPIC_ID_VERSION,
  PRODUCE,
  type ProducePartitionResponse,
  type ProduceRequest,
} from '../../protocol/api/produce.ts'
import {
  CONCURRENT_TRANSACTIONS,
  COORDINATOR_LOAD_IN_PROGRESS,
  errorName,
  NONE,
  NOT_ENOUGH_REPLICAS,
} from '../../protocol/error-codes.ts'
import { buildBatch, type RecordSpec } from './batch.ts'
import type { Client } from './client.ts'
import { type Connection, ConnectionClosed } from './connection.ts'
import { readLog } from './log.ts'
import { createTopic, type Partition } from './topics.ts'
import type { Findings } from './verdict.ts'

const PRODUCE_TIMEOUT_MS = 15_000
/** These say that nothing was written and that the cluster is still settling. No check expects them. */
const SETTLING = [CONCURRENT_TRANSACTIONS, COORDINATOR_LOAD_IN_PROGRESS, NOT_ENOUGH_REPLICAS]

/** Every topic, transactional id and group of the suite begins with this. */
export const NAME_PREFIX = 'millrace-conformance-'

/** Stands for an error's name when the broker hung up instead. */
export const CLOSED = 'CONNECTION_CLOSED'

/** One rule that a broker should keep. */
export interface Check {
  /** As `group.rule`. Stable, for use in filters and reports. */
  name: string
  /** The rule, as a sentence. */
  rule: string
  run(trial: Trial): Promise<void>
}

export function check(name: string, rule: string, run: Check['run']): Check {
  return { name, rule, run }
}

/** How to send a Produce request. By default it has `acks=-1` and the highest version that can be used. */
export interface ProduceOptions {
  acks?: number
  version?: number
  transactionalId?: string
  connection?: Connection
}

/** A batch for a partition. */
export type Write = readonly [Partition, Uint8Array]

/** One run of one check: what it can do to the cluster, and what it has found. */
export class Trial {
  readonly client: Client
  readonly #findings: Findings
  readonly #topicsMade: string[]

  /** Each topic's name is added to `topicsMade` before the topic can exist. */
  constructor(client: Client, findings: Findings, topicsMade: string[]) {
    this.client = client
    this.#findings = findings
    this.#topicsMade = topicsMade
  }

  /** A name that nothing has yet. */
  uniqueName(): string {
    return NAME_PREFIX + randomBytes(8).toString('hex')
  }

  /** A name that is deleted after the check, should the broker make a topic of it. */
  unusedTopicName(): string {
    const name = this.uniqueName()
    this.#topicsMade.push(name)
    return name
  }

  /** The partitions of a new topic. */
  topic(partitions: number, configs: Record<string, string> = {}): Promise<Partition[]> {
    const name = this.uniqueName()
    return createTopic(this.client, { name, partitions, configs }, () => this.#topicsMade.push(name))
  }

  /** The only partition of a new topic. */
  async partition(configs?: Record<string, string>): Promise<Partition> {
    return (await this.topic(1, configs))[0]
  }

  /** Notes whether `actual` is one of `allowed`. */
  expect(subject: string, actual: unknown, ...allowed: unknown[]): void {
    this.#findings.compare(subject, actual, ...allowed)
  }

  /** Sends one request to the first partition's leader, and gives the answers in the order of `writes`. */
  async produceMany(writes: readonly Write[], options: ProduceOptions = {}): Promise<ProducePartitionResponse[]> {
    const connection = options.connection ?? (await this.client.connection(writes[0][0].leader))
    const version = options.version ?? produceVersion(connection, writes[0][0])
    const { topics } = await connection.call(PRODUCE, produceRequest(writes, options), version)
    return writes.map(([{ topic, topicId, partition }]) => {
      const answer = topics
        .filter((answered) => (answered.name === null ? answered.topicId === topicId : answered.name === topic))
        .flatMap(({ partitions }) => partitions)
        .find((answered) => answered.partition === partition)
      if (!answer) throw new Error(`the Produce response says nothing of partition ${partition} of the topic`)
      return answer
    })
  }

  /** Sends one batch and gives the broker's answer. */
  produce(partition: Partition, batch: Uint8Array, options?: ProduceOptions): Promise<ProducePartitionResponse> {
    const attempt = async (): Promise<ProducePartitionResponse> =>
      (await this.produceMany([[partition, batch]], options))[0]
    return this.client.retry('Produce', attempt, (errorCode) => SETTLING.includes(errorCode))
  }

  /** Sends one batch and gives its offset, or else the name of the error, or {@link CLOSED}. */
  async outcome(partition: Partition, batch: Uint8Array, options?: ProduceOptions): Promise<number | string> {
    try {
      return outcomeOf(await this.produce(partition, batch, options))
    } catch (error) {
      if (error instanceof ConnectionClosed) return CLOSED
      throw error
    }
  }

  /** Stores records that the check builds on. */
  async store(partition: Partition, records: readonly RecordSpec[]): Promise<void> {
    const { errorCode } = await this.produce(partition, buildBatch(records))
    if (errorCode !== NONE) throw new Error(`a plain batch was refused with ${errorName(errorCode)}`)
  }

  /**
   * Expects exactly these values in the partition. A last record is stored first and must follow them, so a broker
   * that is merely slow to show a wrong write does not pass.
   */
  async expectLog(partition: Partition, values: readonly string[]): Promise<void> {
    await this.store(partition, [{ key: 'end', value: 'end' }])
    const { records } = await readLog(this.client, partition)
    this.expect(
      'log',
      records.map(({ value }) => value),
      [...values, 'end'],
    )
  }
}

/** The offset of a stored batch, or the name of the error. */
export function outcomeOf({ errorCode, baseOffset }: ProducePartitionResponse): number | string {
  return errorCode === NONE ? Number(baseOffset) : errorName(errorCode)
}

/** The highest version that can address the partition. */
export function produceVersion(connection: Connection, { topicId }: Partition): number {
  return connection.version(PRODUCE, topicId === null ? FIRST_TOPIC_ID_VERSION - 1 : PRODUCE.maxVersion)
}

export function produceRequest(
  writes: readonly Write[],
  { acks = -1, transactionalId }: ProduceOptions,
): ProduceRequest {
  const topicIds = new Map(writes.map(([{ topic, topicId }]) => [topic, topicId]))
  const topics = [...topicIds].map(([name, topicId]) => ({
    name,
    topicId,
    partitions: writes
      .filter(([{ topic }]) => topic === name)
      .map(([{ partition }, records]) => ({ partition, records })),
  }))
  return { transactionalId: transactionalId ?? null, acks, timeoutMs: PRODUCE_TIMEOUT_MS, topics }
}
