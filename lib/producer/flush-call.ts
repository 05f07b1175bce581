import type { ProducerError } from '../api/errors.ts'
import { FLUSH_BYTES } from '../core/accumulator/budget.ts'
import type { Topic } from '../core/accumulator/topic.ts'
import type { Ledger, PendingFlush } from './flush-tracker.ts'
import type { Hub } from './lifecycle.ts'
import { abortedError, checkSignal, listeningBytes, onAbort } from './signals.ts'

/** One call of `flush`. While it waits it keeps the process alive, and counts against the buffer. */
class FlushCall implements PendingFlush {
  shared: Promise<void> | null = null
  readonly #hub: Hub
  readonly #resolve: () => void
  readonly #reject: (error: ProducerError) => void
  /** What it is charged to, once it has to wait. */
  #topic: Topic | null = null
  #chargedBytes = 0
  #stopListening: (() => void) | null = null

  constructor(hub: Hub, resolve: () => void, reject: (error: ProducerError) => void) {
    this.#hub = hub
    this.#resolve = resolve
    this.#reject = reject
  }

  start(ledger: Ledger, signal: AbortSignal | undefined): void {
    const span = ledger.open
    this.#hub.flushCount++
    this.#hub.engine.dispatcher.hurry()
    ledger.close(this)
    if (span.flush === null) return
    this.#topic = ledger.lastTopic as Topic
    this.#chargedBytes = FLUSH_BYTES + (signal === undefined ? 0 : listeningBytes(signal))
    this.#hub.budget.chargeTopic(this.#topic, this.#chargedBytes)
    this.#hub.countFlushes(1)
    if (signal === undefined) return
    this.#stopListening = onAbort(signal, () => {
      ledger.abort(span)
      this.settle(stoppedWaiting(signal))
    })
  }

  settle(error: ProducerError | null): void {
    if (this.#topic !== null) {
      this.#hub.budget.refundTopic(this.#topic, this.#chargedBytes)
      this.#hub.countFlushes(-1)
      this.#stopListening?.()
    }
    if (error === null) this.#resolve()
    else this.#reject(error)
  }
}

function stoppedWaiting(signal: AbortSignal): ProducerError {
  return abortedError(signal, 'The records are still being sent.')
}

/** Waits for the records that `ledger` has counted so far. */
export function flush(hub: Hub, ledger: Ledger, signal: AbortSignal | undefined): Promise<void> {
  const shared = signal === undefined ? ledger.sharedFlush() : null
  if (shared !== null) return shared
  let call: FlushCall | undefined
  const promise = new Promise<void>((resolve, reject) => {
    if (signal !== undefined && checkSignal(signal).aborted) throw stoppedWaiting(signal)
    call = new FlushCall(hub, resolve, reject)
    call.start(ledger, signal)
  })
  if (call !== undefined && signal === undefined) call.shared = promise
  return promise
}
