import { ProducerError } from '../api/errors.ts'
import type { Engine } from '../core/engine.ts'

interface Waiting {
  resolve(): void
  reject(error: ProducerError): void
  next: Waiting | null
}

/** Lets transactions go one at a time, in call order. */
export class Turns {
  readonly #engine: Engine
  #first: Waiting | null = null
  #last: Waiting | null = null
  #cancelTimer: (() => void) | null = null
  #isTaken = false
  #isWithCaller = false

  constructor(engine: Engine) {
    this.#engine = engine
  }

  /** Resolves when the turn is the caller's, who must `pass` it on. */
  async take(): Promise<void> {
    if (!this.#isTaken) {
      this.#isTaken = true
      return
    }
    await new Promise<void>((resolve, reject) => {
      const waiting: Waiting = { resolve, reject, next: null }
      if (this.#last === null) this.#first = waiting
      else this.#last.next = waiting
      this.#last = waiting
      this.#watch()
    }).finally(this.#engine.holdProcess())
  }

  /** Whether the turn now lasts as long as the user's code likes. The producer's own waits have their own limits. */
  setWithCaller(isWithCaller: boolean): void {
    this.#isWithCaller = isWithCaller
    this.#watch()
  }

  pass(): void {
    const next = this.#shift()
    this.#isTaken = next !== null
    next?.resolve()
  }

  #shift(): Waiting | null {
    const first = this.#first
    this.#first = first?.next ?? null
    if (this.#first === null) this.#last = null
    return first
  }

  /** A handle that is never ended must not leave every later transaction hanging. */
  #watch(): void {
    if (this.#isWithCaller && this.#first !== null) {
      this.#cancelTimer ??= this.#engine.startTimer(this.#engine.settings.transactionTimeoutMs, () => this.#giveUp())
      return
    }
    this.#cancelTimer?.()
    this.#cancelTimer = null
  }

  #giveUp(): void {
    this.#cancelTimer = null
    const message =
      `This transaction has waited transactionTimeoutMs (${this.#engine.settings.transactionTimeoutMs}) for the open ` +
      'one to end. Commit or abort each transaction that beginTransaction gives.'
    while (this.#first !== null) this.#shift()?.reject(new ProducerError('INVALID_STATE', message))
  }
}
