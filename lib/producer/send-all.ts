import { closedError, messageOf, ProducerError, withDetails } from '../api/errors.ts'
import { abortedError, checkSignal, listeningBytes, onAbort } from '../api/signals.ts'
import type { AnyRecord, AnyTopic } from '../api/topic-definition.ts'
import { kindOf } from '../config/option-reader.ts'
import type { Batch, BatchResult } from '../core/engine.ts'
import { SEND_ALL_BYTES } from './charges.ts'
import type { ProducerScope, ScopeObserver } from './producer-scope.ts'
import { ProgressWindow } from './progress-window.ts'

/** The source is pulled for about this long before the event loop gets a turn. */
const SLICE_MS = 2
/** The clock is read after at most this many records, and sooner if they are slow to come. */
const MAX_STRIDE = 256

/** How far `sendAll` has got: the unbroken run of stored records from the start, which is a point to resume from. */
export interface Progress {
  /** The run's length. */
  readonly count: number
  /** The `context` of its last record. */
  readonly context: unknown
}

/** The options of `sendAll`. */
export interface SendAllOptions {
  /** Stops the pulling and the wait. Records already taken are still sent. */
  signal?: AbortSignal | undefined
  /**
   * Called when the run has grown, one call at a time: a promise that it returns is awaited before the next call, and
   * before `sendAll` settles. If it throws or rejects, `sendAll` stops and rejects.
   */
  onProgress?: ((progress: Progress) => unknown) | undefined
}

/** One call of `sendAll`. It settles by itself, so that a source which never yields again cannot hide a failure. */
class Transfer implements ScopeObserver {
  readonly result: Promise<{ count: number }>
  readonly #scope: ProducerScope
  readonly #window: ProgressWindow
  /** How much of the window's memory the scope has been told of. */
  #windowBytes = 0
  readonly #onProgress: SendAllOptions['onProgress']
  #settle: (error: unknown, failed: boolean) => void = () => {}
  #ending = false
  #failure: { error: unknown; number: number } | null = null
  #reportedCount = 0
  #progressDue = false
  /** The promise that `onProgress` returned, until it settles. It never rejects. */
  #reporting: Promise<void> | null = null
  #onAdvance: (() => void) | null = null
  #sliceStartMs = 0
  #checkedAtMs = 0
  #stride = 1
  readonly #closed = (): void => this.#fail(closedError({ outcome: 'not-written' }))

  constructor(
    parent: ProducerScope,
    records: Iterable<AnyRecord> | AsyncIterable<AnyRecord>,
    { signal, onProgress }: SendAllOptions,
  ) {
    this.#scope = parent.makePrivate(this)
    this.#scope.hold(SEND_ALL_BYTES + (signal === undefined ? 0 : listeningBytes(signal)))
    this.#window = new ProgressWindow(parent.lifecycle.engine.settings.maxBufferBytes)
    this.#onProgress = onProgress
    this.result = new Promise((resolve, reject) => {
      const stopListening = signal && onAbort(signal, () => this.#abort(signal))
      this.#settle = (error, failed): void => {
        stopListening?.()
        this.#settle = (): void => {}
        if (failed) reject(withResumePoint(error, this.#window))
        else resolve({ count: this.#window.count })
      }
    })
    parent.lifecycle.onClosed.add(this.#closed)
    if (signal?.aborted) this.#abort(signal)
    else
      this.#pull(records).then(
        () => this.#end(),
        (error) => this.#fail(error),
      )
  }

  readonly contextOf = (tag: unknown): unknown => this.#window.contextOf(tag as number)

  stopped(error: ProducerError): void {
    this.#fail(error)
  }

  settled(batch: Batch, start: number, end: number, result: BatchResult): void {
    const window = this.#window
    const tags = batch.contexts as number[]
    if (result.kind === 'failed') {
      const number = window.count + window.distanceTo(tags[start])
      if (this.#failure === null || number < this.#failure.number) this.#failure = { error: result.error, number }
      return
    }
    window.markStored(tags, start, end)
    this.#weighWindow()
    this.#onAdvance?.()
    if (this.#onProgress === undefined || this.#progressDue) return
    this.#progressDue = true
    this.#scope.lifecycle.engine.afterPump(() => this.#reportProgress())
  }

  async #pull(records: Iterable<AnyRecord> | AsyncIterable<AnyRecord>): Promise<void> {
    let untilCheck = 0
    this.#sliceStartMs = this.#scope.lifecycle.engine.host.nowMs()
    if (Symbol.asyncIterator in records) {
      for await (const record of records) {
        if (this.#ending) return
        const hasRoom = this.#write(record)
        if (hasRoom && --untilCheck > 0) continue
        if (!hasRoom || this.#isTimeToYield()) await this.#pause(hasRoom ? null : record.topic)
        if (this.#ending) return
        untilCheck = this.#stride
      }
      return
    }
    // `for await` would cost a promise for each record.
    for (const record of records) {
      const hasRoom = this.#write(record)
      if (hasRoom && --untilCheck > 0) continue
      if (!hasRoom || this.#isTimeToYield()) await this.#pause(hasRoom ? null : record.topic)
      if (this.#ending) return
      untilCheck = this.#stride
    }
  }

  #write(record: AnyRecord): boolean {
    const window = this.#window
    const tag = window.add(record?.context)
    if (window.bytes !== this.#windowBytes) this.#weighWindow()
    return this.#scope.write(record, tag) && !window.isFull
  }

  #weighWindow(): void {
    const { bytes } = this.#window
    this.#scope.hold(bytes - this.#windowBytes)
    this.#windowBytes = bytes
  }

  #isTimeToYield(): boolean {
    const nowMs = this.#scope.lifecycle.engine.host.nowMs()
    this.#stride =
      nowMs - this.#checkedAtMs < SLICE_MS / 8 ? Math.min(MAX_STRIDE, this.#stride * 2) : Math.ceil(this.#stride / 4)
    this.#checkedAtMs = nowMs
    return nowMs - this.#sliceStartMs >= SLICE_MS
  }

  async #pause(congestedTopic: AnyTopic | null): Promise<void> {
    const window = this.#window
    const { engine } = this.#scope.lifecycle
    await (congestedTopic === null ? this.#scope.nextTurn() : this.#scope.drained(congestedTopic))
    while (window.isFull && !this.#ending) {
      engine.beginFlush()
      await new Promise<void>((resolve) => {
        this.#onAdvance = resolve
      })
    }
    this.#onAdvance = null
    this.#sliceStartMs = engine.host.nowMs()
    this.#checkedAtMs = this.#sliceStartMs
  }

  #reportProgress(): void {
    const { count, context } = this.#window
    this.#progressDue = false
    if (this.#reporting !== null || count === this.#reportedCount || this.#reportedCount < 0) return
    this.#reportedCount = count
    try {
      const result = this.#onProgress?.({ count, context }) as PromiseLike<unknown> | undefined
      if (typeof result?.then !== 'function') return
      this.#reporting = Promise.resolve(result)
        .catch((cause) => this.#progressFailed(cause))
        .then(() => {
          this.#reporting = null
          this.#reportProgress()
        })
    } catch (cause) {
      this.#progressFailed(cause)
    }
  }

  #progressFailed(cause: unknown): void {
    this.#reportedCount = -1
    this.#fail(new ProducerError('HANDLER_FAILED', `onProgress threw: ${messageOf(cause)}`, { cause }))
  }

  #abort(signal: AbortSignal): void {
    const error = abortedError(signal, 'The records already taken are still being sent.', { outcome: 'unknown' })
    this.#reportedCount = -1
    this.#scope.end(error)
    this.#stopPulling()
    this.#settle(error, true)
  }

  #stopPulling(): void {
    this.#ending = true
    this.#scope.lifecycle.onClosed.delete(this.#closed)
    this.#onAdvance?.()
  }

  #fail(error: unknown): void {
    this.#failure ??= { error, number: Number.POSITIVE_INFINITY }
    this.#end()
  }

  /** What was taken is waited for, so that the resume point is final. */
  #end(): void {
    if (this.#ending) return
    this.#stopPulling()
    const conclude = async (): Promise<void> => {
      while (this.#reporting !== null) await this.#reporting
      this.#settle(this.#failure?.error, this.#failure !== null)
    }
    Promise.resolve()
      .then(() => this.#scope.flush(undefined))
      .then(conclude, conclude)
  }
}

/** The source's own error stays itself, so that its class can still be told. */
function withResumePoint(error: unknown, { count, context }: Progress): unknown {
  if (error instanceof ProducerError) return withDetails(error, { count, context })
  if (error instanceof Error && Object.isExtensible(error) && !('count' in error)) {
    return Object.assign(error, context === undefined || 'context' in error ? { count } : { count, context })
  }
  return new ProducerError('ABORTED', `The source of records failed: ${messageOf(error)}`, {
    cause: error,
    count,
    context,
  })
}

export function sendAll(parent: ProducerScope, records: unknown, options: SendAllOptions): Promise<{ count: number }> {
  if (
    typeof records !== 'object' ||
    records === null ||
    !(Symbol.iterator in records || Symbol.asyncIterator in records)
  ) {
    const message = `sendAll takes an iterable or async iterable of records, not ${kindOf(records)}. For one record, use send.`
    throw new ProducerError('INVALID_RECORD', message, { outcome: 'not-written', count: 0 })
  }
  if (options.signal !== undefined) checkSignal(options.signal)
  return new Transfer(parent, records as Iterable<AnyRecord>, options).result
}
