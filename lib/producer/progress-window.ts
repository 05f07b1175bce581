import { CONTEXT_BYTES } from '../core/engine.ts'

/** How far the source may run ahead of the oldest record that is not stored yet. */
const MAX_AHEAD_RECORDS = 2 ** 20
const MIN_SLOTS = 4
const SLOT_BYTES = 1 + CONTEXT_BYTES

/** The records between the last of the unbroken run and the newest, in a ring. A record's slot is its number, masked. */
export class ProgressWindow {
  pulled = 0
  /** The unbroken run. */
  count = 0
  context: unknown
  #stored = new Uint8Array(MIN_SLOTS)
  #contexts: unknown[] | null = null
  readonly #maxSlots: number

  /** The ring takes at most an eighth of the buffer, so that doubling it never fills what was half free. */
  constructor(maxBufferBytes: number) {
    this.#maxSlots = Math.min(MAX_AHEAD_RECORDS, 2 ** Math.floor(Math.log2(maxBufferBytes / 8 / SLOT_BYTES)))
  }

  /** No more may be pulled until the run grows. */
  get isFull(): boolean {
    return this.pulled - this.count >= this.#maxSlots
  }

  /** The ring's memory. */
  get bytes(): number {
    return this.#stored.length * (this.#contexts === null ? 1 : SLOT_BYTES)
  }

  /** Returns the record's tag: a small integer that finds its slot whatever size the ring grows to. */
  add(context: unknown): number {
    if (this.pulled - this.count === this.#stored.length) this.#grow()
    const tag = this.pulled++ % MAX_AHEAD_RECORDS
    if (context !== undefined) {
      this.#contexts ??= new Array(this.#stored.length).fill(undefined)
      this.#contexts[tag & (this.#stored.length - 1)] = context
    }
    return tag
  }

  contextOf(tag: number): unknown {
    return this.#contexts?.[tag & (this.#stored.length - 1)]
  }

  /** How many records lie between the run's end and this one. */
  distanceTo(tag: number): number {
    return (tag - (this.count % MAX_AHEAD_RECORDS)) & (MAX_AHEAD_RECORDS - 1)
  }

  markStored(tags: readonly number[], start: number, end: number): void {
    const stored = this.#stored
    const mask = stored.length - 1
    for (let index = start; index < end; index++) stored[tags[index] & mask] = 1
    for (let slot = this.count % stored.length; stored[slot] === 1; slot = (slot + 1) & mask) {
      stored[slot] = 0
      this.count++
      if (this.#contexts === null) continue
      this.context = this.#contexts[slot]
      this.#contexts[slot] = undefined
    }
    if (this.count < this.pulled || stored.length === MIN_SLOTS) return
    this.#stored = new Uint8Array(MIN_SLOTS)
    this.#contexts = null
  }

  #grow(): void {
    const size = this.#stored.length
    const stored = new Uint8Array(size * 2)
    const contexts = this.#contexts && new Array(size * 2).fill(undefined)
    for (let number = this.count; number < this.pulled; number++) {
      stored[number % (size * 2)] = this.#stored[number % size]
      if (contexts !== null) contexts[number % (size * 2)] = this.#contexts?.[number % size]
    }
    this.#stored = stored
    this.#contexts = contexts
  }
}
