import type { BrokerEndpoint } from '../../../protocol/api/api.ts'
import { FETCH, type FetchedPartition } from '../../../protocol/api/fetch.ts'
import * as Kafka from '../../../protocol/error-codes.ts'
import { readStoredBatches, readStoredRecords, type StoredRecord } from '../../../protocol/stored-records.ts'
import { type AdminSession, Description } from '../../admin/index.ts'
import { messageOf, ProducerError } from '../../api/errors.ts'
import { brokerError } from '../../core/engine.ts'
import { type Bounds, byLeader, listBounds, type NewSession } from '../cluster.ts'
import { CommandError, EXIT } from '../exit.ts'
import type { Terminal } from '../terminal.ts'

/** What is left to read of one partition. The reader moves `offset`. */
export interface Range {
  readonly partition: number
  offset: number
  readonly end: number
}

export interface TailedRecord extends StoredRecord {
  readonly partition: number
}

/** For all leaders together. A single batch that is larger still comes whole. */
const MAX_ROUND_BYTES = 4 * 1024 * 1024
const MAX_PARTITION_BYTES = 1024 * 1024
const IDLE_WAIT_MS = 250

type Answer = readonly [Range, FetchedPartition]

/** Reads one topic from its leaders, in rounds of one Fetch to each. */
export class TopicReader {
  readonly #newSession: NewSession
  readonly #topic: string
  readonly #isCommitted: boolean
  readonly #terminal: Terminal
  /** `null` after a fault, as the leaders may have moved. */
  #description: Description | null = null
  #rounds = 0
  #wasIdle = false

  constructor(newSession: NewSession, topic: string, isCommitted: boolean, terminal: Terminal) {
    this.#newSession = newSession
    this.#topic = topic
    this.#isCommitted = isCommitted
    this.#terminal = terminal
  }

  bounds(partitions: readonly number[]): Promise<Bounds[]> {
    return this.#retrying((session, description) => listBounds(session, description, this.#topic, partitions))
  }

  /** Asks anew. */
  shape(): Promise<{ topicId: string | null; partitionCount: number }> {
    this.#description = null
    return this.#retrying(async (_, description) => {
      const { topicId, partitions } = description.topic(this.#topic)
      return { topicId, partitionCount: partitions.length }
    })
  }

  /** Reads the ranges to their ends. Each round's records must be taken before the next is asked for. */
  async *read(ranges: readonly Range[]): AsyncGenerator<Iterable<TailedRecord>> {
    while (ranges.some(isUnread)) yield await this.round(ranges.filter(isUnread))
  }

  /** Records are decoded as they are taken, so that only one batch is decompressed at a time. */
  async round(ranges: readonly Range[]): Promise<Iterable<TailedRecord>> {
    // A broker fills its answer in the order of the request, so each partition takes a turn at the front.
    const turn = this.#rounds++ % ranges.length
    const inTurn = [...ranges.slice(turn), ...ranges.slice(0, turn)]
    const answers = await this.#retrying(async (session, description) => {
      const led = byLeader(description, this.#topic, inTurn)
      const maxBytes = Math.ceil(MAX_ROUND_BYTES / led.size)
      const all = await Promise.all(Array.from(led, ([to, its]) => this.#fetch(session, to, its, maxBytes)))
      const useful = all.flat().filter(([, { records, errorCode }]) => records.length > 0 || errorCode !== Kafka.NONE)
      this.#wasIdle = useful.length === 0
      if (this.#wasIdle && Number.isFinite(ranges[0].end)) throw this.#withheld(ranges[0])
      return useful
    })
    const strayed = answers.filter(([, { errorCode }]) => errorCode === Kafka.OFFSET_OUT_OF_RANGE)
    if (strayed.length > 0) await this.#bringBack(strayed.map(([range]) => range))
    return this.#decode(answers)
  }

  #retrying<Result>(attempt: (session: AdminSession, description: Description) => Promise<Result>): Promise<Result> {
    const session = this.#newSession()
    return session.retrying(async () => {
      const description = this.#description ?? (await Description.of(session, [this.#topic]))
      this.#description = null
      const result = await attempt(session, description)
      this.#description = description
      return result
    })
  }

  async #fetch(session: AdminSession, to: BrokerEndpoint, ranges: Range[], maxBytes: number): Promise<Answer[]> {
    const topic = this.#topic
    const partitions = ranges.map(({ partition, offset }) => ({
      partition,
      offset: BigInt(offset),
      maxBytes: MAX_PARTITION_BYTES,
    }))
    const request = {
      maxWaitMs: this.#wasIdle ? Math.floor(Math.min(IDLE_WAIT_MS, session.timeLeftMs / 2)) : 0,
      minBytes: 1,
      maxBytes,
      readCommitted: this.#isCommitted,
      topics: [{ name: topic, partitions }],
    }
    const { response, broker } = await session.ask({ api: FETCH, request, to })
    const fetched = response.topics[0]?.partitions ?? []
    for (const { errorCode } of [response, ...fetched]) {
      if (errorCode === Kafka.NONE || errorCode === Kafka.OFFSET_OUT_OF_RANGE) continue
      const remedy = errorCode === Kafka.TOPIC_AUTHORIZATION_FAILED ? 'Grant this principal Read on the topic.' : ''
      throw brokerError(broker, `to read topic ${topic}`, errorCode, null, remedy)
    }
    const byPartition = new Map(fetched.map((each) => [each.partition, each]))
    return ranges.flatMap((range) => {
      const answer = byPartition.get(range.partition)
      return answer === undefined ? [] : [[range, answer] as const]
    })
  }

  /** As under a quota, from tiered storage, or from a new leader that has yet to catch up. */
  #withheld({ partition, offset, end }: Range): ProducerError {
    const message = `Partition ${partition} of ${this.#topic} ends at offset ${end}, but gives no records from ${offset}.`
    return new ProducerError('BROKER_REFUSED', message, { retriable: true })
  }

  async #bringBack(ranges: readonly Range[]): Promise<void> {
    const bounds = await this.bounds(ranges.map(({ partition }) => partition))
    for (const [index, range] of ranges.entries()) {
      const { partition, start, end } = bounds[index]
      if (range.offset < start) {
        const gone = `offsets ${range.offset} to ${start - 1}`
        this.#terminal.warn(`In partition ${partition}, ${gone} were deleted before they could be read.`)
        range.offset = start
      } else if (range.offset > end) {
        this.#terminal.warn(`Partition ${partition} was cut back from offset ${range.offset} to ${end}.`)
        range.offset = Number.isFinite(range.end) ? range.end : end
      }
    }
  }

  *#decode(answers: readonly Answer[]): Generator<TailedRecord> {
    for (const [range, fetched] of answers) {
      const { partition } = range
      for (const batch of readStoredBatches(fetched)) {
        const { baseOffset, endOffset } = batch.header
        try {
          for (const record of batch.isHidden || baseOffset >= range.end ? [] : readStoredRecords(batch)) {
            if (record.offset >= range.offset && record.offset < range.end) yield { partition, ...record }
          }
        } catch (error) {
          const what = `The batch at offset ${baseOffset} of partition ${partition} cannot be read: ${messageOf(error)}.`
          throw new CommandError(EXIT.badInput, `${what} To go on after it: -p ${partition} --offset ${endOffset}`)
        }
        range.offset = Math.max(range.offset, Math.min(Number(endOffset), range.end))
      }
    }
  }
}

function isUnread({ offset, end }: Range): boolean {
  return offset < end
}
