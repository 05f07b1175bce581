import { AsyncLocalStorage } from 'node:async_hooks'
import { closedError, invalidConfig, ProducerError, withDetails } from '../api/errors.ts'
import type { Serializers } from '../api/options.ts'
import { OptionReader } from '../config/option-reader.ts'
import type { Ending, OffsetsRequest, TransactionManager } from '../core/engine.ts'
import type { ProducerScope, ScopeSettings } from '../producer/producer-scope.ts'
import { toScopeSettings } from '../producer/scope.ts'
import { checkName } from './checkpoint-store.ts'
import { Checkpoints } from './checkpoints.ts'
import { TransactionReports } from './reports.ts'
import { promised, type Transaction, TransactionScope } from './transaction-scope.ts'
import { Turns } from './turns.ts'

export type { ConsumedOffset, TransactionOffsets } from './consumed-offsets.ts'
export type { Transaction }

/** The options of `beginTransaction`. */
export interface TransactionOptions<Key, Value> {
  /** A deadline for this transaction's records in place of their topic's. */
  deliveryTimeoutMs?: number | undefined
  /** In place of the producer's. */
  serializers?: Serializers<Key, Value> | undefined
}

/** Runs a producer's transactions in turn. */
export class Transactions<Key, Value> {
  readonly #root: ProducerScope
  readonly #manager: TransactionManager
  readonly #turns: Turns
  readonly #checkpoints: Checkpoints
  readonly #enclosing = new AsyncLocalStorage<TransactionScope<Key, Value>>()
  #current: TransactionScope<Key, Value> | null = null
  #abortedByClose: TransactionScope<Key, Value> | null = null
  /** A transaction whose end has been called, and whose reports wait for its result. */
  #unreported: { readonly ending: Ending; readonly reports: TransactionReports } | null = null

  constructor(root: ProducerScope, manager: TransactionManager) {
    this.#root = root
    this.#manager = manager
    this.#turns = new Turns(root.lifecycle.engine)
    this.#checkpoints = new Checkpoints(root.lifecycle, manager, () => this.#beginInTurn(root.settings))
  }

  /** Fences a predecessor, and waits for a commit or abort of our own. After that, only an open transaction is undecided. */
  async settle(): Promise<void> {
    if (this.#current?.isActive === false) await this.#current.ended().catch(() => {})
    await this.init()
  }

  /** The group's offsets in our own last commit, if it had any. */
  lastCommitted(groupId: string): OffsetsRequest | undefined {
    return this.#checkpoints.lastCommitted.find((request) => request.groupId === groupId)
  }

  async lastCheckpoint(name: string, options: unknown): Promise<string | null> {
    checkName(name)
    const isRequired = new OptionReader(options, '', ['required']).boolean('required', false)
    await this.settle()
    const value = await this.#checkpoints.read(name, this.#current === null)
    if (value !== null || !isRequired) return value
    const message =
      `Transactional id ${this.#root.lifecycle.engine.settings.transactionalId} has no checkpoint ${name}. It was never committed, ` +
      "has expired after the brokers' offsets.retention.minutes, or was deleted. Find out where to resume, and commit that."
    throw new ProducerError('INVALID_STATE', message)
  }

  async init(): Promise<void> {
    this.#refuseIfClosed()
    await promised((done) => this.#manager.whenReady(done))
  }

  async begin(options: unknown = {}): Promise<TransactionScope<Key, Value>> {
    const { settings } = this.#root
    const { policy, serializers } = toScopeSettings(
      new OptionReader(options, '', ['deliveryTimeoutMs', 'serializers']),
      settings,
    )
    if (this.#enclosing.getStore()?.isActive) {
      const message =
        'A transaction cannot begin inside another, as each would wait for the other. Use the one that is open.'
      throw new ProducerError('INVALID_STATE', message)
    }
    return this.#beginInTurn({ ...settings, policy, serializers })
  }

  async #beginInTurn(settings: ScopeSettings): Promise<TransactionScope<Key, Value>> {
    await this.#turns.take()
    try {
      await this.init()
      this.#refuseIfClosed()
      this.#manager.begin()
    } catch (error) {
      this.#turns.pass()
      throw error
    }
    this.#turns.setWithCaller(true)
    const { reporter, lifecycle } = this.#root
    const reports = reporter === null ? undefined : new TransactionReports(reporter, lifecycle.engine)
    const scope = this.#root.makePrivate({ reports, stopped: (error) => this.#manager.fail(error) }, settings)
    scope.inTransaction = true
    this.#current = new TransactionScope(scope, this.#manager, this.#checkpoints, (ending, result) => {
      if (reports !== undefined) this.#unreported = { ending, reports }
      this.reportIfEnded()
      this.#turns.setWithCaller(false)
      result.then(this.#passTurn, this.#passTurn)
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
      if (!(thrown instanceof ProducerError)) throw thrown
      // A record that failed because its epoch is stale says less than the abort has found out.
      if (abortError?.code === 'FENCED') throw abortError
      if (transaction.timeout !== undefined) throw transaction.timeout
      // A record's own outcome, such as 'unknown', would be read as the transaction's.
      throw !abortError || abortError.outcome === 'aborted' ? withDetails(thrown, { outcome: 'aborted' }) : thrown
    }
    await transaction.ended()
    if (this.#abortedByClose === transaction) throw withDetails(closedError(), { outcome: 'aborted' })
    return result
  }

  /** Called after each pump. A commit goes on after its caller has timed out, and the reports wait for its true result. */
  reportIfEnded(): void {
    if (this.#unreported === null) return
    const { ending, reports } = this.#unreported
    if (ending.result === undefined) return
    this.#unreported = null
    reports.ended(ending.commit, ending.result)
  }

  /** Aborts the open transaction, or waits for its end if that has been called. The outcome is its owner's to hear. */
  async close(): Promise<void> {
    const transaction = this.#current
    if (transaction?.isActive) this.#abortedByClose = transaction
    await (transaction?.isActive ? transaction.abort() : transaction?.ended())?.catch(() => {})
    this.#enclosing.disable()
  }

  readonly #passTurn = (): void => {
    this.#current = null
    this.#turns.pass()
  }

  #refuseIfClosed(): void {
    if (this.#root.lifecycle.phase !== 'open') throw closedError()
  }
}
