import { ProducerError } from '../index.ts'
import { monotonicMs, sleep } from '../node/timers.ts'
import { KafkaJSNonRetriableError } from './errors.ts'
import type { RetryOptions } from './types.ts'

/** Beyond this many, retries count as endless. */
const MAX_COUNTED_RETRIES = 100_000
export const MAX_TIMER_MS = 2 ** 31 - 1

/** kafkajs counts retries and Millrace has deadlines, so the count becomes the time that its pauses would take. */
export class RetryPolicy {
  readonly retries: number
  /** The sum of the pauses. */
  readonly totalMs: number
  readonly #options: Record<'initialRetryTime' | 'maxRetryTime' | 'multiplier' | 'factor', number>

  constructor(options: RetryOptions) {
    const read = (name: Exclude<keyof RetryOptions, 'restartOnFailure'>, fallback: number): number =>
      readAmount(`retry.${name}`, options[name], fallback)
    this.retries = read('retries', 5)
    this.#options = {
      initialRetryTime: read('initialRetryTime', 300),
      maxRetryTime: read('maxRetryTime', 30_000),
      multiplier: read('multiplier', 2),
      factor: read('factor', 0.2),
    }
    this.totalMs = this.retries > MAX_COUNTED_RETRIES ? Number.POSITIVE_INFINITY : 0
    for (let retry = 0; retry < this.retries && Number.isFinite(this.totalMs); retry++) {
      this.totalMs += this.pauseMs(retry)
    }
  }

  /** The pause before a retry, counted from 0. */
  pauseMs(retry: number): number {
    const { initialRetryTime, multiplier, maxRetryTime } = this.#options
    return Math.ceil(Math.min(initialRetryTime * multiplier ** retry || 0, maxRetryTime, MAX_TIMER_MS / 2))
  }

  /** For questions to the cluster, which Millrace fails as soon as every broker has. No attempt starts after `limitMs`. */
  async run<Result>(ask: () => Promise<Result>, limitMs: number, signal: AbortSignal): Promise<Result> {
    const endMs = monotonicMs() + limitMs
    for (let retry = 0; ; retry++) {
      try {
        return await ask()
      } catch (error) {
        const mayPass = error instanceof ProducerError && error.retriable && error.code === 'CONNECTION_FAILED'
        const pauseMs = this.pauseMs(retry) * (1 + Math.min(this.#options.factor, 1) * (2 * Math.random() - 1))
        if (!mayPass || retry >= this.retries || monotonicMs() + pauseMs > endMs) throw error
        await sleep(pauseMs, signal).catch(() => Promise.reject(error))
      }
    }
  }
}

/** kafkajs checks no number, so programs pass it text from the environment, and that works there. */
export function readAmount(name: string, given: unknown, fallback: number): number {
  // What an unset variable gives, as it is or through `Number`.
  const amount = given === '' || Number.isNaN(given) ? fallback : Number(given ?? fallback)
  if (amount >= 0) return amount
  throw new KafkaJSNonRetriableError(`${name} must be a number from 0, not ${String(given)}.`)
}
