import { Writable } from 'node:stream'
import { ProducerError } from '../api/errors.ts'
import type { AnyRecord } from '../api/topic-definition.ts'
import { STREAM_BYTES } from './charges.ts'
import type { ProducerScope } from './producer-scope.ts'

/** The event loop gets a turn after this many records, even if the source never waits. */
const RECORDS_PER_TURN = 2048

type Callback = (error?: Error | null) => void

/** What a transaction must know of its streams. Both are called before the call that caused them returns. */
export interface StreamObserver {
  /** `end` was called, so the stream has all of its records. */
  ended(): void
  /** It was destroyed early, or did not take a record. */
  broke(cause: unknown): void
}

/** Stands in the `Writable`'s queue for a record that has been taken already, and says what its write still waits for. */
class Receipt {
  readonly settle: (done: Callback) => void

  constructor(settle: (done: Callback) => void) {
    this.settle = settle
  }
}

const ACCEPTED = new Receipt((done) => done())

/**
 * A `Writable` over a private scope. It finishes when its records are stored, and is destroyed by the first failure.
 *
 * A `Writable` queues its chunks by reference while it waits, and the caller may reuse a record as soon as `write`
 * returns. So `write` itself hands each record to the scope, and only receipts are queued.
 */
export class RecordStream extends Writable {
  readonly #scope: ProducerScope
  readonly #observer: StreamObserver | null
  #taken = 0

  constructor(parent: ProducerScope, observer: StreamObserver | null) {
    super({ objectMode: true })
    this.#observer = observer
    this.#scope = parent.makePrivate({
      stopped: (error) => parent.lifecycle.engine.host.defer(() => this.destroy(error)),
    })
    this.#scope.hold(STREAM_BYTES)
  }

  override write(record: unknown, encoding?: BufferEncoding | Callback, callback?: Callback): boolean {
    const done = typeof encoding === 'function' ? encoding : callback
    if (record === null || !this.writable) {
      this.#observer?.broke(new ProducerError('INVALID_STATE', 'A stream was given null, or a record after its end.'))
      return super.write(record, done)
    }
    const receipt = this.#take(record as AnyRecord)
    // A writer that ignores backpressure must not grow the queue, which no limit covers.
    if (this.writableNeedDrain && done === undefined && this.#scope.stoppedBy === null) return false
    let hasRoom = super.write(receipt, done)
    // `write` says false only at the high-water mark, and that many more large records could overrun the buffer.
    for (let left = this.writableHighWaterMark; hasRoom && receipt !== ACCEPTED && left > 0; left--) {
      hasRoom = super.write(ACCEPTED)
    }
    return hasRoom
  }

  override end(record?: unknown, encoding?: BufferEncoding | Callback, callback?: Callback): this {
    const done = [record, encoding, callback].find((each): each is Callback => typeof each === 'function')
    if (record !== undefined && record !== null && record !== done) this.write(record)
    if (this.writable) this.#observer?.ended()
    return super.end(done)
  }

  /** A record arrives here only if the caller went round `write`, as with `Writable.prototype.write.call`. */
  override _write(chunk: Receipt | AnyRecord, _encoding: BufferEncoding, done: Callback): void {
    const receipt = chunk instanceof Receipt ? chunk : this.#take(chunk)
    receipt.settle(done)
  }

  override _final(done: Callback): void {
    this.#scope.flush(undefined).then(
      () => done(),
      (error) => done(this.#scope.stoppedBy ?? error),
    )
  }

  override _destroy(error: Error | null, done: Callback): void {
    if (error !== null || !this.writableEnded) this.#observer?.broke(error ?? destroyedError())
    if (this.#scope.stoppedBy === null) this.#markReported()
    done(error)
  }

  #take(record: AnyRecord): Receipt {
    const scope = this.#scope
    try {
      if (!scope.write(record)) return waitingFor(scope.drained.bind(scope, record.topic))
      return ++this.#taken % RECORDS_PER_TURN === 0 ? waitingFor(scope.nextTurn.bind(scope)) : ACCEPTED
    } catch (thrown) {
      // This refusal says nothing of the records before it.
      if (thrown === scope.stoppedBy) this.#markReported()
      const error = scope.stoppedBy ?? (thrown as Error)
      this.#observer?.broke(error)
      return new Receipt((done) => done(error))
    }
  }

  /** A record that fails from now on has nobody to tell but `close`. */
  #markReported(): void {
    this.#scope.end(destroyedError())
  }
}

function waitingFor(wait: () => Promise<void>): Receipt {
  return new Receipt((done) => wait().then(() => done()))
}

function destroyedError(): ProducerError {
  return new ProducerError('ABORTED', 'The stream was destroyed.')
}
