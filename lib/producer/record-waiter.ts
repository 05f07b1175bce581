import { type Outcome, type ProducerError, withContext, withDetails } from '../api/errors.ts'
import { Delivery } from '../api/records.ts'
import { abortedError, listeningBytes, onAbort } from '../api/signals.ts'
import { type Batch, type BatchResult, NO_PARTITION, type Topic, type Waiter } from '../core/engine.ts'
import type { FlushPoint } from './flush-tracker.ts'
import type { OnSettled } from './intercept.ts'
import type { Lifecycle } from './lifecycle.ts'

/** The promise of a `send`, and the hooks of interceptors, for one record. */
export class RecordWaiter implements Waiter {
  batch: Batch | null = null
  index = 0
  timestampMs = Number.NaN
  withdrawal: ProducerError | null = null
  point: FlushPoint | null = null
  hooks: OnSettled[] | null = null
  readonly #lifecycle: Lifecycle
  readonly #resolve: ((delivery: Delivery) => void) | null
  #reject: ((error: ProducerError) => void) | null
  #stopListening: (() => void) | null = null
  /** For its hooks and its signal. The batch is charged for the waiter itself. */
  #chargedBytes = 0

  constructor(
    lifecycle: Lifecycle,
    resolve: ((delivery: Delivery) => void) | null,
    reject: ((error: ProducerError) => void) | null,
  ) {
    this.#lifecycle = lifecycle
    this.#resolve = resolve
    this.#reject = reject
  }

  settled(batch: Batch, result: BatchResult): void {
    this.batch = null
    this.#stopListening?.()
    if (this.#chargedBytes > 0) this.#lifecycle.engine.charge(batch.queue.topic, -this.#chargedBytes)
    if (result.kind === 'failed') {
      if (this.#reject !== null && this.point?.failures) this.#lifecycle.unreported.told(this.point.failures, 1)
      this.#reject?.(withContext(result.error, batch.contexts?.[this.index]))
      this.runHooks(result.error, undefined)
      return
    }
    const { topic, partition } = batch.queue
    const { baseOffset, logAppendTimeMs, logStartOffset } = result
    const offset = baseOffset === null ? null : baseOffset + BigInt(this.index)
    const delivery = new Delivery(
      topic.name,
      partition,
      offset,
      logAppendTimeMs ?? this.timestampMs,
      logAppendTimeMs,
      logStartOffset,
    )
    this.#resolve?.(delivery)
    if (this.hooks !== null) this.runHooks(null, delivery)
  }

  charge(topic: Topic, bytes: number): void {
    this.#chargedBytes += bytes
    this.#lifecycle.engine.charge(topic, bytes)
  }

  runHooks(error: ProducerError | null, delivery: Delivery | undefined): void {
    const { engine } = this.#lifecycle
    for (const hook of this.hooks ?? [])
      engine.afterPump(() => engine.events.guard('An onSettled hook', () => hook(error, delivery)))
  }

  /** Aborting withdraws a record that was never sent, and otherwise only stops the wait. */
  abortOn(signal: AbortSignal, topic: Topic): void {
    this.charge(topic, listeningBytes(signal))
    const abort = (): void =>
      this.#giveUp((outcome) =>
        abortedError(
          signal,
          outcome === 'unknown'
            ? 'The record had been sent already, and may yet be stored.'
            : 'The record was withdrawn before it was sent.',
        ),
      )
    // The record's own getters, serializers or partitioner may have aborted it.
    if (signal.aborted) abort()
    else this.#stopListening = onAbort(signal, abort)
  }

  /** Nobody is kept waiting by a record that came by `write`, so that keeps its deadline. */
  wentOffline(): void {
    if (this.#reject !== null && this.batch !== null) this.#giveUp((outcome) => this.#lifecycle.offlineError(outcome))
  }

  #giveUp(errorFor: (outcome: Outcome) => ProducerError): void {
    const { queue, contexts } = this.batch as Batch
    if (this.#lifecycle.engine.withdraw(this, errorFor('not-written'))) return
    const partition = queue.partition === NO_PARTITION ? undefined : queue.partition
    const error = withDetails(errorFor('unknown'), { outcome: 'unknown', topic: queue.topic.name, partition })
    this.#reject?.(withContext(error, contexts?.[this.index]))
    this.#reject = null
  }
}
