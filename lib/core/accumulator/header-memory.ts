/** Views are kept for headers up to this size. */
const MAX_VIEW_BYTES = 256

/**
 * What the last record's headers left in the scratch. Most records repeat most of their predecessor's names and values,
 * and a text that falls at the same place again needs no encoding: nothing before it in this record reaches that far.
 */
export class HeaderMemory {
  readonly scratch: Buffer
  readonly #texts: string[] = []
  readonly #starts: number[] = []
  readonly #ends: number[] = []
  readonly #topics: (Buffer | null)[] = new Array(MAX_VIEW_BYTES + 1).fill(null)
  /** The next text's position among this record's. */
  #slot = 0
  /** How many texts this record may recall, and how many the next one may. A record that throws leaves none. */
  #recallable = 0
  #kept = 0

  constructor(scratchBytes: number) {
    this.scratch = Buffer.allocUnsafeSlow(scratchBytes)
  }

  begin(): void {
    this.#recallable = this.#kept
    this.#kept = 0
    this.#slot = 0
  }

  /** Where the text ends, if it stands at `start` already. Otherwise -1, and `note` must follow its encoding. */
  recall(text: string, start: number): number {
    const slot = this.#slot
    if (slot >= this.#recallable || this.#starts[slot] !== start || this.#texts[slot] !== text) return -1
    this.#slot++
    return this.#ends[slot]
  }

  note(text: string, start: number, end: number): void {
    const slot = this.#slot++
    this.#texts[slot] = text
    this.#starts[slot] = start
    this.#ends[slot] = end
  }

  /** The record's headers all lie in the scratch. Gives them, where it can as a view that is copied in one call. */
  keep(length: number): Buffer {
    this.#kept = this.#slot
    if (length > MAX_VIEW_BYTES) return this.scratch
    this.#topics[length] ??= this.scratch.subarray(0, length)
    return this.#topics[length]
  }

  /** Lets go of the caller's strings. */
  forget(): void {
    this.#recallable = 0
    this.#kept = 0
    if (this.#texts.length === 0) return
    this.#texts.length = 0
    this.#starts.length = 0
    this.#ends.length = 0
  }
}
