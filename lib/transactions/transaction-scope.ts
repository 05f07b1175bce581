import type { Writable } from 'node:stream'
import { messageOf, ProducerError } from '../api/errors.ts'
import type { Bytes } from '../api/records.ts'
import type { Done, Ending, OffsetsRequest, TransactionManager } from '../core/engine.ts'
import type { ProducerScope } from '../producer/producer-scope.ts'
import { RecordStream } from '../producer/record-stream.ts'
import { type Scope, ScopeHandle } from '../producer/scope.ts'
import { checkName, checkValue } from './checkpoint-store.ts'
import type { Checkpoints } from './checkpoints.ts'
import { type TransactionOffsets, toOffsetsRequest } from './consumed-offsets.ts'

/** One transaction: a `'stop'` scope whose records become visible together or not at all. Deliveries are provisional until the commit. */
export interface Transaction<Key = Bytes, Value = Bytes> extends Scope<Key, Value> {
  /** False once `commit` or `abort` has been called. */
  readonly isActive: boolean
  /** Adds consumer offsets to the transaction. If that fails, it can only abort. */
  sendOffsets(offsets: TransactionOffsets): Promise<void>
  /**
   * Notes where the source stands, as text of up to 4,000 bytes that `lastCheckpoint` gives back. It takes effect with the
   * records or not at all. The last call for a name counts.
   */
  checkpoint(name: string, value: string): void
  /**
   * Delivers what is pending and commits. If anything in it failed, it aborts. A rejection's `outcome` is `'aborted'` or
   * `'unknown'`. After `'unknown'`, calling it again waits once more for the true outcome.
   */
  commit(): Promise<void>
  /** Drops what is pending and aborts. After a commit that ended as `'aborted'` there is nothing left to do, and it resolves. */
  abort(): Promise<void>
}

export function promised(start: (done: Done) => void): Promise<void> {
  return new Promise((resolve, reject) => start((error) => (error === null ? resolve() : reject(error))))
}

function ignore(): void {}

function alreadyEnded(): ProducerError {
  return new ProducerError('INVALID_STATE', 'This transaction has ended. Begin a new one.', { outcome: 'not-written' })
}

/** The handle of the transaction that `manager` has just begun. */
export class TransactionScope<Key, Value> extends ScopeHandle<Key, Value> implements Transaction<Key, Value> {
  readonly #scope: ProducerScope
  readonly #manager: TransactionManager
  readonly #checkpoints: Checkpoints
  readonly #values = new Map<string, string>()
  /** The latest for each group. */
  readonly #offsets = new Map<string, OffsetsRequest>()
  readonly #onEnding: (ending: Ending, result: Promise<void>) => void
  /** Calls of `sendAll` that have not settled, and streams that have not been ended. More may come from either. */
  #unfinished = 0
  #ending: Ending | null = null
  /** The latest wait for the end. */
  #result = Promise.resolve()
  #isUndecided = false

  /** `onEnding` hears of the first call of `commit` or `abort`. */
  constructor(
    scope: ProducerScope,
    manager: TransactionManager,
    checkpoints: Checkpoints,
    onEnding: (ending: Ending, result: Promise<void>) => void,
  ) {
    super(scope)
    this.#scope = scope
    this.#manager = manager
    this.#checkpoints = checkpoints
    this.#onEnding = onEnding
  }

  get isActive(): boolean {
    return this.#ending === null
  }

  /** Once it has ended: the error to give if the coordinator had timed it out. */
  get timeout(): ProducerError | undefined {
    return this.#ending?.timeout
  }

  override async sendAll(...args: Parameters<ScopeHandle<Key, Value>['sendAll']>): Promise<{ count: number }> {
    this.#unfinished++
    try {
      return await super.sendAll(...args)
    } catch (thrown) {
      this.#fail(thrown)
      throw thrown
    } finally {
      this.#unfinished--
    }
  }

  override stream(): Writable {
    this.#unfinished++
    const broke = (cause: unknown): void => {
      if (this.isActive) this.#fail(cause)
      // The transaction's result tells of this failure, so an 'error' event that nobody hears need not end the process.
      else if (!this.#hasCommitted()) stream.off('error', ignore).on('error', ignore)
    }
    const stream = new RecordStream(this.#scope, { ended: () => this.#unfinished--, broke })
    return stream
  }

  async sendOffsets(offsets: TransactionOffsets): Promise<void> {
    if (!this.isActive) throw alreadyEnded()
    let request: OffsetsRequest
    try {
      request = toOffsetsRequest(offsets)
    } catch (thrown) {
      this.#fail(thrown)
      throw thrown
    }
    if (request.topics.length === 0) return
    this.#offsets.set(request.groupId, request)
    await promised((done) => this.#manager.sendOffsets(request, done))
  }

  checkpoint(name: string, value: string): void {
    if (!this.isActive) throw alreadyEnded()
    try {
      this.#values.set(checkName(name), checkValue(value))
    } catch (thrown) {
      this.#fail(thrown)
      throw thrown
    }
  }

  async commit(): Promise<void> {
    if (this.#ending?.commit && this.#isUndecided) this.#awaitEnd(this.#ending)
    if (this.#ending?.commit !== false) return this.ended()
    throw new ProducerError('TRANSACTION_ABORTED', 'The transaction was aborted, so it cannot commit.', {
      outcome: 'aborted',
    })
  }

  async abort(): Promise<void> {
    if (!this.#ending?.commit) return this.#end(false)
    const error = await this.#result.then(
      () => null,
      (thrown: ProducerError) => thrown,
    )
    if (error === null) throw new ProducerError('INVALID_STATE', 'The transaction has committed, so it cannot abort.')
    if (error.outcome !== 'aborted') throw error
  }

  /** Waits for the commit or abort that was called. If neither was, commits. */
  ended(): Promise<void> {
    if (this.#unfinished > 0) {
      const message = 'A sendAll had not finished, or a stream had not been ended, at the commit. Await it first.'
      this.#fail(new ProducerError('INVALID_STATE', message))
    }
    return this.#end(true)
  }

  #hasCommitted(): boolean {
    return this.#ending?.commit === true && this.#ending.result === null
  }

  /** A part of what was meant must never commit as if it were the whole, even if the caller swallows the error. */
  #fail(thrown: unknown): void {
    if (!this.isActive) return
    this.#manager.fail(
      thrown instanceof ProducerError ? thrown : new ProducerError('ABORTED', messageOf(thrown), { cause: thrown }),
    )
  }

  #end(commit: boolean): Promise<void> {
    if (this.#ending === null) {
      this.#scope.end(alreadyEnded())
      const offsets = [...this.#offsets.values()]
      if (commit && this.#values.size > 0 && this.#manager.state === 'open')
        offsets.push(...this.#checkpoints.add(this.#values))
      this.#ending = this.#manager.end(commit)
      this.#awaitEnd(this.#ending)
      const note = (): void => this.#checkpoints.ended(offsets, this.#values.keys(), this.#hasCommitted())
      this.#result.then(note, note)
      this.#onEnding(this.#ending, this.#result)
    }
    return this.#result
  }

  #awaitEnd(ending: Ending): void {
    this.#isUndecided = false
    this.#result = promised((done) =>
      this.#manager.whenEnded(ending, (error) => {
        this.#isUndecided = error?.outcome === 'unknown'
        done(error)
      }),
    )
  }
}
