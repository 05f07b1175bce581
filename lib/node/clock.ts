import type { Host } from '../host.ts'
import { clearInterval, clearTimeout, idleMs, monotonicMs, setImmediate, setInterval, setTimeout } from './timers.ts'

const LONGEST_TIMER_MS = 2 ** 31 - 1

export type Clock = Pick<Host, 'nowMs' | 'idleMs' | 'wallClockMs' | 'defer' | 'startTimer' | 'holdProcess' | 'dispose'>

/** Node's clocks and timers. Sockets and timers never hold the process; one idle interval does, when asked. */
export function createClock(): Clock {
  let keeper: NodeJS.Timeout | undefined
  return {
    nowMs: monotonicMs,
    idleMs,
    wallClockMs: () => Date.now(),
    defer: (task) => void setImmediate(task),
    startTimer(delayMs, task) {
      const timer = setTimeout(task, delayMs).unref()
      return () => clearTimeout(timer)
    },
    holdProcess(held) {
      if (held) keeper = keeper?.ref() ?? setInterval(() => {}, LONGEST_TIMER_MS)
      else keeper?.unref()
    },
    dispose() {
      clearInterval(keeper)
      keeper = undefined
    },
  }
}
