import { AsyncLocalStorage } from 'node:async_hooks'
import { closedError, invalidConfig, ProducerError, withDetails } from '../api/errors.ts'
import type { Ending, TransactionManager } from '../core/engine.ts'
import type { ProducerScope } from '../producer/producer-scope.ts'
import { TransactionReports } from './reports.ts'
import { promised, type Transaction, TransactionScope } from './transaction-scope.ts'
import { Turns } from './turns.ts'

export type { ConsumedOffset, TransactionOffsets } from './consumed-offsets.ts'
export type { Transaction }

/** Runs a producer's transactions in turn. */
export class Transactions<Key, Value> {
  readonly #root: ProducerScope
  readonly #manager: TransactionManager
  readonly #turns: Turns
  readonly #enclosing = new AsyncLocalStorage<TransactionScope<Key, Value>>()
  #current: TransactionScope<Key, Value> | null = null
  #abortedByClose: TransactionScope<Key, Value> | null = null
  /** A transaction whose end has been called, and whose reports wait for its result. */
  #unreported: { readonly ending: Ending; readonly reports: TransactionReports } | null = null

  constructor(root: ProducerScope, manager: TransactionManager) {
    this.#root = root
    this.#manager = manager
    this.#turns = new Turns(root.lifecycle.engine)
  }

  async init(): Promise<void> {
    this.#refuseIfClosed()
    await promised((done) => this.#manager.whenReady(done))
  }

  async begin(): Promise<TransactionScope<Key, Value>> {
    if (this.#enclosing.getStore()?.isActive) {
      const message =
        'A transaction cannot begin inside another, as each would wait for the other. Use the one that is open.'
      throw new ProducerError('INVALID_STATE', message)
    }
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
    const scope = this.#root.makePrivate({ reports, stopped: (error) => this.#manager.fail(error) })
    scope.inTransaction = true
    this.#current = new TransactionScope(scope, this.#manager, (ending, result) => {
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
