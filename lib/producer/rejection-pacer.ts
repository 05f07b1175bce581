import type { ProducerError } from '../api/errors.ts'
import type { Host } from '../host.ts'

/** How often a caller may hear a refusal and send again before the event loop must turn. */
const MAX_ROUNDS_PER_TURN = 16

/**
 * Only the event loop can end `BUFFER_FULL` and `OFFLINE`, and a caller who answers each rejection with another send
 * would never let it turn. So a refused send rejects at once, except in such a loop.
 */
export class RejectionPacer {
  readonly #host: Host
  /** A round is the refusals that come before any of their rejections is heard, however many they are. */
  #rounds = 0
  #isInRound = false

  constructor(host: Host) {
    this.#host = host
  }

  reject(reject: (error: ProducerError) => void, error: ProducerError): void {
    const passesWithTime = error.code === 'BUFFER_FULL' || error.code === 'OFFLINE'
    if (passesWithTime && !this.#isInRound) this.#beginRound()
    if (passesWithTime && this.#rounds > MAX_ROUNDS_PER_TURN) this.#host.defer(() => reject(error))
    else reject(error)
  }

  #beginRound(): void {
    this.#isInRound = true
    Promise.resolve().then(() => {
      this.#isInRound = false
    })
    if (this.#rounds++ > 0) return
    this.#host.defer(() => {
      this.#rounds = 0
    })
  }
}
