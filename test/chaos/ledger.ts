/** What the producer said of a record. */
export type Fate = 'pending' | 'acknowledged' | 'not-written' | 'unknown'

/** What it said of a transaction. */
export type Verdict = 'open' | 'committed' | 'aborted' | 'unknown'

export interface TransactionEntry {
  verdict: Verdict
  size: number
}

export interface Entry {
  readonly partition: number
  readonly transaction: TransactionEntry | null
  fate: Fate
  /** Null if the broker gave none. */
  offset: number | null
}

const MAX_LISTED_VIOLATIONS = 20

/** What one writer was told, and then what the log has to say to that. A record's id is its place in `entries`. */
export class Ledger {
  readonly entries: Entry[] = []
  readonly transactions: TransactionEntry[] = []
  /** The first few, in words. */
  readonly violations: string[] = []
  violationCount = 0
  readonly #found = new Set<Entry>()
  readonly #lastIds = new Map<number, number>()

  /** Gives the new record's id. */
  add(partition: number, transaction: TransactionEntry | null = null): number {
    if (transaction !== null) transaction.size++
    return this.entries.push({ partition, transaction, fate: 'pending', offset: null }) - 1
  }

  begin(): TransactionEntry {
    const transaction: TransactionEntry = { verdict: 'open', size: 0 }
    this.transactions.push(transaction)
    return transaction
  }

  /** How many of its records are in the log. */
  get foundCount(): number {
    return this.#found.size
  }

  /** Takes the next record that a `read_committed` consumer read from a partition. */
  read(id: number, partition: number, offset: number): void {
    const entry: Entry | undefined = this.entries[id]
    const blame = (text: string): void => this.violate(`record ${id}, at ${partition}/${offset}, ${text}`)
    if (entry?.partition !== partition) blame('was never sent there')
    else if (this.#found.has(entry)) blame('is a second copy')
    else if (id < (this.#lastIds.get(partition) ?? -1)) blame('is out of order')
    else if (entry.fate === 'not-written') blame('was reported as not written')
    else if (entry.transaction?.verdict === 'aborted') blame('is of an aborted transaction')
    else if ((entry.offset ?? offset) !== offset) blame(`was acknowledged at ${entry.offset}`)
    if (entry !== undefined) this.#found.add(entry)
    this.#lastIds.set(partition, id)
  }

  /** Looks for what is missing, once the whole log has been read. */
  close(): void {
    const visible = new Map<TransactionEntry, number>()
    for (const [id, entry] of this.entries.entries()) {
      const { fate, transaction } = entry
      const isFound = this.#found.has(entry)
      if (fate === 'pending') this.violate(`record ${id} never settled`)
      else if (!isFound && (transaction === null ? fate === 'acknowledged' : transaction.verdict === 'committed'))
        this.violate(`record ${id} is lost`)
      if (transaction !== null && isFound) visible.set(transaction, (visible.get(transaction) ?? 0) + 1)
    }
    for (const [{ size }, count] of visible) {
      if (count < size) this.violate(`${count} of a transaction's ${size} records are visible`)
    }
  }

  violate(text: string): void {
    if (++this.violationCount <= MAX_LISTED_VIOLATIONS) this.violations.push(text)
  }
}
