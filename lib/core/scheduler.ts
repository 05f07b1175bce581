import type { Host } from '../host.ts'
import { Heap } from './heap.ts'

export const NEVER = Number.POSITIVE_INFINITY

/** Node's timers overflow above 2^31 ms. A later alarm is reached in steps. */
const MAX_TIMER_MS = 2 ** 30

/** A task and the time at which it is due, if any. */
export class Alarm {
  readonly task: () => void
  atMs = NEVER
  heapIndex = -1

  constructor(task: () => void) {
    this.task = task
  }
}

/** Decides when the pump runs: one heap of alarms behind one timer, and at most one pump waiting for the turn's end. */
export class Scheduler {
  /** The time at the start of this pump or event. */
  nowMs: number
  /** Sockets have been read since this time, so a wait that ended by then has truly run out, however late we are. */
  dueThroughMs = Number.NEGATIVE_INFINITY
  readonly #host: Host
  readonly #pump: () => void
  readonly #crash: (thrown: unknown) => void
  readonly #alarms = new Heap<Alarm>((one, other) => one.atMs < other.atMs)
  readonly #wake = new Alarm(() => {})
  #userTasks: (() => void)[] = []
  #userTasksRequested = false
  #pumpRequested = false
  #timerAtMs = NEVER
  #cancelTimer: (() => void) | null = null
  #handling = false
  #stopped = false

  /** `crash` hears of anything that the engine throws, which is a bug. */
  constructor(host: Host, pump: () => void, crash: (thrown: unknown) => void) {
    this.#host = host
    this.#pump = pump
    this.#crash = crash
    this.nowMs = host.nowMs()
  }

  /** Has the pump run at the end of this event-loop turn. */
  requestPump(): void {
    if (this.#pumpRequested || this.#stopped) return
    this.#pumpRequested = true
    this.#host.defer(this.#requestedPump)
  }

  /** Has the pump run by `atMs`. Only the earliest request is kept, so whoever still waits asks again in each pump. */
  pumpBy(atMs: number): void {
    if (atMs < this.#wake.atMs) this.set(this.#wake, atMs)
  }

  /** Applies an event from the host, pumps, and only then lets user code run. */
  handle(event: (() => void) | null): void {
    this.#handling = true
    try {
      this.nowMs = this.#host.nowMs()
      event?.()
      if (!this.#stopped) this.#pump()
    } catch (thrown) {
      this.#crash(thrown)
    }
    this.#armTimer()
    this.#handling = false
    this.#runUserTasks()
  }

  /** Runs `task`, which must not throw, once the engine is in a state that user code may see. */
  afterPump(task: () => void): void {
    this.#userTasks.push(task)
    if (this.#handling || this.#userTasksRequested) return
    this.#userTasksRequested = true
    this.#host.defer(this.#requestedUserTasks)
  }

  readonly #requestedUserTasks = (): void => {
    this.#userTasksRequested = false
    this.#runUserTasks()
  }

  /** Tasks that these add wait for the next turn, or a hook whose every send is refused would starve the event loop. */
  #runUserTasks(): void {
    const tasks = this.#userTasks
    if (tasks.length === 0) return
    this.#userTasks = []
    for (const task of tasks) task()
  }

  /** Moves the alarm to `atMs`; `NEVER` cancels it. From outside a pump, request one too: it arms the timer. */
  set(alarm: Alarm, atMs: number): void {
    if (atMs === alarm.atMs || this.#stopped) return
    alarm.atMs = atMs
    if (atMs === NEVER) this.#alarms.delete(alarm)
    else this.#alarms.place(alarm)
  }

  /** Runs `task` in a pump, `delayMs` from now. */
  after(delayMs: number, task: () => void): Alarm {
    const alarm = new Alarm(task)
    this.set(alarm, this.#host.nowMs() + delayMs)
    this.requestPump()
    return alarm
  }

  jitter(): number {
    return 0.8 + 0.2 * this.#host.random()
  }

  stop(): void {
    this.#stopped = true
    this.#cancelTimer?.()
    while (this.#alarms.first !== undefined) this.#alarms.delete(this.#alarms.first)
  }

  readonly #requestedPump = (): void => {
    this.#pumpRequested = false
    this.handle(null)
  }

  /** Replies may be waiting in the sockets after a stall, so alarms fire only once those have had their turn. */
  readonly #timerFired = (): void => {
    const firedAtMs = this.#host.nowMs()
    this.#host.defer(() => this.handle(() => this.#fireAlarms(firedAtMs)))
  }

  #fireAlarms(throughMs: number): void {
    this.#timerAtMs = NEVER
    this.#cancelTimer?.()
    this.dueThroughMs = throughMs
    const due: Alarm[] = []
    for (let alarm = this.#alarms.first; alarm !== undefined && alarm.atMs <= throughMs; alarm = this.#alarms.first) {
      due.push(alarm)
      this.set(alarm, NEVER)
    }
    for (const alarm of due) alarm.task()
  }

  /** A timer that is set too early is left to fire, so that a stream of sends touches no timer. */
  #armTimer(): void {
    const atMs = this.#alarms.first?.atMs ?? NEVER
    if (atMs >= this.#timerAtMs) return
    this.#cancelTimer?.()
    this.#timerAtMs = atMs
    const delayMs = Math.min(MAX_TIMER_MS, Math.max(1, Math.ceil(this.#timerAtMs - this.#host.nowMs())))
    this.#cancelTimer = this.#host.startTimer(delayMs, this.#timerFired)
  }
}
