import { EARLIEST, LATEST } from '../../../protocol/api/list-offsets.ts'
import { differsFrom, type StoredHeader } from '../../../protocol/record-batch.ts'
import type { Batch } from '../accumulator/batch.ts'
import type { NotFound } from '../accumulator/batch-state.ts'

/** A search reads at most this much forward from the last acknowledged batch, and as much back from the log's end. */
export const MAX_SCAN_BYTES = 32 * 1024 * 1024
/** After this many reads in a row that bring nothing, it tries the other direction or gives up. */
const MAX_FRUITLESS_READS = 3

/** What tells one stored batch from all others. */
export type Fingerprint = Pick<Batch, 'identity' | 'sequence' | 'count' | 'baseTimestampMs'>

/** An acknowledged batch, and where the broker put it. */
export interface Landmark extends Fingerprint {
  readonly baseOffset: bigint
}

/** The request that a search needs next: records from an offset, or one end of the log. */
export type LogRead = { readonly offset: bigint } | { readonly end: typeof LATEST | typeof EARLIEST }

function hasSequenceOf(header: StoredHeader, { identity, sequence }: Fingerprint): boolean {
  return header.producerId === identity?.id && header.epoch === identity.epoch && header.sequence === sequence
}

function matches(header: StoredHeader, batch: Fingerprint): boolean {
  return (
    hasSequenceOf(header, batch) && header.count === batch.count && header.baseTimestampMs === batch.baseTimestampMs
  )
}

/**
 * Looks for some batches in one partition's log, by their headers. It reads forward from the last acknowledged batch.
 * If there is none, or the log has changed there, or other producers have written too much since, it reads back from
 * the end in growing steps. It makes no request itself.
 */
export class LogSearch {
  readonly wanted: readonly Batch[]
  readonly found = new Map<Batch, StoredHeader>()
  /** What holds for the others. `null` until the search is over. */
  notFound: NotFound | null = null
  /** Whether this broker hides records until `min.insync.replicas` have them, as Kafka does from 4.0. */
  showsOnlyReplicated = false
  /** A request is out. */
  isReading = false
  readonly #successor: Landmark | null
  #phase: 'spot' | 'forward' | 'backward' = 'backward'
  /** The last acknowledged batch, until it has been seen where it should be. */
  #anchor: Landmark | null = null
  /** The next offset to read. */
  #cursor = 0n
  /** Going backward: the stretch being read, and the offset below which nothing is left to read. */
  #stretch: { readonly from: bigint; readonly to: bigint } | null = null
  #floor = 0n
  #step: bigint
  #needs: typeof LATEST | typeof EARLIEST | null = null
  #hasHole = false
  #isMuddled = false
  #readBytes = 0
  #fruitlessReads = 0

  /** `successor` is an acknowledged batch that comes after all of `wanted`. */
  constructor(wanted: readonly Batch[], from: Landmark | bigint | null, successor: Landmark | null = null) {
    this.wanted = wanted
    this.#successor = successor
    this.#step = BigInt(wanted.reduce((sum, { count }) => sum + count, 0))
    if (from === null) this.#turnBack()
    else if (typeof from === 'bigint') {
      this.#phase = 'spot'
      this.#cursor = from
    } else {
      this.#phase = 'forward'
      this.#anchor = from
      this.#cursor = from.baseOffset
    }
  }

  next(): LogRead {
    return this.#needs === null ? { offset: this.#cursor } : { end: this.#needs }
  }

  takeEnd(offset: bigint): void {
    const needed = this.#needs
    this.#needs = null
    if (needed === LATEST) this.#readBackFrom(offset)
    else if (offset > this.#cursor) {
      this.#floor = offset
      this.#readBackFrom(this.#stretch?.to ?? offset)
    } else if (this.takeNothing()) this.#needs = LATEST
  }

  /** Returns false if the read brought nothing new, and the next should wait. */
  takeHeaders(headers: readonly StoredHeader[], bytes: number, highWatermark: bigint): boolean {
    const from = this.#cursor
    this.#readBytes += bytes
    for (const header of headers) {
      if (header.endOffset <= this.#cursor) continue
      if (this.#anchor !== null && !(header.baseOffset === from && matches(header, this.#anchor))) {
        // The log was cut back, so what came after that batch may lie anywhere.
        this.#turnBack()
        return true
      }
      this.#anchor = null
      this.#take(header)
      if (this.notFound !== null) return true
    }
    if (this.#cursor === from) {
      this.takeNothing()
      return false
    }
    this.#fruitlessReads = 0
    const stretch = this.#stretch
    if (stretch === null && this.#cursor >= highWatermark) this.#end('absent')
    else if (stretch !== null && this.#cursor >= stretch.to) this.#readBackFrom(stretch.from)
    if (this.notFound === null && this.#readBytes >= MAX_SCAN_BYTES) this.#giveUpDirection()
    return true
  }

  /** The offset asked for has been deleted, or the log no longer reaches it. */
  takeOutOfRange(): void {
    if (this.#phase === 'backward') this.#needs = EARLIEST
    else this.#giveUpDirection()
  }

  /** A read failed in a way that may last. Returns whether it is worth repeating. */
  takeNothing(): boolean {
    if (++this.#fruitlessReads < MAX_FRUITLESS_READS) return true
    this.#giveUpDirection()
    return false
  }

  giveUp(): void {
    this.#end('unreadable')
  }

  #take(header: StoredHeader): void {
    const isAtCursor = header.baseOffset <= this.#cursor
    this.#hasHole ||= !isAtCursor
    this.#cursor = header.endOffset
    const batch = this.wanted.find((each) => hasSequenceOf(header, each))
    if (batch !== undefined && matches(header, batch)) {
      // Another producer with our id has written in the same millisecond, or the broker encodes batches afresh.
      if (batch.stamped && differsFrom(header, batch.bytes)) this.#end('unreadable')
      else this.found.set(batch, header)
    } else if (this.#phase === 'spot') this.#end(isAtCursor ? 'unwritten' : 'unreadable')
    // Compaction takes records out of a batch, so this may be what is left of ours.
    else this.#isMuddled ||= batch !== undefined
    const last = this.#successor ?? this.wanted[this.wanted.length - 1]
    if (this.notFound !== null) return
    if (this.found.size === this.wanted.length) this.#end('absent')
    else if (this.#phase === 'forward' && matches(header, last)) this.#end(this.#hasHole ? 'absent' : 'unwritten')
  }

  #giveUpDirection(): void {
    if (this.#phase !== 'forward') {
      this.giveUp()
      return
    }
    if (this.#anchor === null) this.#floor = this.#cursor
    this.#turnBack()
  }

  #turnBack(): void {
    this.#phase = 'backward'
    this.#anchor = null
    this.#readBytes = 0
    this.#fruitlessReads = 0
    if (this.#successor === null) this.#needs = LATEST
    else this.#readBackFrom(this.#successor.baseOffset)
  }

  #readBackFrom(to: bigint): void {
    if (to <= this.#floor) {
      this.#end('absent')
      return
    }
    this.#cursor = this.#step < to - this.#floor ? to - this.#step : this.#floor
    this.#stretch = { from: this.#cursor, to }
    this.#step *= 4n
  }

  #end(notFound: NotFound): void {
    this.notFound = this.#isMuddled ? 'unreadable' : notFound
  }
}
