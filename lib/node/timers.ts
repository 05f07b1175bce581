// Node's real timers and monotonic clock. Under a test's fake ones, a send would wait for ticks that nobody makes.
import { performance } from 'node:perf_hooks'
import timers from 'node:timers'

/** Sinon replaces even the exports of `node:timers`. Its fakes lead to a clock that keeps what they replaced. */
function unfaked<Name extends keyof typeof timers>(name: Name): (typeof timers)[Name] {
  const { clock } = timers[name] as { clock?: Record<string, (typeof timers)[Name]> }
  return clock?.[`_${name}`] ?? timers[name]
}

/** `performance.now`, from the prototype: Sinon puts its fake on the object itself. */
export const monotonicMs: () => number = (Object.getPrototypeOf(performance).now ?? performance.now).bind(performance)
const { eventLoopUtilization } = performance
/** Bun and Deno give zeros, or have no such function. */
export function idleMs(): number {
  const { idle = 0, active = 0 } = eventLoopUtilization?.() ?? {}
  return idle + active > 0 ? idle : monotonicMs()
}
export const setTimeout = unfaked('setTimeout')
export const clearTimeout = unfaked('clearTimeout')
export const setInterval = unfaked('setInterval')
export const clearInterval = unfaked('clearInterval')
export const setImmediate = unfaked('setImmediate')

/** Resolves at the end of this event-loop turn. */
export function nextTurn(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve))
}

/** Resolves after the delay, or rejects with the signal's reason. */
export function sleep(delayMs: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted()
    const abort = (): void => {
      clearTimeout(timer)
      reject(signal?.reason)
    }
    const timer = setTimeout(() => {
      signal?.removeEventListener('abort', abort)
      resolve()
    }, delayMs)
    signal?.addEventListener('abort', abort, { once: true })
  })
}
