import { type Bytes, ProducerError, type Transaction } from '../../../index.ts'
import type { Context } from '../../context.ts'
import type { Move } from '../../storage/intent.ts'
import type { Chunk } from '../../storage/read.ts'
import { Watch } from '../../tasks.ts'
import { STUCK_MS } from '../forwarder.ts'
import { fieldsOf, isRecordsFault, toProducerRecord } from '../records.ts'
import type { ExactForwarder, Holder } from './forwarder.ts'

const READ_BYTES = 2 ** 20
const MIN_READ_BYTES = 16 * 1024
/** These only pass on the failure that is their `cause`. */
const WRAPPERS = ['FLUSH_FAILED', 'STOPPED', 'TRANSACTION_ABORTED']

interface Share {
  readonly chunks: Chunk[]
  records: number
}

/** The records of one transaction, from one topic or many. */
export class Round implements Holder {
  /** Set once it must abort. */
  failure: unknown = null
  bytes = 0
  readonly #context: Context
  readonly #transaction: Transaction<Bytes, Bytes>
  readonly #hasOthersWaiting: () => boolean
  readonly #shares = new Map<string, Share & { readonly forwarder: ExactForwarder }>()
  readonly #watch: Watch
  /** The topics that are to blame for the failure, with what each ran into. */
  readonly #stuck = new Map<ExactForwarder, unknown>()
  #refused: { readonly topic: string; readonly sequence: number } | null = null
  #isCancelled = false

  constructor(context: Context, transaction: Transaction<Bytes, Bytes>, hasOthersWaiting: () => boolean) {
    this.#context = context
    this.#transaction = transaction
    this.#hasOthersWaiting = hasOthersWaiting
    this.#watch = new Watch(context.clock)
  }

  get mayCommit(): boolean {
    return this.failure === null && !this.#isCancelled
  }

  get moves(): Move[] {
    return [...this.#shares].flatMap(([topic, { chunks }]) =>
      chunks.length === 0 ? [] : { topic, place: (chunks.at(-1) as Chunk).next },
    )
  }

  cancel(): void {
    this.#isCancelled = true
    this.#watch.changed()
  }

  /** Adds about `shareBytes` of the topic's records. It never rejects. */
  async take(forwarder: ExactForwarder, shareBytes: number): Promise<void> {
    const share = { forwarder, chunks: [], records: 0 }
    const endBytes = this.bytes + shareBytes
    this.#shares.set(forwarder.topic, share)
    try {
      await forwarder.lend(
        this,
        Math.max(MIN_READ_BYTES, Math.min(READ_BYTES, shareBytes)),
        async (chunk, sequences) => {
          await this.#send(forwarder.topic, share, chunk, sequences)
          return this.mayCommit && this.bytes < endBytes
        },
      )
    } catch (error) {
      // The disk failed. What was read before that is whole, and may commit.
      forwarder.stuck(error)
    }
  }

  /** Waits until the brokers have every record, or the round has failed. */
  flush(): Promise<void> {
    return this.#waitFor(this.#transaction.flush())
  }

  /** After the abort: tells the topic that is at fault. Returns false if none can be named. */
  async blame(failure: unknown): Promise<boolean> {
    for (const [forwarder, error] of this.#stuck) forwarder.stuck(error)
    if (this.#stuck.size > 0) return true
    const error = rootOf(failure)
    const share = this.#shares.get(this.#refused?.topic ?? error.topic ?? '')
    if (share === undefined || error.code === 'BUFFER_FULL') return false
    const { forwarder, chunks, records } = share
    const sequence = this.#refused?.sequence ?? error.context
    const chunk = typeof sequence === 'number' ? chunks.find(({ next }) => sequence < next.sequence) : undefined
    if (chunk === undefined || !isRecordsFault(error, () => fieldsOf(chunk, sequence as number))) forwarder.stuck(error)
    // In a transaction a batch with an invalid record fails whole. One that is too large is split, unless it is in doubt.
    else if (
      this.#refused === null &&
      records > 1 &&
      !(error.code === 'RECORD_TOO_LARGE' && error.outcome === 'not-written')
    ) {
      forwarder.narrow(records >> 1)
    } else await forwarder.refused(chunk, sequence as number, error).catch((cause) => forwarder.stuck(cause))
    return true
  }

  async #send(topic: string, share: Share, chunk: Chunk, sequences: readonly number[]): Promise<void> {
    const { idHeader } = this.#context.settings
    share.chunks.push(chunk)
    share.records += sequences.length
    this.bytes += chunk.run.bytes.length
    for (let index = 0; index < sequences.length && this.mayCommit; index++) {
      const sequence = sequences[index]
      try {
        if (this.#transaction.write(toProducerRecord(topic, chunk, sequence, idHeader))) continue
      } catch (thrown) {
        const error = thrown as ProducerError
        if (isRecordsFault(error, () => fieldsOf(chunk, sequence))) this.#refused = { topic, sequence }
        this.failure ??= error
        return
      }
      await this.#waitFor(this.#transaction.drained(topic))
    }
  }

  async #waitFor(promise: Promise<void>): Promise<void> {
    let isSettled = false
    promise
      .catch((error) => {
        if (!this.#isCancelled) this.failure ??= error
      })
      .then(() => {
        isSettled = true
        this.#watch.changed()
      })
    const isOver = (): boolean => isSettled || !this.mayCommit
    for (await this.#watch.until(isOver, STUCK_MS); !isOver(); await this.#watch.until(isOver, STUCK_MS))
      this.#findStuck()
  }

  /** Gives the round up if some topics have a fault, and others could go on without them. */
  #findStuck(): void {
    const { producer } = this.#context.settings
    const { topics } = producer.stats()
    const stuck = [...this.#shares].flatMap(([topic, { forwarder }]) => {
      const fault = Object.hasOwn(topics, topic) ? topics[topic].fault : null
      return fault === null
        ? []
        : {
            forwarder,
            error: new ProducerError(fault.code, fault.message, {
              topic,
              retriable: true,
              kafkaCode: fault.kafkaCode ?? undefined,
            }),
          }
    })
    if (stuck.length === 0 || producer.state === 'offline') return
    if (stuck.length === this.#shares.size && !this.#hasOthersWaiting()) return
    for (const { forwarder, error } of stuck) this.#stuck.set(forwarder, error)
    this.failure = stuck[0].error
  }
}

export function rootOf(thrown: unknown): ProducerError {
  let error = thrown as ProducerError
  while (WRAPPERS.includes(error.code) && (error.cause as Error | undefined)?.name === 'ProducerError')
    error = error.cause as ProducerError
  return error
}
