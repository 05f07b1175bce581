import { setImmediate } from 'node:timers/promises'
import type { Environment } from '../../lib/testing/environment.ts'

/** 2026-01-01T00:00:00Z: the wall clock at virtual time 0. */
export const EPOCH_MS = 1_767_225_600_000

const DEFAULT_LIMIT_MS = 3_600_000
const MAX_EVENTS_AT_ONE_TIME = 1_000_000
/** Before a longer jump the real event loop gets a turn, for code that waits on `setImmediate`. */
const MAX_SILENT_JUMP_MS = 5
const REAL_TURNS_BEFORE_GIVING_UP = 20

/** Uniform in [0, 1), and the same for the same seed (mulberry32). */
export function seededRandom(seed: number): () => number {
  let state = Math.imul(seed ^ 0x9e3779b9, 0x85ebca6b)
  return () => {
    state = (state + 0x6d2b79f5) | 0
    let mixed = Math.imul(state ^ (state >>> 15), state | 1)
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61)
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32
  }
}

interface Event {
  readonly atMs: number
  readonly order: number
  task: (() => void) | null
}

function isBefore(left: Event, right: Event): boolean {
  return left.atMs < right.atMs || (left.atMs === right.atMs && left.order < right.order)
}

/** A tick queued from a promise continuation runs only when no continuation is left. */
function continuationsDone(): Promise<void> {
  return new Promise((resolve) => queueMicrotask(() => process.nextTick(resolve)))
}

/** Virtual time. Events run in order of their time, then of their scheduling, and only while the clock is run. */
export class VirtualClock implements Environment {
  readonly random: () => number
  readonly #heap: Event[] = []
  readonly #realWork = new Set<Promise<unknown>>()
  #nowMs = 0
  #order = 0
  #isRunning = false

  constructor(random: () => number) {
    this.random = random
  }

  nowMs(): number {
    return this.#nowMs
  }

  wallClockMs(): number {
    return EPOCH_MS + Math.floor(this.#nowMs)
  }

  startTimer(delayMs: number, task: () => void): () => void {
    if (!(delayMs >= 0 && delayMs < Infinity)) throw new RangeError(`a timer of ${delayMs} ms`)
    return this.at(this.#nowMs + delayMs, task)
  }

  /** Schedules `task` for a time that is not past. Returns its canceller. */
  at(atMs: number, task: () => void): () => void {
    const event: Event = { atMs: Math.max(atMs, this.#nowMs), order: this.#order++, task }
    let index = this.#heap.length
    for (; index > 0 && isBefore(event, this.#heap[(index - 1) >> 1]); index = (index - 1) >> 1) {
      this.#heap[index] = this.#heap[(index - 1) >> 1]
    }
    this.#heap[index] = event
    return () => {
      event.task = null
    }
  }

  /** Resolves after that much virtual time, for code that runs under `runUntil`. */
  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.startTimer(delayMs, resolve))
  }

  /** Holds virtual time still until real work, such as a thread's or a file's, has settled. */
  waitFor<T>(work: Promise<T>): Promise<T> {
    const forget = (): boolean => this.#realWork.delete(settled)
    const settled: Promise<unknown> = work.then(forget, forget)
    this.#realWork.add(settled)
    return work
  }

  /** Runs events until the promise settles, and gives its result; or until the condition holds. */
  runUntil<T>(goal: PromiseLike<T>, limitMs?: number): Promise<T>
  runUntil(goal: () => boolean, limitMs?: number): Promise<undefined>
  async runUntil<T>(goal: PromiseLike<T> | (() => boolean), limitMs = DEFAULT_LIMIT_MS): Promise<T | undefined> {
    let isSettled = false
    const settle = (): void => {
      isSettled = true
    }
    if (typeof goal !== 'function') goal.then(settle, settle)
    const isReached = typeof goal === 'function' ? goal : () => isSettled
    await this.#run(isReached, this.#nowMs + limitMs)
    if (isReached()) return typeof goal === 'function' ? undefined : goal
    const cause = this.#peek() ? `${limitMs} ms of virtual time have passed` : 'nothing is left to happen'
    throw new Error(`runUntil is still waiting at ${this.#nowMs} ms, and ${cause}`)
  }

  /** Runs every event of the next `durationMs`. */
  async advance(durationMs: number): Promise<void> {
    let hasArrived = false
    const endMs = this.#nowMs + durationMs
    this.startTimer(durationMs, () => {
      hasArrived = true
    })
    await this.#run(() => hasArrived && (this.#peek()?.atMs ?? Infinity) > endMs, endMs)
  }

  async #run(isReached: () => boolean, endMs: number): Promise<void> {
    if (this.#isRunning) throw new Error('the virtual clock is already running: use sleep() inside runUntil')
    this.#isRunning = true
    try {
      for (let realTurns = 0, eventsAtThisTime = 0; ; ) {
        await continuationsDone()
        if (isReached()) return
        const event = this.#peek()
        const isStuck = !event || event.atMs > endMs
        if (this.#realWork.size > 0) await Promise.all(this.#realWork)
        else if (isStuck && realTurns >= REAL_TURNS_BEFORE_GIVING_UP) return
        else if (isStuck || (realTurns === 0 && event.atMs - this.#nowMs > MAX_SILENT_JUMP_MS)) {
          realTurns++
          await setImmediate()
        } else {
          realTurns = 0
          eventsAtThisTime = event.atMs === this.#nowMs ? eventsAtThisTime + 1 : 0
          if (eventsAtThisTime > MAX_EVENTS_AT_ONE_TIME) throw new Error(`a busy loop at ${this.#nowMs} ms`)
          this.#nowMs = event.atMs
          this.#removeFirst()
          event.task?.()
        }
      }
    } finally {
      this.#isRunning = false
    }
  }

  #peek(): Event | undefined {
    while (this.#heap[0]?.task === null) this.#removeFirst()
    return this.#heap[0]
  }

  #removeFirst(): void {
    const heap = this.#heap
    const last = heap.pop() as Event
    if (heap.length === 0) return
    let index = 0
    for (let child = 1; child < heap.length; child = index * 2 + 1) {
      if (child + 1 < heap.length && isBefore(heap[child + 1], heap[child])) child++
      if (!isBefore(heap[child], last)) break
      heap[index] = heap[child]
      index = child
    }
    heap[index] = last
  }
}
