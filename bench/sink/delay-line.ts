/** Timers count whole milliseconds, so an action is due when it is nearer to this tick than to the next. */
const HALF_A_TICK_MS = 0.5

/** Runs actions in the order given, each at its time on `performance.now()`. One that is late holds up the rest. */
export class DelayLine {
  readonly #waiting: { atMs: number; action(): void }[] = []
  #isArmed = false

  get isEmpty(): boolean {
    return this.#waiting.length === 0
  }

  add(atMs: number, action: () => void): void {
    if (this.isEmpty && atMs <= performance.now()) {
      action()
      return
    }
    this.#waiting.push({ atMs, action })
    this.#arm()
  }

  #arm(): void {
    if (this.#isArmed || this.isEmpty) return
    this.#isArmed = true
    setTimeout(() => this.#runDue(), Math.max(1, Math.round(this.#waiting[0].atMs - performance.now())))
  }

  #runDue(): void {
    while (!this.isEmpty && this.#waiting[0].atMs - performance.now() < HALF_A_TICK_MS) this.#waiting.shift()?.action()
    this.#isArmed = false
    this.#arm()
  }
}
