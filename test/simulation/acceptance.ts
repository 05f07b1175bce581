import type { Entry, Ledger } from './ledger.ts'

interface Call {
  readonly entry: Entry
  /** What the counter would say now, had the calls since this one been the only ones to move it. */
  expected: number
}

/**
 * Works out which records a producer took, from its `accepted` counter. A `'drop'` scope, `sendAll` and a stream do
 * not say. The audit then holds the producer to that: a record that it did not count must never show up.
 */
export class Acceptance {
  readonly #ledger: Ledger
  readonly #readCounter: () => number
  /** Calls nest when user code calls back in. */
  readonly #open: Call[] = []
  #total = 0

  constructor(ledger: Ledger, readCounter: () => number) {
    this.#ledger = ledger
    this.#readCounter = readCounter
  }

  begin(entry: Entry): void {
    this.#open.push({ entry, expected: this.#open.length === 0 ? this.#total : this.#readCounter() })
  }

  /** Ends the call that offered `entry`, and any that began after it. It may be called again. */
  end(entry: Entry): void {
    const position = this.#open.findIndex((call) => call.entry === entry)
    while (position !== -1 && this.#open.length > position) {
      const call = this.#open.pop() as Call
      const taken = this.#readCounter() - call.expected
      this.#ledger.require(taken === 0 || taken === 1, () => `#${call.entry.id} was counted ${taken} times`)
      call.entry.isAccepted = taken > 0
      call.entry.lastNestedId = this.#ledger.entries.length - 1
      this.#total += taken
      for (const outer of this.#open) outer.expected += taken
    }
  }
}
