import type { ProducerError } from '../api/errors.ts'
import { abortedError, checkSignal, listeningBytes, onAbort } from '../api/signals.ts'
import type { Topic } from '../core/engine.ts'
import { FLUSH_BYTES } from './charges.ts'
import type { FlushTracker, PendingFlush } from './flush-tracker.ts'
import type { Lifecycle } from './lifecycle.ts'

/** One call of `flush`. While it waits it keeps the process alive, and counts against the buffer. */
class FlushCall implements PendingFlush {
  shared: Promise<void> | null = null
  readonly #lifecycle: Lifecycle
  readonly #resolve: () => void
  readonly #reject: (error: ProducerError) => void
  /** What it is charged to, once it has to wait. */
  #topic: Topic | null = null
  #chargedBytes = 0
  #stopListening: (() => void) | null = null

  constructor(lifecycle: Lifecycle, resolve: () => void, reject: (error: ProducerError) => void) {
    this.#lifecycle = lifecycle
    this.#resolve = resolve
    this.#reject = reject
  }

  start(tracker: FlushTracker, signal: AbortSignal | undefined): void {
    const point = tracker.open
    this.#lifecycle.beginFlush()
    tracker.close(this)
    if (point.flush === null) return
    this.#topic = tracker.lastTopic as Topic
    this.#chargedBytes = FLUSH_BYTES + (signal === undefined ? 0 : listeningBytes(signal))
    this.#lifecycle.engine.charge(this.#topic, this.#chargedBytes)
    this.#lifecycle.countFlushes(1)
    if (signal === undefined) return
    this.#stopListening = onAbort(signal, () => {
      tracker.abort(point)
      this.settle(stoppedWaiting(signal))
    })
  }

  settle(error: ProducerError | null): void {
    if (this.#topic !== null) {
      this.#lifecycle.engine.charge(this.#topic, -this.#chargedBytes)
      this.#lifecycle.countFlushes(-1)
      this.#stopListening?.()
    }
    if (error === null) this.#resolve()
    else this.#reject(error)
  }
}

function stoppedWaiting(signal: AbortSignal): ProducerError {
  return abortedError(signal, 'The records are still being sent.')
}

/** Waits for the records that `tracker` has counted so far. */
export function flush(lifecycle: Lifecycle, tracker: FlushTracker, signal: AbortSignal | undefined): Promise<void> {
  const shared = signal === undefined ? tracker.sharedFlush() : null
  if (shared !== null) return shared
  let call: FlushCall | undefined
  const promise = new Promise<void>((resolve, reject) => {
    if (signal !== undefined && checkSignal(signal).aborted) throw stoppedWaiting(signal)
    call = new FlushCall(lifecycle, resolve, reject)
    call.start(tracker, signal)
  })
  if (call !== undefined && signal === undefined) call.shared = promise
  return promise
}
