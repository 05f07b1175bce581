import { AsyncLocalStorage } from 'node:async_hooks'
import type { CommittedOffset } from '../protocol/api/txn-offset-commit.ts'
import { OptionReader } from './config/check.ts'
import { faultInTopicName } from './config/settings.ts'
import type { OffsetsRequest } from './delivery/open-transaction.ts'
import type { Done, TransactionManager } from './delivery/transaction-manager.ts'
import { invalidConfig, ProducerError, withDetails } from './errors.ts'
import type { Bytes } from './records.ts'
import { closedError } from './scopes/hub.ts'
import type { Intake } from './scopes/intake.ts'
import { IntakeScope, type Scope } from './scopes/scope.ts'

const MAX_INT32 = 2 ** 31 - 1

/** How far one partition has been consumed. */
export interface ConsumedOffset {
  /** The topic that was consumed. */
  topic: string
  /** The partition that was consumed. */
  partition: number
  /** The next offset to read, which is the last one processed plus one. A bigint or a decimal string. */
  nextOffset: bigint | string
  /** The leader epoch of the last record processed, if the consumer gives it. */
  leaderEpoch?: number | undefined
  /** Text to store with the offset. */
  metadata?: string | undefined
}

/** Consumer offsets that commit or abort with a transaction. */
export interface TransactionOffsets {
  /** The consumer group. */
  groupId: string
  /** One for each partition. */
  offsets: readonly ConsumedOffset[]
  /** With `memberId`, has the broker refuse the offsets of a consumer that has lost its partitions (KIP-447). */
  generationId?: number | undefined
  /** The consumer's member id. */
  memberId?: string | undefined
  /** The consumer's static id, if it has one. */
  groupInstanceId?: string | null | undefined
}

/** One transaction: a `'stop'` scope whose records become visible together or not at all. Deliveries are provisional until the commit. */
export interface Transaction<Key = Bytes, Value = Bytes> extends Scope<Key, Value> {
  /** False once `commit` or `abort` has been called. */
  readonly isActive: boolean
  /** Adds consumer offsets to the transaction. If that fails, it can only abort. */
  sendOffsets(offsets: TransactionOffsets): Promise<void>
  /** Delivers what is pending and commits. If anything in it failed, it aborts. A rejection's `outcome` is `'aborted'` or `'unknown'`. */
  commit(): Promise<void>
  /** Drops what is pending and aborts. After a commit that ended as `'aborted'` there is nothing left to do, and it resolves. */
  abort(): Promise<void>
}

function promised(start: (done: Done) => void): Promise<void> {
  return new Promise((resolve, reject) => start((error) => (error === null ? resolve() : reject(error))))
}

function alreadyEnded(): ProducerError {
  return new ProducerError('INVALID_STATE', 'This transaction has ended. Begin a new one.', { outcome: 'not-written' })
}

class OpenScope<Key, Value> extends IntakeScope<Key, Value> implements Transaction<Key, Value> {
  readonly #intake: Intake
  readonly #manager: TransactionManager
  readonly #onEnded: () => void
  #ending: { commit: boolean; result: Promise<void> } | null = null

  constructor(intake: Intake, manager: TransactionManager, onEnded: () => void) {
    super(intake)
    this.#intake = intake
    this.#manager = manager
    this.#onEnded = onEnded
  }

  get isActive(): boolean {
    return this.#ending === null
  }

  async sendOffsets(offsets: TransactionOffsets): Promise<void> {
    if (!this.isActive) throw alreadyEnded()
    let request: OffsetsRequest
    try {
      request = toOffsetsRequest(offsets)
    } catch (error) {
      // Output must not commit without the offsets that were meant to go with it.
      this.#manager.fail(error as ProducerError)
      throw error
    }
    if (request.topics.length > 0) await promised((done) => this.#manager.sendOffsets(request, done))
  }

  async commit(): Promise<void> {
    if (this.#ending?.commit === false) {
      throw new ProducerError('TRANSACTION_ABORTED', 'The transaction was aborted, so it cannot commit.', {
        outcome: 'aborted',
      })
    }
    return this.#end(true)
  }

  async abort(): Promise<void> {
    if (!this.#ending?.commit) return this.#end(false)
    const error = await this.#ending.result.then(
      () => null,
      (thrown: ProducerError) => thrown,
    )
    if (error === null) throw new ProducerError('INVALID_STATE', 'The transaction has committed, so it cannot abort.')
    if (error.outcome !== 'aborted') throw error
  }

  /** Waits for the commit or abort that was called. */
  ended(): Promise<void> {
    return this.#end(true)
  }

  #end(commit: boolean): Promise<void> {
    if (this.#ending === null) {
      this.#intake.end(alreadyEnded())
      this.#ending = { commit, result: promised((done) => this.#manager.end(commit, done)).finally(this.#onEnded) }
    }
    return this.#ending.result
  }
}

/** Runs a producer's transactions in turn. */
export class Transactions<Key, Value> {
  readonly #root: Intake
  readonly #manager: TransactionManager
  readonly #enclosing = new AsyncLocalStorage<OpenScope<Key, Value>>()
  #lastTurn: Promise<void> = Promise.resolve()
  #current: OpenScope<Key, Value> | null = null

  constructor(root: Intake, manager: TransactionManager) {
    this.#root = root
    this.#manager = manager
  }

  async init(): Promise<void> {
    this.#refuseIfClosed()
    await promised((done) => this.#manager.whenReady(done))
  }

  async begin(): Promise<OpenScope<Key, Value>> {
    if (this.#enclosing.getStore()?.isActive) {
      const message =
        'A transaction cannot begin inside another, as each would wait for the other. Use the one that is open.'
      throw new ProducerError('INVALID_STATE', message)
    }
    const previous = this.#lastTurn
    let endTurn = (): void => {}
    this.#lastTurn = new Promise((resolve) => {
      endTurn = resolve
    })
    try {
      await previous
      await this.init()
      this.#refuseIfClosed()
      this.#manager.begin()
    } catch (error) {
      endTurn()
      throw error
    }
    const intake = this.#root.makePrivate({ stopped: (error) => this.#manager.fail(error) })
    intake.inTransaction = true
    this.#current = new OpenScope(intake, this.#manager, () => {
      this.#current = null
      endTurn()
    })
    return this.#current
  }

  async run<Result>(body: (transaction: Transaction<Key, Value>) => Result): Promise<Awaited<Result>> {
    if (typeof body !== 'function')
      throw invalidConfig('transaction takes a function. For a handle, use beginTransaction.')
    const transaction = await this.begin()
    let result: Awaited<Result>
    try {
      result = await this.#enclosing.run(transaction, body, transaction)
    } catch (thrown) {
      const abortError = await transaction.abort().catch((error: ProducerError) => error)
      // A record that failed because the producer is fenced says less than the fencing does.
      throw thrown instanceof ProducerError && abortError?.code === 'FENCED' ? abortError : thrown
    }
    await transaction.ended()
    const { phase } = this.#root.hub
    if (phase !== 'open' && this.#abortedByClose === transaction)
      throw withDetails(closedError(), { outcome: 'aborted' })
    return result
  }

  #abortedByClose: OpenScope<Key, Value> | null = null

  /** Aborts the open transaction, or waits for its end if that has been called. The outcome is its owner's to hear. */
  async close(): Promise<void> {
    const transaction = this.#current
    if (transaction?.isActive) this.#abortedByClose = transaction
    await (transaction?.isActive ? transaction.abort() : transaction?.ended())?.catch(() => {})
    this.#enclosing.disable()
  }

  #refuseIfClosed(): void {
    if (this.#root.hub.phase !== 'open') throw closedError()
  }
}

function toOffsetsRequest(offsets: unknown): OffsetsRequest {
  const read = new OptionReader(offsets, '', ['groupId', 'offsets', 'generationId', 'memberId', 'groupInstanceId'])
  const groupId = read.string('groupId', null, 1) ?? read.refuse('groupId', 'a string')
  const generationId = read.integer('generationId', undefined, -1, MAX_INT32)
  const memberId = read.string('memberId', undefined, 0)
  const groupInstanceId =
    read.raw('groupInstanceId') === null ? undefined : read.string('groupInstanceId', undefined, 1)
  if ((generationId ?? -1) > 0 && !memberId)
    throw invalidConfig("generationId needs the consumer's memberId beside it.")
  const list = read.raw('offsets')
  if (!Array.isArray(list)) return read.refuse('offsets', 'an array of { topic, partition, nextOffset }')
  const byTopic = new Map<string, CommittedOffset[]>()
  for (const [index, entry] of list.entries()) {
    const advice = { offset: 'Did you mean nextOffset, the last offset processed plus one?' }
    const each = new OptionReader(
      entry,
      `offsets[${index}]`,
      ['topic', 'partition', 'nextOffset', 'leaderEpoch', 'metadata'],
      advice,
    )
    const topic = each.string('topic', '', 1)
    if (faultInTopicName(topic) !== null) each.refuse('topic', "a topic's name")
    const next = each.raw('nextOffset')
    const offset =
      (typeof next === 'string' && /^\d{1,19}$/.test(next)) || Number.isSafeInteger(next)
        ? BigInt(next as string)
        : next
    if (typeof offset !== 'bigint' || offset < 0n || offset >= 2n ** 63n)
      each.refuse('nextOffset', 'a bigint or a decimal string, from 0')
    const partitions = byTopic.get(topic) ?? []
    byTopic.set(topic, partitions)
    partitions.push({
      partition: each.integer('partition', null, 0, MAX_INT32) ?? each.refuse('partition', 'a whole number'),
      offset: offset as bigint,
      leaderEpoch: each.integer('leaderEpoch', undefined, -1, MAX_INT32),
      metadata: each.string('metadata', undefined, 0),
    })
  }
  const topics = Array.from(byTopic, ([name, partitions]) => ({ name, partitions }))
  return { groupId, generationId, memberId, groupInstanceId, topics }
}
