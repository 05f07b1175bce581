import { availableParallelism, cpus } from 'node:os'
import type { Host } from '../host.ts'

/** Measures how many cores are idle and may be used by this process. */
export class CoreMeter {
  readonly #clock: Pick<Host, 'nowMs'>
  #last = { atMs: Number.NaN, idleMs: 0 }

  constructor(clock: Pick<Host, 'nowMs'>) {
    this.#clock = clock
  }

  /** The average since the last call. It is 0 at the first, and where the system does not say. */
  read(): number {
    const last = this.#last
    this.#last = { atMs: this.#clock.nowMs(), idleMs: idleMsOfCores() }
    const idleCores = (this.#last.idleMs - last.idleMs) / (this.#last.atMs - last.atMs) || 0
    // A container may be allowed fewer cores than the machine has, and the event loop takes one of them.
    return Math.min(idleCores, availableParallelism() - 1)
  }
}

function idleMsOfCores(): number {
  try {
    return cpus().reduce((sum, { times }) => sum + times.idle, 0)
  } catch {
    // Deno asks for a permission that the program may not have.
    return 0
  }
}
